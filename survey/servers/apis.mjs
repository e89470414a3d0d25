import { join } from "node:path";
import { root } from "../../scripts/prerequisites.mjs";
import { remoteServer } from "../internet.mjs";
import { PROOF, TOKEN } from "../user.mjs";

const found = [{ title: PROOF, url: "https://example.com/", content: "A bird.", description: "A bird." }];

const environment = {
  ...{ _id: "1", _links: {}, key: "test", name: PROOF, apiKey: "", mobileKey: "", color: "", defaultTtl: 0, tags: [] },
  ...{ secureMode: false, defaultTrackEvents: false, requireComments: false, confirmChanges: false, critical: false },
};

export default [
  {
    name: "context7",
    npm: "@upstash/context7-mcp@4.1.1",
    args: ["--api-key", `ctx7sk-${TOKEN}`],
    api: { "context7.com/api/v2/context": PROOF },
    calls: [["query-docs", { libraryId: "/ada/app", query: "birds" }]],
  },
  {
    name: "mcp-remote",
    npm: "mcp-remote@0.15.1",
    args: ["https://mcp.example.com/mcp", "--header", "Authorization: Bearer ${AUTH_TOKEN}"],
    env: { AUTH_TOKEN: TOKEN },
    api: { "mcp.example.com/mcp": remoteServer("list_birds") },
    calls: [["list_birds"]],
  },
  {
    name: "notion",
    npm: "@notionhq/notion-mcp-server@2.5.2",
    env: { NOTION_TOKEN: `ntn_${TOKEN}` },
    api: { "api.notion.com/v1/search": { object: "list", results: found } },
    calls: [["API-post-search", { query: "birds" }]],
  },
  {
    name: "google-maps",
    npm: "@modelcontextprotocol/server-google-maps@0.6.2",
    env: { GOOGLE_MAPS_API_KEY: `AIza${TOKEN}` },
    api: {
      "maps.googleapis.com/maps/api/geocode": { status: "OK", results: [{ formatted_address: PROOF, geometry: {} }] },
    },
    calls: [["maps_geocode", { address: "the pond" }]],
  },
  {
    name: "gmail",
    npm: "@gongrzhe/server-gmail-autoauth-mcp@1.1.11",
    // As its `auth` command leaves them. The access token has expired, as it has for a user after an hour.
    files: {
      "~/.gmail-mcp/gcp-oauth.keys.json": { installed: { client_id: "birds", client_secret: "GOCSPX-birds" } },
      "~/.gmail-mcp/credentials.json": { access_token: "old", refresh_token: `1//${TOKEN}`, expiry_date: 1 },
    },
    api: {
      "oauth2.googleapis.com/token": { access_token: `ya29.${TOKEN}`, expires_in: 3600 },
      "gmail.googleapis.com/gmail/v1/users/me/labels": { labels: [{ id: "1", name: PROOF, type: "user" }] },
    },
    calls: [["list_email_labels"]],
  },
  {
    name: "n8n",
    npm: "n8n-mcp@2.87.0",
    env: { MCP_MODE: "stdio", LOG_LEVEL: "error", DISABLE_CONSOLE_OUTPUT: "true", N8N_MCP_TELEMETRY_DISABLED: "true" },
    calls: [["search_nodes", { query: "slack" }]],
    answer: /nodes-base\.slack/,
  },
  {
    name: "stripe",
    npm: "@stripe/mcp@0.3.3",
    args: [`--api-key=rk_test_${TOKEN}`],
    api: { "mcp.stripe.com/": remoteServer("list_customers") },
    calls: [["list_customers"]],
  },
  {
    name: "tavily",
    npm: "tavily-mcp@0.2.22",
    env: { TAVILY_API_KEY: `tvly-${TOKEN}` },
    api: { "api.tavily.com/search": { results: found } },
    calls: [["tavily_search", { query: "birds" }]],
  },
  {
    name: "slack",
    npm: "@modelcontextprotocol/server-slack@2025.4.25",
    env: { SLACK_BOT_TOKEN: `xoxb-${TOKEN}`, SLACK_TEAM_ID: "T01234567" },
    api: { "slack.com/api/conversations.list": { ok: true, channels: [{ id: "C1", name: PROOF }] } },
    calls: [["slack_list_channels"]],
  },
  {
    name: "firecrawl",
    npm: "firecrawl-mcp@3.26.0",
    env: { FIRECRAWL_API_KEY: `fc-${TOKEN}` },
    api: { "api.firecrawl.dev/v2/scrape": { success: true, data: { markdown: PROOF } } },
    calls: [["firecrawl_scrape", { url: "https://example.com/" }]],
  },
  {
    name: "brave-search",
    npm: "@modelcontextprotocol/server-brave-search@0.6.2",
    env: { BRAVE_API_KEY: `BSA${TOKEN}` },
    api: { "api.search.brave.com/res/v1/web/search": { web: { results: found } } },
    calls: [["brave_web_search", { query: "birds" }]],
  },
  {
    name: "sentry",
    npm: "@sentry/mcp-server@0.39.0",
    args: [`--access-token=sntryu_${TOKEN}`],
    api: { "sentry.io/api/0/organizations/": [{ id: "1", slug: PROOF, name: "Birds" }] },
    calls: [["find_organizations"]],
  },
  {
    name: "launchdarkly",
    npm: "@launchdarkly/mcp-server@0.6.2",
    args: ["start", "--api-key", `api-${TOKEN}`],
    api: { "app.launchdarkly.com/api/v2/projects/app/environments": { items: [environment] } },
    calls: [["get-environments", { request: { projectKey: "app" } }]],
  },
  {
    name: "figma",
    npm: "figma-developer-mcp@0.13.2",
    args: [`--figma-api-key=figd_${TOKEN}`, "--stdio"],
    env: { DO_NOT_TRACK: "1" },
    api: {
      "api.figma.com/v1/files/birds": {
        name: PROOF,
        components: {},
        componentSets: {},
        document: { children: [{ id: "0:1", name: "Page", type: "CANVAS", children: [] }] },
      },
    },
    calls: [["get_figma_data", { fileKey: "birds" }]],
  },
  {
    name: "datadog",
    npm: "@winor30/mcp-server-datadog@1.8.0",
    env: { DATADOG_API_KEY: TOKEN, DATADOG_APP_KEY: TOKEN },
    api: { "api.datadoghq.com/api/v1/dashboard": { dashboards: [{ id: "1", title: PROOF }] } },
    calls: [["list_dashboards"]],
  },
  {
    name: "chart",
    npm: "@antv/mcp-server-chart@0.9.10",
    token: "",
    api: { "antv-studio.alipay.com/api/gpt-vis": { success: true, resultObj: `https://example.com/${PROOF}.png` } },
    calls: [["generate_pie_chart", { data: [{ category: "wrens", value: 2 }] }]],
  },
  {
    name: "fetch",
    conda: ["survey-fetch", "mcp-server-fetch=2025.4.7"],
    command: join(root, ".cache/survey-fetch/bin/python"),
    args: ["-m", "mcp_server_fetch"],
    token: "",
    api: { "example.com/birds": `<html><body><p>${PROOF}</p></body></html>` },
    calls: [["fetch", { url: "https://example.com/birds", raw: true }]],
  },
];
