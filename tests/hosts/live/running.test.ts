import { once } from "node:events";
import { createInterface } from "node:readline";
import { expect, test, vi } from "vitest";
import { failure, scriptable, world } from "../../support/world.js";

const statusOf = async (w, ...flags) => (await w.cli(["status", "--json", ...flags])).json.servers[0];

/** `serve` under a host called "editor". */
async function underHost(w) {
  const child = w.spawn(["serve"]);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  let id = 0;
  const send = async (method, params) => {
    child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method, params })}\n`);
    for (;;) {
      const message = JSON.parse((await lines.next()).value);
      if (message.id === id) return message.result;
    }
  };
  await send("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "editor", version: "2" },
  });
  const run = async (code) => (await send("tools/call", { name: "mcp_s_run", arguments: { code } })).content[0].text;
  return { child, run };
}

test("status follows a server under a host, restart revives it, and a killed gateway leaves only its failure", async () => {
  const w = world();
  const other = world(undefined, {}, { SOBA_GATE_HOME: w.state });
  await w.approved();
  const host = await underHost(w);
  await host.run("server.mark = 1");
  const [ready, elsewhere] = await Promise.all([statusOf(w), statusOf(other)]);
  expect(ready).toMatchObject({
    state: "ready",
    lifecycle: "legacy",
    running: [{ host: "editor 2", pid: host.child.pid }],
  });
  expect(elsewhere).toMatchObject({ state: "idle", running: [] });

  for (let crashes = 0; crashes < 3; crashes++) await host.run('console.error("out of cheese"); process.exit(7)');
  expect(await statusOf(w)).toMatchObject({ state: "crashed", restarts: 2, error: { code: "crashed" } });
  expect((await w.cli("restart s")).stdout).toBe("Restarted s under editor 2.\n");
  expect(await statusOf(w)).toMatchObject({ state: "ready", restarts: 0 });
  expect(await host.run("return server.mark ?? 0")).toBe("0");

  host.child.kill("SIGKILL");
  await once(host.child, "exit");
  const [text, restart] = await Promise.all([w.cli("status"), w.cli("restart s --json")]);
  expect(text.stdout).toMatch(/^s: idle.*Failed .* under editor 2\n.*code 7.*out of cheese/ms);
  expect([text.stdout.includes("Host"), restart.code, restart.json]).toEqual([false, 0, { restarted: [], failed: [] }]);
});

test("restart reaches each gateway, reports a failed start, and stops nothing that could not start again", async () => {
  const w = world();
  const gateways = [await w.approved(), await w.open()];
  await Promise.all(gateways.map((gateway) => gateway.run("server.mark = 1")));
  w.configure({ s: scriptable({ trustMode: "dangerous" }) });
  expect([(await w.cli("restart s")).code, await gateways[0].run("return server.mark")]).toEqual([3, "1"]);

  w.configure({ s: scriptable() });
  w.write({ "prelude.js": "process.exit(9)" });
  const { code, json } = await w.cli("restart s --json");
  expect([code, json.failed.map(({ error }) => error.code)]).toEqual([5, ["crashed", "crashed"]]);
  await Promise.all(gateways.map((gateway) => gateway.close()));
  expect(await statusOf(w)).toMatchObject({ state: "idle", running: [], lastFailure: { error: { code: "crashed" } } });
});

test("a library's own status is about its own servers, and a refusal is no failure", async () => {
  const w = world();
  const gateway = await w.open();
  await failure(gateway.start("s"));
  await (await w.approved()).start("s");
  await vi.waitFor(async () => expect((await statusOf(w)).running).toHaveLength(1), 10_000);
  expect([gateway.status().servers[0].state, (await statusOf(w)).lastFailure]).toEqual(["idle", undefined]);
});
