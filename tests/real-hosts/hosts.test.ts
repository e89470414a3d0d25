import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { describe, expect, onTestFinished, test } from "vitest";
import { privateKeyring } from "../support/keyring.js";
import { writeFiles } from "../support/scratch.js";
import { watching } from "../support/terminal.js";
import { scriptable, world } from "../support/world.js";
import { AGENTS, CODEX, gateEntry, INSPECTOR, prepare, runAgent, runHost } from "./agents.js";

const ASKING = { permissions: { tools: { other: "ask" } } };
const [ECHO, OTHER] = [["The echo tool", { text: "Привет" }], ["The other tool"]];
const TOKEN = "q7Zr2LmX9vKd4TnB8wYc3HsF";
const HAS_TOKEN = ["The run tool", { code: 'return "length " + process.env.API_TOKEN.length' }];
const LONG = ["a", "b"].map((letter) => `list_all_the_open_pull_${letter}_requests_of_the_repository_xy`);
const PRELUDE = `
for (const name of ${JSON.stringify(LONG)}) server.tools.push({ name, description: name, inputSchema: { type: "object" } });
const { initialize } = server.methods;
server.methods.initialize = () => ({ ...initialize(), capabilities: { tools: {}, prompts: {} } });
server.methods["prompts/list"] = () => ({ prompts: [{ name: "greet" }] });
server.methods["prompts/get"] = () => ({ messages: [{ role: "user", content: { type: "text", text: "Say hello." } }] });`;

const callsOf = (w) =>
  w.records().flatMap((record) => (record.type === "call" ? `${record["gen_ai.tool.name"]} by ${record.by}` : []));

async function pinned(entry = ASKING, variables = {}) {
  const w = world({ s: scriptable(entry) }, { "prelude.js": PRELUDE }, variables);
  await (await w.approved()).start("s");
  return w;
}

describe.each(Object.keys(AGENTS))("%s", (agent) => {
  test("lists, calls tools with long names apart, and is told how to watch", async () => {
    const w = await pinned();
    const { tools, results } = await runAgent(agent, w, [ECHO, ...LONG.map((name) => [name]), OTHER]);
    // Claude Code takes any of our names whole.
    const unfit = tools.filter(({ name = "" }) => name.length > 64 || /\.\.\.|mcp_.*mcp_/.test(name));
    expect(unfit).toHaveLength(agent === "claude" ? 5 : 0);
    expect([results[0], results[3]]).toEqual([
      expect.stringContaining("Привет"),
      expect.stringContaining("soba-gate watch"),
    ]);
    expect(callsOf(w)).toEqual(["echo by policy", ...LONG.map((name) => `${name} by policy`), "other by nobody"]);
  });

  test("a prompt is answered in watch, while status names the host", async () => {
    const w = await pinned();
    const terminal = await watching(w);
    const turn = runAgent(agent, w, [OTHER]);
    await terminal.sees(`From    ${agent}`, 200_000);
    const { running } = (await w.cli("status --json")).json.servers[0];
    expect(running.map(({ host }) => host)).toContainEqual(expect.stringContaining(agent));
    await terminal.allowsOnce("Run other on s?");
    await turn;
    expect(callsOf(w)).toEqual(["other by user"]);
  });

  test("a secret in the keychain is found with no D-Bus variable", async () => {
    const keyring = await privateKeyring();
    const w = world({ s: scriptable({ env: { API_TOKEN: "${ENV:API_TOKEN}" } }) }, {}, keyring.variables);
    await w.cli("secret set API_TOKEN", { input: TOKEN });
    await w.cli("approve --yes");
    // An account of the test's own: its HOME, and its bus in the usual place.
    const uid = process.getuid();
    writeFiles(w.root, { passwd: `user:x:${uid}:${process.getgid()}::${w.home}:/bin/sh\n` });
    const account = [
      "--bind",
      join(w.root, "passwd"),
      "/etc/passwd",
      "--tmpfs",
      "/run",
      "--bind",
      keyring.home,
      `/run/user/${uid}`,
    ];
    const { results } = await runAgent(agent, w, [HAS_TOKEN], { under: ["bwrap", "--dev-bind", "/", "/", ...account] });
    expect(results[0]).toContain("length 24");
  });
});

