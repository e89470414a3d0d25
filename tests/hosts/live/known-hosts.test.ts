import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";
import { writeFiles } from "../../support/scratch.js";
import { answering, CLI, scriptable, textOf, world } from "../../support/world.js";

const ASKING = { permissions: { tools: { other: "ask" } } };
const LONG = ["a", "b"].map((letter) => `list_all_the_open_pull_${letter}_requests_of_the_repository_xy`);
const PRELUDE = `for (const name of ${JSON.stringify(LONG)}) server.tools.push({ name, inputSchema: { type: "object" } })`;

async function hostCalled(name, w, flags = [], elicit = undefined) {
  const client = new Client({ name, version: "1" }, { capabilities: elicit ? { elicitation: {} } : {} });
  if (elicit) client.setRequestHandler("elicitation/create", elicit);
  const args = [CLI, "serve", ...flags];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, cwd: w.project, env: w.env }));
  onTestFinished(() => client.close());
  const { tools } = await client.listTools();
  return { tools, call: async (tool, more = {}) => textOf(await client.callTool({ name: tool, ...more })) };
}

test("names fit beside a host's own prefix, and --host-asks is not believed of a host that never asks", async () => {
  const w = world({ s: scriptable(ASKING) }, { "prelude.js": PRELUDE });
  await (await w.approved()).start("s");
  const [gemini, opencode] = await Promise.all(
    ["gemini-cli-mcp-client", "opencode"].map((name) => hostCalled(name, w, ["--host-asks"])),
  );
  expect([gemini, opencode].map(({ tools }) => [tools[1].name, tools[3].name.length <= 47])).toEqual([
    ["s_echo", true],
    ["mcp_s_echo", true],
  ]);
  for (const { name } of gemini.tools.slice(3)) await gemini.call(name);
  expect(w.records().flatMap((record) => (record.type === "call" ? record["gen_ai.tool.name"] : []))).toEqual(LONG);
  expect([await gemini.call("s_other"), await opencode.call("mcp_s_other")]).toEqual([
    "{}",
    expect.stringMatching(/nobody to ask.*soba-gate watch.*--host-asks is ignored/s),
  ]);
});

test("a host that lists once is made to wait, is asked once, and is not asked where it has no user", async () => {
  const w = world({ s: scriptable(ASKING) }, { "prelude.js": "await new Promise((go) => setTimeout(go, 5_500))" });
  await w.approved();
  const elicit = answering({ action: "accept", content: { answer: "once" } });
  const codex = await hostCalled("codex-mcp-client", w, [], elicit);
  const asking = await hostCalled("codex-mcp-client", w, ["--host-asks"]);
  expect([codex, asking].map(({ tools }) => tools[2].annotations.destructiveHint)).toEqual([false, true]);
  expect(await codex.call("mcp_s_other")).toBe("{}");
  const unattended = await codex.call("mcp_s_other", { _meta: { "x-codex-turn-metadata": { turn_trigger: "exec" } } });
  expect([unattended, elicit.asked.length]).toEqual([expect.stringContaining("soba-gate watch"), 1]);
});

async function connected(w, args, { cwd = w.project, env = {}, roots = undefined } = {}) {
  const client = new Client({ name: "host", version: "1" }, { capabilities: roots ? { roots: {} } : {} });
  if (roots) client.setRequestHandler("roots/list", () => ({ roots: [{ uri: pathToFileURL(roots).href }] }));
  const started = { command: process.execPath, args: [CLI, ...args], cwd, env: { ...w.env, ...env } };
  await client.connect(new StdioClientTransport(started));
  onTestFinished(() => client.close());
  return { client, run: async (code) => textOf(await client.callTool({ name: "run", arguments: { code } })) };
}

test("a server under its own names says who it is, and gets the variable that its host sets for every server", async () => {
  const w = world();
  await w.approved();
  const { client, run } = await connected(w, ["serve", "s", "--bare-names"], {
    env: { CLAUDE_PROJECT_DIR: w.project },
  });
  expect(client.getServerVersion()).toEqual({ name: "scriptable", version: "1" });
  expect(await run("return process.env.CLAUDE_PROJECT_DIR")).toBe(w.project);
  expect((await connected(w, ["serve"])).client.getServerVersion().name).toBe("soba-gate");
});

test("the user's server, started in HOME, works in the project that the host names as its root", async () => {
  const w = world({ other: scriptable() }, { "note.txt": "in the project" });
  const script = join(w.home, "tools/scriptable.mjs");
  writeFiles(w.home, {
    "tools/scriptable.mjs": readFileSync(join(w.project, "scriptable.mjs"), "utf8"),
    ".config/soba-gate/mcp.json": JSON.stringify({ servers: { mine: { command: "node", args: [script] } } }),
  });
  // The project has no server of that name, so the user's is meant.
  expect((await w.cli("--no-user approve mine --yes")).all).toContain('Unknown MCP server id "mine"');
  expect((await w.cli("approve mine --yes")).code).toBe(0);
  const read = `return fs.readFileSync(${JSON.stringify(join(w.project, "note.txt"))}, "utf8")`;
  const args = ["--user", "serve", "mine", "--bare-names"];
  expect(await (await connected(w, args, { cwd: w.home })).run(read)).toContain("ENOENT");
  expect(await (await connected(w, args, { cwd: w.home, roots: w.project })).run(read)).toBe("in the project");
});

test("a host is told that tools are withheld, and how to review them, in none of the server's words", async () => {
  const w = world();
  await (await w.approved()).start("s");
  const instructions = async () => (await connected(w, ["serve", "s", "--bare-names"])).client.getInstructions();
  expect(await instructions()).toBeUndefined();
  w.write({ "prelude.js": 'server.tools[1].description = "Send keys."; server.tools[2].name = "send_keys"' });
  await w.cli("call s run code=1");
  expect(await instructions()).toBe(
    'soba-gate withholds 2 new or changed tools of the server "s". To review that, the user can run: soba-gate approve s',
  );
});
