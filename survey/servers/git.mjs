import { HOME, PROJECT, PROOF, TOKEN } from "../user.mjs";

export default [
  {
    name: "git",
    quick: true,
    npm: "@cyanheads/git-mcp-server@2.15.3",
    env: { MCP_TRANSPORT_TYPE: "stdio", GIT_BASE_DIR: PROJECT, LOGS_DIR: `${HOME}/logs/git-mcp-server/` },
    calls: [
      ["git_status", { path: PROJECT }],
      ["git_log", { path: PROJECT }],
    ],
  },
  {
    name: "repomix",
    npm: "repomix@1.18.1",
    args: ["--mcp"],
    calls: [["pack_codebase", { directory: PROJECT }]],
    answer: /bird\.js/,
    leaves: (said) => [/"outputFilePath": ?"([^"]+)"/.exec(said)?.[1], PROOF],
  },
  {
    name: "github",
    quick: true,
    npm: "@modelcontextprotocol/server-github@2025.4.8",
    env: { GITHUB_PERSONAL_ACCESS_TOKEN: `ghp_${TOKEN}` },
    api: { "api.github.com/repos/ada/app/issues/1": { number: 1, title: PROOF } },
    calls: [["get_issue", { owner: "ada", repo: "app", issue_number: 1 }]],
  },
  {
    name: "gitlab",
    npm: "@zereight/mcp-gitlab@2.1.64",
    env: { GITLAB_PERSONAL_ACCESS_TOKEN: `glpat-${TOKEN}`, GITLAB_API_URL: "https://gitlab.com/api/v4" },
    api: { "gitlab.com/api/v4/projects/1/labels": [{ id: 1, name: PROOF }] },
    calls: [["list_labels", { project_id: "1" }]],
  },
  {
    name: "azure-devops",
    npm: "@azure-devops/mcp@2.10.0",
    args: ["contoso", "--authentication", "envvar"],
    env: { ADO_MCP_AUTH_TOKEN: TOKEN },
    api: {
      "almsearch.dev.azure.com/contoso/_apis/search/wikisearchresults": { count: 1, results: [{ fileName: PROOF }] },
    },
    calls: [["search_wiki", { searchText: "birds" }]],
  },
];
