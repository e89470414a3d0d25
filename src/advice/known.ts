/** What particular packages need and their entries do not say. Rows are suggested like anything else, never granted. */

export interface Known {
  readonly packages: readonly string[];
  /** The hosts of its service. */
  readonly network?: readonly string[];
  readonly installNetwork?: readonly string[];
  /** Folders of its own. Those that exist are suggested. */
  readonly write?: readonly string[];
}

/** Where browsers are kept outside the system's directories. Those that exist are suggested. */
export const BROWSER_PLACES: readonly string[] = [
  "~/.cache/ms-playwright",
  "~/.cache/puppeteer",
  "/opt/google/chrome",
  "/opt/microsoft/msedge",
];

export const KNOWN: readonly Known[] = [
  {
    packages: ["@modelcontextprotocol/server-puppeteer", "puppeteer-mcp-server"],
    installNetwork: ["storage.googleapis.com"],
  },
  { packages: ["@modelcontextprotocol/server-github"], network: ["api.github.com"] },
  { packages: ["@modelcontextprotocol/server-gitlab", "@zereight/mcp-gitlab"], network: ["gitlab.com"] },
  { packages: ["@modelcontextprotocol/server-slack"], network: ["slack.com"] },
  { packages: ["@modelcontextprotocol/server-google-maps"], network: ["maps.googleapis.com"] },
  {
    packages: ["@modelcontextprotocol/server-brave-search", "@brave/brave-search-mcp-server"],
    network: ["api.search.brave.com"],
  },
  {
    packages: ["@gongrzhe/server-gmail-autoauth-mcp"],
    network: ["gmail.googleapis.com", "oauth2.googleapis.com"],
    write: ["~/.gmail-mcp"],
  },
  { packages: ["@notionhq/notion-mcp-server"], network: ["api.notion.com"] },
  { packages: ["@upstash/context7-mcp"], network: ["context7.com"] },
  { packages: ["@sentry/mcp-server"], network: ["sentry.io", "*.sentry.io"] },
  { packages: ["@supabase/mcp-server-supabase"], network: ["api.supabase.com"] },
  { packages: ["@hubspot/mcp-server"], network: ["api.hubspot.com"] },
  { packages: ["airtable-mcp-server"], network: ["api.airtable.com"] },
  { packages: ["exa-mcp-server"], network: ["api.exa.ai"] },
  { packages: ["figma-developer-mcp"], network: ["api.figma.com"] },
  { packages: ["firecrawl-mcp"], network: ["api.firecrawl.dev"] },
  { packages: ["tavily-mcp"], network: ["api.tavily.com"] },
];
