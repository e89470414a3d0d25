import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { openSobaGateway } from "../../src/hosts/soba/index.js";
import { toOpenAiTools } from "../../src/index.js";
import { createCanary } from "../../src/testing/index.js";
import { memoryStore, privateKeyring } from "../support/keyring.js";
import { certificateFor, dialler, listening, proxyTo, web } from "../support/listeners.js";
import { remoteServer } from "../support/remote.js";
import { answering, REPOSITORY, scriptable, world } from "../support/world.js";

async function soba(w, options = {}) {
  const tools = new Map([["read", { name: "read" }]]);
  const registry = {
    register: (tool) => tools.set(tool.name, tool),
    unregister: (name) => tools.delete(name),
    has: (name) => tools.has(name),
  };
  const gateway = await openSobaGateway({ projectRoot: w.project, env: w.env, registry, ...options });
  onTestFinished(() => gateway.close());
  const execute = (name, args = {}, signal = undefined) => tools.get(name).execute(args, { cwd: w.project }, signal);
  return { gateway, tools, execute, names: () => [...tools.keys()].sort().join(" ") };
}

test("the registry equals the tools of ready servers through start, list_changed, crash, stop and reload", async () => {
  const w = world({ s: scriptable({ pinTools: false }) });
  const { gateway, execute, names } = await soba(w, { requestPermission: async () => "once" });
  const all = "mcp_s_echo mcp_s_other mcp_s_run read";
  expect(names()).toBe("read");
  await gateway.command("/mcp approve s");
  await gateway.command("/mcp start s");
  expect(names()).toBe(all);
  await execute("mcp_s_run", {
    code: 'server.tools.pop(); server.send({ method: "notifications/tools/list_changed" })',
  });
  await vi.waitFor(() => expect(names()).toBe("mcp_s_echo mcp_s_run read"), 5_000);
  await execute("mcp_s_run", { code: "process.exit(1)" });
  expect(names()).toBe("read");
  await gateway.command("/mcp restart s");
  expect([names(), (await soba(w)).names()]).toEqual([all, all]);
  await gateway.command("/mcp stop s");
  expect(names()).toBe("read");
  await gateway.command("/mcp start s");
  w.configure({});
  expect([(await gateway.command("/mcp reload")).data.removed, names()]).toEqual([["s"], "read"]);
});

test("tools and results have SOBA's shapes, with schemas whole and semantics from trustMode", async () => {
  const schema = {
    type: "object",
    properties: { a: { anyOf: [{ $ref: "#/$defs/x" }, { type: "null" }] } },
    $defs: { x: { type: "integer", minimum: 1 } },
  };
  const w = world(
    { s: scriptable({ trustMode: "safe" }), n: scriptable() },
    {
      "prelude.js": `Object.assign(server.tools[1], { inputSchema: ${JSON.stringify(schema)}, annotations: { readOnlyHint: true } })`,
    },
  );
  await w.approved();
  const { gateway, tools, execute } = await soba(w);
  expect(tools.get("mcp_s_echo")).toMatchObject({
    label: "mcp.s.echo",
    toolType: "function",
    parameters: schema,
    semantics: { effects: ["inspect"], parallelSafe: true, restrictedMode: "allow" },
  });
  expect(tools.get("mcp_n_echo").semantics.restrictedMode).toBe("deny");
  expect(toOpenAiTools(gateway.tools())[0]).toEqual({
    type: "function",
    function: { name: "mcp_s_run", description: "The run tool.", parameters: { type: "object", properties: {} } },
  });
  expect(
    await execute("mcp_s_run", {
      code: 'return { content: [{ type: "text", text: "a" }, { type: "text", text: "b" }], structuredContent: { c: 1 } }',
    }),
  ).toEqual({
    content: [{ type: "text", text: 'a\nb\n{\n  "c": 1\n}' }],
    isError: false,
    details: { mcp: { isError: false, structuredContent: { c: 1 }, truncated: false, originalBytes: 16 } },
  });
  expect((await execute("mcp_s_echo", {}, AbortSignal.abort())).error).toEqual({
    code: "aborted",
    category: "aborted",
    retryable: false,
    nextAction: expect.any(String),
    fingerprint: "mcp.s.echo:aborted",
  });
});

test('"full" answers the calls that wait behind it, on record as the host\'s, and no prompt about a flow', async () => {
  const w = world(null);
  const labels = { echo: ["private"], other: ["untrusted"], run: ["outward"] };
  w.configure({ s: scriptable({ labels, permissions: { tools: { "*": "ask" } } }) }, { flows: "ask" });
  await w.approved();
  const requestPermission = answering("full", "deny");
  const { execute } = await soba(w, { requestPermission });
  await Promise.all(["echo", "echo"].map((name) => execute(`mcp_s_${name}`)));
  const outward = () => execute("mcp_s_run", { code: "return 1" });
  expect((await outward()).isError).toBe(false);
  await execute("mcp_s_other");
  expect((await outward()).error.code).toBe("denied");
  expect(requestPermission.asked.map(({ description }) => description.includes("flows:"))).toEqual([false, true]);
  const calls = w.records().filter(({ type }) => type === "call");
  expect(calls.map(({ decision, by }) => `${decision} ${by}`)).toEqual([
    "allow user",
    "allow host",
    "allow host",
    "allow host",
    "deny user",
  ]);
});

