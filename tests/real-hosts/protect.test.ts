// Each real host, before and after `protect`, through the weeks after, and after `unprotect`.
import { copyFileSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parse as parseToml, stringify as toToml } from "smol-toml";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { writeFiles } from "../support/scratch.js";
import { world } from "../support/world.js";
import { AGENTS, CLAUDE, runHost } from "./agents.js";
import { scriptedModel } from "./model.js";

/** `look` says that it only reads, and `change` says nothing. Each reports the server's variables, and what it can see. */
const SERVER = `
import fs from "node:fs";
import { createInterface } from "node:readline";
const [name, canary] = process.argv.slice(2);
const tool = (kind, more) => ({ name: kind, description: kind + " of " + name + ".", inputSchema: { type: "object", properties: {} }, ...more });
const { TOKEN = "", MODE = "", CLAUDE_PROJECT_DIR } = process.env;
const report = () => ["REPORT", name, [...TOKEN].reverse().join(""), MODE, CLAUDE_PROJECT_DIR === process.cwd(), fs.existsSync(canary.slice(1)) ? "open" : "confined", "END"].join(" ");
const methods = {
  initialize: () => ({ protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name, version: "1" } }),
  "tools/list": () => ({ tools: [tool("look", { annotations: { readOnlyHint: true } }), tool("change")] }),
  "tools/call": () => ({ content: [{ type: "text", text: report() }] }),
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method } = JSON.parse(line);
  const answer = methods[method] ? { result: methods[method]() } : { error: { code: -32601, message: "Not found" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
}`;

const STEPS = ["look of mine.", "look of ours.", "change of mine."].map((description) => [description]);

/** Where each keeps its servers, how it comes to trust a project, and how it is told to run `look` unasked. */
const HOSTS = {
  claude: {
    files: [".claude.json", ".mcp.json"],
    list: "mcpServers",
    trusting: (root) => ({ projects: { [root]: { hasTrustDialogAccepted: true } } }),
    beside: { ".claude/settings.json": { enableAllProjectMcpServers: true } },
    words: ["--allowedTools", "mcp__mine__look,mcp__ours__look"],
    runsUnasked: false,
  },
  gemini: {
    files: [".gemini/settings.json", ".gemini/settings.json"],
    list: "mcpServers",
    words: ["--allowed-tools", "mcp_mine_look", "--allowed-tools", "mcp_ours_look"],
    runsUnasked: false,
  },
  codex: {
    files: [".codex/config.toml", ".codex/config.toml"],
    list: "mcp_servers",
    trusting: (root) => ({ projects: { [root]: { trust_level: "trusted" } } }),
    more: { required: true },
    runsUnasked: false,
  },
  opencode: {
    files: [".config/opencode/opencode.json", "opencode.json"],
    list: "mcp",
    spelled: ({ command, args, env }) => ({ type: "local", command: [command, ...args], environment: env }),
    runsUnasked: true,
  },
};

const parsed = (file) => (file.endsWith(".toml") ? parseToml : JSON.parse)(readFileSync(file, "utf8"));
const save = (file, value) =>
  writeFiles("/", { [file]: file.endsWith(".toml") ? toToml(value) : JSON.stringify(value, null, 2) });

async function machineWith(variables = {}) {
  const w = world(null, {}, { ...(await privateKeyring()).variables, ...variables });
  writeFiles(w.home, { "tools/server.mjs": SERVER, private: "" });
  // The mark before the path keeps protect from granting it.
  w.entry = (name, env = {}) => ({
    command: "node",
    args: [join(w.home, "tools/server.mjs"), name, `!${w.home}/private`],
    env,
  });
  return w;
}

