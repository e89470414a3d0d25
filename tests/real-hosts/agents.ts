/** Each real host, set up to start `serve` as its entry "gate" and to talk to nothing but the scripted model. */
import { execFile } from "node:child_process";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { stringify as toToml } from "smol-toml";
import { writeFiles } from "../support/scratch.js";
import { CLI } from "../support/world.js";
import { scriptedModel } from "./model.js";

const { TEST_HOSTS: MODULES, TEST_HOSTS_NODE: NODE } = process.env;
if (!MODULES || Object.keys(networkInterfaces()).join() !== "lo")
  throw new Error("Run these with npm run test:hosts, which gives them a network with only loopback.");

export const CODEX = [NODE, join(MODULES, "@openai/codex/bin/codex.js")];
export const INSPECTOR = [
  NODE,
  join(MODULES, "@modelcontextprotocol/inspector/clients/launcher/build/index.js"),
  "--cli",
];

export const CLAUDE = {
  argv: [join(MODULES, `@anthropic-ai/claude-code-linux-${process.arch}/claude`)],
  env: { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1", CLAUDE_CODE_MAX_RETRIES: "0", ANTHROPIC_API_KEY: "none" },
};

export const AGENTS = {
  claude: (gate, url, { entry, words = ["--allowedTools", "mcp__gate"] }) => ({
    files: { ".claude.json": JSON.stringify({ mcpServers: { gate: { ...gate, ...entry } } }) },
    env: { ...CLAUDE.env, ANTHROPIC_BASE_URL: url, ENABLE_TOOL_SEARCH: "false" },
    argv: [...CLAUDE.argv, "-p", "Go.", ...words],
  }),

  gemini: ({ command, args, env }, url, { entry, words = ["--yolo"] }) => ({
    files: {
      ".gemini/settings.json": JSON.stringify({
        general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
        privacy: { usageStatisticsEnabled: false },
        telemetry: { enabled: false },
        security: { auth: { selectedType: "gemini-api-key" } },
        mcpServers: { gate: { command, args, env, ...entry } },
      }),
    },
    env: { GEMINI_API_KEY: "none", GOOGLE_GEMINI_BASE_URL: url, GEMINI_CLI_TRUST_WORKSPACE: "true" },
    argv: [NODE, join(MODULES, "@google/gemini-cli/bundle/gemini.js"), "-m", "gemini-2.5-flash", ...words, "-p", "Go."],
  }),

  codex: (gate, url, { entry, words = [] }) => ({
    files: {
      ".codex/config.toml": toToml({
        model: "scripted",
        model_provider: "scripted",
        check_for_update_on_startup: false,
        analytics: { enabled: false },
        feedback: { enabled: false },
        otel: { exporter: "none", metrics_exporter: "none" },
        features: { plugins: false, apps: false },
        model_providers: { scripted: { name: "scripted", base_url: `${url}/v1`, wire_api: "responses" } },
        mcp_servers: { gate: { ...gate, required: true, default_tools_approval_mode: "approve", ...entry } },
      }),
    },
    argv: [...CODEX, "exec", "--skip-git-repo-check", ...words, "Go."],
  }),

  opencode: ({ command, args, env }, url, { entry, top }) => ({
    files: {
      ".config/opencode/opencode.json": JSON.stringify({
        autoupdate: false,
        share: "disabled",
        model: "scripted/model",
        enabled_providers: ["scripted"],
        provider: {
          scripted: { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${url}/v1` }, models: { model: {} } },
        },
        mcp: { gate: { type: "local", command: [command, ...args], environment: env, ...entry } },
        ...top,
      }),
    },
    env: Object.fromEntries(
      ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"].map((what) => [
        `OPENCODE_DISABLE_${what}`,
        "1",
      ]),
    ),
    argv: [join(MODULES, `opencode-linux-${process.arch}/bin/opencode`), "run", "--pure", "Go."],
  }),
};

export function gateEntry(w, flags = []) {
  return {
    command: process.execPath,
    args: [CLI, "--project", w.project, "serve", ...flags],
    env: { SOBA_GATE_HOME: w.state },
  };
}

export async function prepare(agent, w, steps, options = {}) {
  const model = await scriptedModel(steps);
  const { files, env, argv } = AGENTS[agent](gateEntry(w, options.flags), model.url, options);
  writeFiles(w.home, files);
  return { model, argv, env: { ...env, ...options.env } };
}

/** One turn, with no terminal. Gives what the model was offered and told. */
export async function runAgent(agent, w, steps, options = {}) {
  const { model, argv, env } = await prepare(agent, w, steps, options);
  const output = await runHost(w, [...(options.under ?? []), ...argv], env);
  if (model.tools.length === 0) throw new Error(`${agent} never asked the model:\n${output}`);
  return { ...model, output };
}

export function runHost(w, [command, ...args], env = {}) {
  const options = { cwd: w.project, env: { PATH: w.env.PATH, HOME: w.home, ...env }, timeout: 200_000 };
  return new Promise((resolve) => {
    execFile(command, args, options, (_, stdout, stderr) => resolve(stdout || stderr)).stdin.end();
  });
}