test.each([
  ["gemini", "other by host"],
  ["opencode", "other by nobody"],
])("%s with --host-asks: %s", async (agent, expected) => {
  const w = await pinned();
  await runAgent(agent, w, [OTHER], { flags: ["--host-asks"] });
  expect(callsOf(w)).toEqual([expected]);
});

test.each([
  [
    "gemini",
    '"env": { "API_TOKEN": "$API_TOKEN" }',
    (w) => ({ env: { ...gateEntry(w).env, API_TOKEN: "$API_TOKEN" } }),
  ],
  ["codex", 'env_vars = ["API_TOKEN"]', () => ({ env_vars: ["API_TOKEN"] })],
])("%s holds back an exported token, and the advice works", async (agent, advice, followed) => {
  const env = { API_TOKEN: TOKEN };
  const w = await pinned({ env: { API_TOKEN: "${ENV:API_TOKEN}" } }, env);
  await runAgent(agent, w, [HAS_TOKEN], { env });
  expect((await w.cli("status --json")).json.servers[0].lastFailure.error.hint).toContain(advice);
  expect((await runAgent(agent, w, [HAS_TOKEN], { env, entry: followed(w) })).results[0]).toContain("length 24");
});

test("codex gets the tools of a server that is slow to start for the first time", async () => {
  const w = world(undefined, { "prelude.js": "await new Promise((go) => setTimeout(go, 8_000))" });
  await w.approved();
  expect((await runAgent("codex", w, [ECHO])).results[0]).toContain("Привет");
});

test("codex with a user shows one prompt for a dangerous call", async () => {
  const w = await pinned({ trustMode: "dangerous" });
  await prepare("codex", w, [ECHO], { entry: { default_tools_approval_mode: "auto" } });
  const [command, ...args] = CODEX;
  const child = spawn(command, [...args, "app-server"], { cwd: w.project, env: { PATH: w.env.PATH, HOME: w.home } });
  onTestFinished(() => void child.kill());
  const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
  const asked = [];
  send({ id: "a", method: "initialize", params: { clientInfo: { name: "test", version: "1" } } });
  for await (const line of createInterface({ input: child.stdout })) {
    const { id, method, params, result } = JSON.parse(line);
    if (method === "turn/completed") break;
    if (id === "a") send({ id: "b", method: "thread/start", params: { approvalPolicy: "on-request" } });
    if (id === "b")
      send({
        id: "c",
        method: "turn/start",
        params: { threadId: result.thread.id, input: [{ type: "text", text: "Go." }] },
      });
    if (id === undefined || method === undefined) continue;
    asked.push(params.message);
    send({ id, result: { action: "accept", content: { answer: "once" } } });
  }
  expect([asked, callsOf(w)]).toEqual([[expect.stringContaining("soba-gate: Run echo on s?")], ["echo by user"]]);
});

test("the Inspector lists, calls, gets a prompt, and is answered for in watch", async () => {
  const w = await pinned();
  writeFiles(w.home, { "inspector.json": JSON.stringify({ mcpServers: { gate: gateEntry(w) } }) });
  const inspect = async (...words) =>
    JSON.parse(
      await runHost(w, [
        ...INSPECTOR,
        "--config",
        join(w.home, "inspector.json"),
        "--server",
        "gate",
        "--method",
        ...words,
      ]),
    );
  expect((await inspect("tools/list")).tools).toHaveLength(5);
  expect((await inspect("tools/call", "--tool-name", "mcp_s_echo", "--tool-arg", "text=hi")).content[0].text).toBe(
    '{"text":"hi"}',
  );
  expect((await inspect("prompts/get", "--prompt-name", "mcp_s_greet")).messages[0].content.text).toBe("Say hello.");
  const terminal = await watching(w);
  await Promise.all([
    inspect("tools/call", "--tool-name", "mcp_s_other"),
    terminal.allowsOnce("Run other on s?", 200_000),
  ]);
  expect(callsOf(w)).toEqual(["echo by policy", "other by user"]);
});

test("the manual names the versions that were run", () => {
  const { dependencies } = JSON.parse(readFileSync(join(process.env.TEST_HOSTS, "../package.json"), "utf8"));
  const manual = readFileSync("docs/agents.md", "utf8");
  expect(Object.values(dependencies).filter((range) => !manual.includes(range.replace("^", "")))).toEqual([]);
});