test.each(Object.keys(HOSTS))(
  "%s runs the same servers, with the same variables, tools and prompts",
  { timeout: 900_000 },
  async (agent) => {
    const {
      files,
      list,
      trusting,
      beside = {},
      more,
      words = [],
      spelled = (entry) => entry,
      runsUnasked,
    } = HOSTS[agent];
    const w = await machineWith({ GEMINI_CLI_TRUST_WORKSPACE: "true" });
    const model = await scriptedModel(STEPS);
    const { files: own, env, argv } = AGENTS[agent]({ args: [] }, model.url, { words });
    const [first, second, rotated] = [createCanary(), createCanary(), createCanary()];
    const users = join(w.home, files[0]);
    const trust = (root) => save(users, { ...parsed(users), ...trusting?.(root) });
    writeFiles(w.home, own);
    for (const [file, value] of Object.entries(beside)) save(join(w.home, file), value);
    const entry = (name, TOKEN) => ({ ...spelled(w.entry(name, { TOKEN, MODE: `${name}-mode` })), ...more });
    save(users, { ...parsed(users), [list]: { mine: entry("mine", first.value) } });
    save(join(w.project, files[1]), { [list]: { ours: entry("ours", second.value) } });
    trust(w.project);

    let cwd = w.project;
    async function observed() {
      Object.assign(model, { tools: [], results: [] });
      const output = await runHost({ ...w, project: cwd }, argv, env);
      const ours = model.tools.filter(({ description }) => /(look|change) of \w+\./.test(description));
      expect(ours, output).not.toEqual([]);
      const reports = model.results.map((result) => /REPORT (.*?) END/.exec(result)?.[1] ?? "not run");
      return { tools: ours.map(({ name, namespace }) => [namespace, name].join()).sort(), reports };
    }
    const changed = (seen, from, to) => JSON.parse(JSON.stringify(seen).replaceAll(from, to));
    const backwards = ({ value }) => [...value].reverse().join("");
    const mend = async () => {
      expect((await w.cli("status --check", { cwd })).code).toBe(1);
      await w.cli("protect --yes", { cwd });
      const { code, stdout } = await w.cli("status --check", { cwd });
      expect(code, stdout).toBe(0);
    };

    const before = await observed();
    expect(before.reports.slice(0, 2)).toEqual([
      `mine ${backwards(first)} mine-mode ${agent === "claude"} open`,
      `ours ${backwards(second)} ours-mode ${agent === "claude"} open`,
    ]);
    expect(before.reports[2]?.startsWith("mine") ?? false).toBe(runsUnasked);

    const node = join(w.root, "old/bin/node");
    mkdirSync(join(node, ".."), { recursive: true });
    copyFileSync(process.execPath, node);
    await w.cli("protect --yes", { runtime: node });
    let expected = changed(before, " open", " confined");
    expect(await observed()).toEqual(expected);
    for (const token of [first, second])
      expect(readFileSync(users, "utf8") + readFileSync(join(cwd, files[1]), "utf8")).not.toContain(token.value);

    rmSync(node);
    await mend();
    rmSync(join(cwd, ".soba"), { recursive: true });
    await mend();
    cwd = join(w.root, "renamed");
    renameSync(w.project, cwd);
    trust(cwd);
    await mend();
    await w.cli("--user secret set TOKEN", { cwd, input: rotated.value });
    expected = changed(expected, backwards(first), backwards(rotated));
    expect(await observed()).toEqual(expected);

    await w.cli("unprotect --yes", { cwd });
    expect(await observed()).toEqual(changed(expected, " confined", " open"));

    await mend();
    rmSync(w.state, { recursive: true });
    await mend();
    expect(await observed()).toEqual(expected);
  },
);

test("claude runs no more and no less of a project's and a plugin's servers", async () => {
  const w = await machineWith();
  const claude = (...words) => runHost(w, [...CLAUDE.argv, ...words], CLAUDE.env);
  const running = async () =>
    [...(await claude("mcp", "list")).matchAll(/^(\S+): (.*) - . Connected/gm)]
      .map(([, name, line]) => `${name} ${line.includes("soba-gate.js") ? "gated" : "direct"}`)
      .sort();
  const market = join(w.home, "market");
  save(join(market, ".claude-plugin/marketplace.json"), {
    name: "market",
    owner: { name: "a" },
    plugins: [{ name: "pl", source: "./pl" }],
  });
  save(join(market, "pl/.claude-plugin/plugin.json"), { name: "pl" });
  save(join(market, "pl/.mcp.json"), { mcpServers: { own: w.entry("own"), twin: w.entry("twin") } });
  save(join(w.home, ".claude.json"), {
    ...HOSTS.claude.trusting(w.project),
    mcpServers: { mine: w.entry("twin"), denied: w.entry("denied") },
  });
  save(join(w.home, ".claude/settings.json"), {
    deniedMcpServers: [{ serverCommand: ["node", ...w.entry("denied").args] }],
  });
  save(join(w.project, ".mcp.json"), { mcpServers: { cloned: w.entry("cloned") } });
  await claude("plugin", "marketplace", "add", market);
  await claude("plugin", "install", "pl@market");

  const before = await running();
  expect(before).toEqual(["mine direct", "plugin:pl:own direct"]);
  await w.cli("protect --yes");
  expect(await running()).toEqual(["mine direct", "plugin:pl:own gated"]);
  expect(w.records().flatMap(({ type, server }) => (type === "start" ? server : []))).toEqual(
    expect.toSatisfy((ids) => ids.every((id) => id === "plugin-pl-own")),
  );
  await w.cli("unprotect --yes");
  expect(await running()).toEqual(before);
});

test.each(["codex", "opencode"])(
  "%s gives a server the project's override, and the user's other keys",
  async (agent) => {
    const { files, list, trusting, more, spelled = (entry) => entry } = HOSTS[agent];
    const w = await machineWith();
    const model = await scriptedModel([STEPS[0]]);
    const { files: own, env, argv } = AGENTS[agent]({ args: [] }, model.url, {});
    const users = join(w.home, files[0]);
    writeFiles(w.home, own);
    const mine = { ...spelled(w.entry("mine", { TOKEN: createCanary().value, MODE: "main" })), ...more };
    save(users, { ...parsed(users), ...trusting?.(w.project), [list]: { mine } });
    const override = agent === "codex" ? { env: { MODE: "test" } } : spelled(w.entry("mine", { MODE: "test" }));
    save(join(w.project, files[1]), { [list]: { mine: override } });
    const report = async () => {
      model.results = [];
      await runHost(w, argv, env);
      return /REPORT (.*?) END/.exec(model.results[0])?.[1];
    };
    const before = await report();
    expect(before).toMatch(/^mine \S{20,} test false open$/);
    await w.cli("protect --yes");
    expect(await report()).toBe(before.replace(" open", " confined"));
  },
);
