/** Tokens whose service is known, so that a server can be given a stand-in and never hold the real one. */

import type { Proposal } from "../../gate/approval/proposal.js";
import { registrySpec } from "../../install/programs/launchers.js";
import { namesIn } from "../../policy/config/placeholders.js";

interface Service {
  readonly variable: RegExp;
  /** How its tokens begin. */
  readonly token?: RegExp;
  readonly hosts: readonly string[];
  /** Servers that send the token only in a header, only to those hosts, and trust the sandbox's certificates. */
  readonly packages?: readonly string[];
}

const SERVICES: readonly Service[] = [
  {
    variable: /^(GH|GITHUB)_(\w+_)?(TOKEN|PAT)$/,
    token: /^(gh[pousr]|github_pat)_/,
    hosts: ["api.github.com"],
    packages: ["@modelcontextprotocol/server-github"],
  },
  {
    variable: /^GITLAB_(\w+_)?TOKEN$/,
    token: /^glpat-/,
    hosts: ["gitlab.com"],
    packages: ["@modelcontextprotocol/server-gitlab"],
  },
  {
    variable: /^SLACK_(\w+_)?TOKEN$/,
    token: /^xox[bp]-/,
    hosts: ["slack.com"],
    packages: ["@modelcontextprotocol/server-slack"],
  },
  {
    variable: /^NOTION_(TOKEN|API_KEY)$/,
    token: /^ntn_/,
    hosts: ["api.notion.com"],
    packages: ["@notionhq/notion-mcp-server"],
  },
  {
    variable: /^BRAVE_API_KEY$/,
    hosts: ["api.search.brave.com"],
    packages: ["@modelcontextprotocol/server-brave-search", "@brave/brave-search-mcp-server"],
  },
  { variable: /^FIGMA_(API_KEY|\w*TOKEN)$/, token: /^figd_/, hosts: ["api.figma.com"] },
  { variable: /^LINEAR_API_(KEY|TOKEN)$/, token: /^lin_api_/, hosts: ["api.linear.app"] },
  { variable: /^AIRTABLE_API_KEY$/, hosts: ["api.airtable.com"] },
  { variable: /^STRIPE_(SECRET|API)_KEY$/, token: /^[rs]k_(live|test)_/, hosts: ["api.stripe.com"] },
  { variable: /^SUPABASE_ACCESS_TOKEN$/, token: /^sbp_/, hosts: ["api.supabase.com"] },
  { variable: /^ANTHROPIC_API_KEY$/, token: /^sk-ant-/, hosts: ["api.anthropic.com"] },
  { variable: /^OPENAI_API_KEY$/, token: /^sk-proj-/, hosts: ["api.openai.com"] },
  { variable: /^PERPLEXITY_API_KEY$/, token: /^pplx-/, hosts: ["api.perplexity.ai"] },
  { variable: /^FIRECRAWL_API_KEY$/, hosts: ["api.firecrawl.dev"] },
];

/** An entry that names an address may take its token there, as one for a company's own GitHub does. */
const NAMES_AN_ADDRESS = /:\/\/|(^|[_-])(host(name)?|url|endpoint|domain|base)(=|$)/i;

export interface StandIn {
  /** The key in the entry's `env`. */
  readonly name: string;
  readonly hosts: readonly string[];
  /** Whether this server is known to work with it. Any other might send the token in a body, or sign with it. */
  readonly isSure: boolean;
}

export function standInsFor({ entry, program }: Proposal, values: NodeJS.ProcessEnv): StandIn[] {
  if (entry.transport !== "stdio" || entry.trustMode === "safe") return [];
  if ([...entry.args, ...Object.entries(entry.env).flat()].some((word) => NAMES_AN_ADDRESS.test(word))) return [];
  const { request } = program ?? {};
  const running = request && registrySpec(request.launcher, request.specs[0] ?? "")?.name;
  return Object.entries(entry.env).flatMap(([name, written]) => {
    const value = values[namesIn(written)[0] ?? ""] ?? "";
    const service =
      SERVICES.find(({ token }) => token?.test(value)) ?? SERVICES.find(({ variable }) => variable.test(name));
    if (!service || namesIn(written).length !== 1) return [];
    return { name, hosts: service.hosts, isSure: service.packages?.includes(running ?? "") ?? false };
  });
}
