import { PROJECT, PROOF, TOKEN } from "../user.mjs";

export default [
  {
    name: "nx",
    npm: "nx-mcp@0.25.0",
    args: [PROJECT, "--no-minimal", "--disableTelemetry"],
    files: { "nx.json": {}, "libs/birds/project.json": { name: PROOF } },
    devDependencies: ["nx@21.6.3"],
    calls: [["nx_workspace"]],
    cause: /^soba-gate:.*unix.socket/im,
  },
  {
    name: "cclsp",
    npm: "cclsp@0.7.0",
    env: { CCLSP_CONFIG_PATH: `${PROJECT}/cclsp.json` },
    devDependencies: ["typescript@5.9.3", "typescript-language-server@5.1.3"],
    files: {
      "cclsp.json": {
        servers: [
          { extensions: ["js"], command: ["npx", "--", "typescript-language-server", "--stdio"], rootDir: "." },
        ],
      },
    },
    calls: [["find_definition", { file_path: `${PROJECT}/src/bird.js`, symbol_name: "bird" }]],
    answer: /bird\.js:1:14/,
  },
  {
    name: "next-devtools",
    npm: "next-devtools-mcp@0.4.0",
    env: { NEXT_TELEMETRY_DISABLED: "1" },
    needs: ["app"],
    calls: [["nextjs_call", { port: "3000", toolName: "get_errors" }]],
  },
  {
    name: "eslint",
    npm: "@eslint/mcp@0.3.13",
    files: { "eslint.config.js": 'export default [{ rules: { "no-undef": "error" } }];', "src/lost.js": `${PROOF}();` },
    calls: [["lint-files", { filePaths: [`${PROJECT}/src/lost.js`] }]],
    answer: new RegExp(`'${PROOF}' is not defined`),
  },
  {
    name: "code-runner",
    npm: "mcp-server-code-runner@0.1.8",
    calls: [
      [
        "run-code",
        { languageId: "javascript", code: "console.log(require('fs').readFileSync('src/bird.js', 'utf8'))" },
      ],
    ],
  },
  {
    name: "circleci",
    npm: "@circleci/mcp-server-circleci@0.20.0",
    env: { CIRCLECI_TOKEN: `CCIPAT_${TOKEN}`, CIRCLECI_BASE_URL: "https://circleci.com", DISABLE_TELEMETRY: "true" },
    api: {
      "circleci.com/api/private/me/followed-projects": {
        items: [{ name: PROOF, slug: "gh/ada/app", vcs_type: "github" }],
        next_page_token: null,
      },
    },
    calls: [["list_followed_projects", { params: {} }]],
  },
];
