import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";
import { answering, CLI, scriptable, textOf, world } from "../support/world.js";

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
