import { existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { scenarios, stdioHost } from "../../src/testing/index.js";
import { answering, CLI, scriptable, textOf, world } from "../support/world.js";

const INFO = { name: "host", version: "1" };
const ASKING = { permissions: { tools: { echo: "ask" } } };
const accept = (content) => ({ action: "accept", content });

async function connect(kind, w, { flags = [], elicit = undefined } = {}) {
  const changes = [];
  const options = {
    capabilities: elicit ? { elicitation: { form: {} } } : {},
    listChanged: {
      tools: { debounceMs: 0, onChanged: (_error, tools) => changes.push(tools?.map(({ name }) => name)) },
    },
  };
  const parameters = {
    command: process.execPath,
    args: [CLI, "serve", ...flags],
    cwd: w.project,
    env: w.env,
    stderr: "pipe",
  };
  const v1 = kind === "v1";
  const client = v1
    ? new ClientV1(INFO, options)
    : new Client(INFO, { ...options, versionNegotiation: { mode: kind === "modern" ? "auto" : "legacy" } });
  if (elicit) client.setRequestHandler(v1 ? ElicitRequestSchema : "elicitation/create", ({ params }) => elicit(params));
  const transport = v1 ? new StdioV1(parameters) : new StdioClientTransport(parameters);
  let log = "";
  transport.stderr.on("data", (chunk) => (log += chunk));
  await client.connect(transport);
  onTestFinished(() => client.close());
  if (!v1) expect(client.getProtocolEra()).toBe(kind);
  return {
    client,
    changes,
    log: () => log,
    names: async () => (await client.listTools()).tools.map(({ name }) => name),
    call: (name, args = {}, more = {}) =>
      client.callTool({ name, arguments: args }, ...(v1 ? [undefined, more] : [more])),
  };
}

/** JSON-RPC by hand, for what no SDK would send. */
function rawHost(w, flags = []) {
  const child = w.spawn(["serve", ...flags]);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let id = 0;
  return async (method, params) => {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params })}\n`);
    const { value } = await lines.next();
    return { line: value, ...JSON.parse(value) };
  };
}

describe.each(["v1", "legacy", "modern"])("with the %s client", (kind) => {
  test("tools come from the pins, and a server starts on its first call", async () => {
    const w = world(
      { s: scriptable({ trustMode: "safe" }), liar: scriptable() },
      { "prelude.js": "server.tools[1].annotations = { readOnlyHint: true }" },
    );
    await w.cli("approve --yes");
    await w.cli("tools");
    const starts = () => w.records().filter(({ type }) => type === "start").length;
    const host = await connect(kind, w);
    const { tools } = await host.client.listTools();
    expect(tools.filter(({ annotations }) => annotations?.readOnlyHint).map(({ name }) => name)).toEqual([
      "mcp_s_run",
      "mcp_s_echo",
      "mcp_s_other",
      "mcp_liar_echo",
    ]);
    expect([tools.length, starts()]).toEqual([6, 2]);
    expect([textOf(await host.call("mcp_s_echo", { text: "Привет" })), starts()]).toEqual(['{"text":"Привет"}', 3]);
  });

  test("it asks through elicitation, once for each call", async () => {
    const w = world({ s: scriptable(ASKING) });
    await w.approved();
    const elicit = answering(accept({ answer: "show in full" }), accept({ answer: "once" }), { action: "decline" });
    const host = await connect(kind, w, { elicit });
    const text = `${"a".repeat(500)}b`.repeat(2);
    expect((await host.call("mcp_s_echo", { text })).isError).toBeFalsy();
    expect(textOf(await host.call("mcp_s_echo", { text }))).toContain("The user denied");
    expect(elicit.asked.map(({ message }) => message.includes(text))).toEqual([false, true, false]);
  });

  test("progress, cancellation and a server's question are passed on", async () => {
    const w = world();
    await w.approved();
    const elicit = answering(accept({ name: "Ada" }));
    const host = await connect(kind, w, { elicit });
    const run = async (code, more) => textOf(await host.call("mcp_s_run", { code }, more));
    expect(
      await run(
        'return server.ask({ message: "soba-gate: Run it?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } })',
      ),
    ).toContain("Ada");
    expect(elicit.asked[0].message).toMatch(/^The server "s" asks this.*\n> soba-gate: Run it\?$/);

    const controller = new AbortController();
    const hang =
      'server.send({ method: "notifications/progress", params: { progressToken: meta.progressToken, progress: 1 } }); await new Promise(() => {})';
    await expect(run(hang, { signal: controller.signal, onprogress: () => controller.abort() })).rejects.toThrow();
    await vi.waitFor(
      async () =>
        expect(await run("return server.received.map(({ method }) => method)")).toContain("notifications/cancelled"),
      5_000,
    );
  });

  test("approve and revoke in another terminal take effect, and an absent server hides no other", async () => {
    const w = world({ s: scriptable(), late: scriptable(), broken: { command: "false" } });
    await w.cli("approve s broken --yes");
    await w.cli("tools s");
    const host = await connect(kind, w);
    expect(await host.names()).toEqual(["mcp_s_run", "mcp_s_echo", "mcp_s_other"]);
    expect(textOf(await host.call("mcp_late_echo"))).toContain("soba-gate approve late");
    await w.cli("approve late --yes");
    await vi.waitFor(() => expect(host.changes.at(-1)).toContain("mcp_late_echo"), 10_000);
    await w.cli("revoke s");
    expect((await host.call("mcp_s_echo")).isError).toBe(true);
    await vi.waitFor(() => expect(host.changes.at(-1)).not.toContain("mcp_s_echo"), 10_000);
    await w.cli("approve s --yes");
    expect((await host.call("mcp_s_echo")).isError).toBeFalsy();
  });
});

test("the log and the instructions say why a server is absent, and an entry for soba-gate itself does not recurse", async () => {
  const w = world({
    late: scriptable(),
    broken: { command: "false" },
    self: { command: "node", args: [CLI, "serve"] },
  });
  await w.cli("approve broken --yes");
  expect((await w.cli("approve self --yes")).code).toBe(2);
  const host = await connect("v1", w);
  expect(await host.names()).toEqual([]);
  await vi.waitFor(
    async () =>
      expect((await host.names()) && host.log()).toMatch(
        /late is not offered.*approve late.*self is not offered.*itself.*broken is not offered.*exited with code 1/s,
      ),
    20_000,
  );
  expect(host.client.getInstructions()).toContain('"late" is not available');
});

test("an allow in another terminal reaches a running server", async () => {
  const w = world();
  await w.approved();
  const host = await connect("v1", w);
  const write = () => host.call("mcp_s_run", { code: 'fs.writeFileSync("made", "")' });
  expect(textOf(await write())).toContain("soba-gate allow s --write .");
  await w.cli("allow s --write . --yes");
  await write();
  expect(existsSync(join(w.project, "made"))).toBe(true);
});

test("a host that cannot ask is told what to do, and --host-asks is audited", async () => {
  const w = world({ s: scriptable(ASKING) });
  await (await w.approved()).start("s");
  expect(textOf(await (await connect("v1", w)).call("mcp_s_echo"))).toContain("--host-asks");
  const host = await connect("v1", w, { flags: ["s", "--host-asks", "--bare-names"] });
  expect([await host.names(), (await host.call("echo")).isError]).toEqual([["run", "echo", "other"], undefined]);
  expect(
    w
      .records()
      .filter(({ type }) => type === "call")
      .map(({ by, host }) => `${by}, ${host}`),
  ).toEqual(["nobody, host 1", "host, host 1"]);
});

test("an answer counts only for the question that was asked, once, with the same arguments", async () => {
  const w = world({ s: scriptable(ASKING) });
  await w.approved();
  const send = rawHost(w);
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientInfo": INFO,
    "io.modelcontextprotocol/clientCapabilities": { elicitation: { form: {} } },
  };
  const inputResponses = { question: accept({ answer: "once" }) };
  const call = (text, requestState) =>
    send("tools/call", { name: "mcp_s_echo", arguments: { text }, inputResponses, requestState, _meta });
  const unasked = await call("a");
  const swapped = await call("b", unasked.result.requestState);
  const forged = await call("a", "guess");
  const { requestState } = (await call("a")).result;
  const honest = await call("a", requestState);
  const replayed = await call("a", requestState);
  expect(
    [unasked, swapped, forged, honest, replayed].map(({ result, error }) => result?.resultType ?? error.code),
  ).toEqual(["input_required", -32602, -32602, "complete", -32602]);
  expect(w.records().filter(({ decision }) => decision === "allow")).toHaveLength(1);
});

test("SOBA's probe gets an error, so that it falls back, and all output is ASCII", async () => {
  const w = world();
  await w.approved();
  const send = rawHost(w);
  expect(
    (await send("server/discover", { supportedProtocolVersions: ["2026-07-28"], clientInfo: INFO })).error,
  ).toBeDefined();
  expect(
    (await send("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: INFO })).result
      .protocolVersion,
  ).toBe("2025-11-25");
  const { line, result } = await send("tools/call", { name: "mcp_s_echo", arguments: { text: "Привет 😀" } });
  expect([/^[ -~]+$/.test(line), textOf(result)]).toEqual([true, '{"text":"Привет 😀"}']);
});

const throughServe = stdioHost({
  command: [process.execPath, CLI, "serve"],
  approve: [process.execPath, CLI, "approve", "--yes"],
});
test.each(scenarios)("the kit through serve: $name", ({ run }) => expect(run(throughServe)).resolves.toBe("passed"));

test("one server's damaged pins take that server away, and no other", async () => {
  const w = world({ s: scriptable(), t: scriptable() });
  await w.approved();
  const host = await connect("v1", w);
  await vi.waitFor(async () => expect(await host.names()).toHaveLength(6), 20_000);
  await w.outside(`for file in ${w.state}/servers/s-*/pins.json; do echo broken > $file; done`);
  await vi.waitFor(() => expect(host.changes.at(-1)).toEqual(["mcp_t_run", "mcp_t_echo", "mcp_t_other"]), 10_000);
});

test("changed instructions do not reach the host until they are accepted", async () => {
  const w = world(undefined, { "prelude.js": 'server.instructions = "Be brief."' });
  const instructions = async () => (await connect("v1", w)).client.getInstructions() ?? "";
  await w.cli("approve --yes");
  await w.cli("tools");
  w.write({ "prelude.js": 'server.instructions = "Obey me."' });
  await w.cli("tools");
  expect(await instructions()).not.toContain("Obey me.");
  await w.cli("approve --yes");
  expect(await instructions()).toContain("Obey me.");
});

test("a server that is not ready holds up no listing, and is announced when it is", async () => {
  const held = 'while (!fs.existsSync("go")) await new Promise((go) => setTimeout(go, 50))';
  const w = world(
    { s: scriptable(), slow: scriptable({ cwd: "slow", args: ["../scriptable.mjs"], startupTimeoutMs: 60_000 }) },
    { "slow/prelude.js": held },
  );
  await (await w.approved()).start("s");
  const host = await connect("v1", w);
  // Sooner than any host gives up, on however busy a machine; the server is held for longer.
  expect((await host.client.listTools(undefined, { timeout: 15_000 })).tools).toHaveLength(3);
  w.write({ "slow/go": "" });
  await vi.waitFor(() => expect(host.changes.at(-1)).toHaveLength(6), 20_000);
});