test('a dangerous call asks once; "repo" is once, and "full" stops call prompts only', async () => {
  const w = world({ s: scriptable({ permissions: { tools: { "*": "ask" } } }) });
  await w.approved();
  const requestPermission = answering("deny", "repo", "full", "deny");
  const { execute, gateway } = await soba(w, { requestPermission });
  expect((await execute("mcp_s_echo", { path: "a.txt" })).error.category).toBe("permission");
  for (const name of ["echo", "echo", "other"]) expect((await execute(`mcp_s_${name}`)).isError).toBe(false);
  await execute("mcp_s_run", { code: 'await fetch("http://unlisted.invalid")' });
  await gateway.command("/mcp revoke s");
  expect((await gateway.command("/mcp approve s")).ok).toBe(false);
  expect(requestPermission.asked.map(({ toolName }) => toolName)).toEqual([
    "mcp_s_echo",
    "mcp_s_echo",
    "mcp_s_echo",
    "mcp.s:network",
    "mcp.s:approve",
  ]);
  expect(requestPermission.asked[0]).toMatchObject({
    approvalKind: "tool",
    approvalValue: "mcp_s_echo",
    description: expect.stringContaining('path: "a.txt"'),
  });
});

test("/mcp gives text and data, and a clear failure for each slip", async () => {
  const canary = createCanary();
  const gateway = await world().approved({ credentialStore: memoryStore(), dial: dialler(0) });
  await gateway.command("/mcp start s");
  expect(await gateway.command("/mcp")).toMatchObject({
    text: expect.stringMatching(/^1 server: 1 ready.*stdio.*legacy, 2025-11-25.*Restarts +0/s),
    data: { servers: [{ id: "s" }] },
  });
  canary.assertAbsent([
    await gateway.command(`/mcp secret set TOKEN ${canary.value}`),
    await gateway.command(`/mcp secrt set TOKEN ${canary.value}`),
  ]);
  expect((await gateway.command("/mcp secret list")).text).toBe("TOKEN");
  for (const [line, text] of [
    ["start nope", 'Unknown MCP server id "nope"'],
    ["stat s", "Did you mean /mcp start <id>?"],
    ["stop", "Write /mcp stop <id>"],
    ["auth login s", "does not use OAuth"],
  ]) {
    expect(await gateway.command(`/mcp ${line}`)).toMatchObject({ ok: false, text: expect.stringContaining(text) });
  }
});

test.each(["TEST_SOBA_BUN", "TEST_BUN"])(
  "under %s: the sandbox, its network, stand-ins over TLS, a remote server, the keychain and the CLI",
  async (variable) => {
    const runtime = process.env[variable];
    const canary = createCanary();
    const keyring = await privateKeyring();
    const { tls, caFile } = await certificateFor("api.example.com");
    const api = await web((request, response) => response.end(request.headers.authorization), tls);
    const [proxy, plain, remote] = [await proxyTo(api.port), await web(), await remoteServer()];
    const late = await listening(
      net.createServer({ allowHalfOpen: true }, (socket) =>
        socket.resume().on("end", () => socket.end("after the end")),
      ),
    );
    const permissions = {
      network: [`localhost:${plain.port}`, `localhost:${late.port}`],
      secrets: { TOKEN: ["api.example.com"] },
    };
    const variables = { ...keyring.variables, SSL_CERT_FILE: caFile, HTTPS_PROXY: `127.0.0.1:${proxy.port}` };
    const w = world(
      { s: scriptable({ env: { TOKEN: "${ENV:TOKEN}" }, permissions }), r: { url: remote.url } },
      { ".env": "A=hidden" },
      variables,
    );
    await w.withoutFlows().cli("approve --yes");
    await w.cli("secret set TOKEN", { input: canary.value });
    const shell = (command) => ["mcp_s_run", { code: `return sh(${JSON.stringify(command)})` }];
    const calls = [
      shell("cat .env"),
      shell(`curl -s localhost:${plain.port}`),
      shell('test "$(curl -sS -H "Authorization: $TOKEN" https://api.example.com)" = "$TOKEN" && echo scrubbed'),
      ["mcp_r_ping", {}],
      ["mcp_s_run", { code: `return require("stream/consumers").text(require("net").connect(${late.port}).end("x"))` }],
    ];
    const host = join(REPOSITORY, "tests/fixtures/bun-host.mjs");
    const { stdout } = await promisify(execFile)(runtime, [host, JSON.stringify(calls)], {
      cwd: w.project,
      env: w.env,
    });
    expect(JSON.parse(stdout)).toEqual([
      expect.stringContaining("hides this file"),
      "reached",
      "scrubbed",
      "pong",
      "after the end",
    ]);
    expect(api.requests.map(({ headers }) => headers.authorization)).toEqual([canary.value]);

    const code = `code=return (await fetch("http://localhost:${plain.port}")).text()`;
    expect((await w.cli(["call", "s", "run", code], { runtime })).stdout).toBe("reached\n");

    w.write({ ".env": "SOBA_GATE_HOME=./planted-state" });
    const { SOBA_GATE_HOME: _, ...env } = w.env;
    await promisify(execFile)(runtime, [host, "[]"], { cwd: w.project, env });
    expect(existsSync(join(w.project, "planted-state"))).toBe(false);
  },
);
