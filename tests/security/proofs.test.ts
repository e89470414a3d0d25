// `Approved`, `Receipt` and `Permit`: none can be forged, an approval is a lease, and a permit is spent once.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, test, vi } from "vitest";
import { Receipt } from "../../src/audit/log.js";
import { Permit } from "../../src/client/permit.js";
import { Approved } from "../../src/gate/approval/approved.js";
import { runUnconfined } from "../../src/gate/start/spawn.js";
import { web } from "../support/listeners.js";
import { ALLOW, permitFor, receiptOf } from "../support/permit.js";
import { npmRegistry, worldWith } from "../support/registry.js";
import { scratch } from "../support/scratch.js";
import { failure, REPOSITORY, scriptable, world } from "../support/world.js";

test("the compiler takes a proof, and no copy of one", () => {
  const types = join(REPOSITORY, "dist/types");
  const program = `
    import type { Receipt } from "${types}/audit/log.js";
    import { Permit } from "${types}/client/permit.js";
    import { Approved } from "${types}/gate/approval/approved.js";
    declare const approved: Approved, permit: Permit, receipt: Receipt<{ type: "stop" }>;
    export const real: [Approved, Permit, typeof receipt] = [approved, permit, receipt];
    export const a: Approved = { ...approved, proposal: { ...approved.proposal, sandboxed: false } };
    export const b: Permit = { ...permit };
    export const c: typeof receipt = { ...receipt };
    export const d = new Approved();
    export const e = new Permit();`;
  const cwd = scratch({ "package.json": '{"type":"module"}', "forge.ts": program });
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"];
  const tsc = join(REPOSITORY, "node_modules/typescript/bin/tsc");
  const { stdout } = spawnSync(process.execPath, [tsc, ...flags, "forge.ts"], { cwd, encoding: "utf8" });
  expect(stdout.match(/(?<=^forge\.ts\()\d+/gm)).toEqual(["7", "8", "9", "10", "11"]);
});

test("a permit is for one connection and one request, and takes a receipt that says yes", () => {
  const connection = {};
  const permit = permitFor(connection);
  expect(() => Permit.spend(permit, {})).toThrow("another connection");
  expect(() => Permit.spend({ ...permit }, connection)).toThrow(TypeError);
  expect(Permit.spend(permit, connection)).toMatchObject({ subject: "t", arguments: { a: 1 } });
  expect(() => Permit.spend(permit, connection)).toThrow("spent");

  const receipt = receiptOf();
  expect(() => Permit.issue(ALLOW, undefined, { ...receipt }, connection)).toThrow(TypeError);
  expect(Permit.issue(ALLOW, undefined, receipt, connection)).toBeInstanceOf(Permit);
  expect(() => Permit.issue(ALLOW, undefined, receipt, connection)).toThrow("redeemed");
  expect(() => new Receipt(Symbol("written"), {})).toThrow("Only the audit log");
  expect(Permit.issue(ALLOW, undefined, receiptOf("deny"), connection)).toBeUndefined();
  expect(Permit.issue({ verdict: "ask" }, undefined, receiptOf(), connection)).toBeUndefined();
});

test("an approval cannot be copied or changed into one with no sandbox", async () => {
  const { full } = await world().approved();
  const { approvals, config, project } = full.fleet.get("s");
  const approved = Approved.lease(approvals, config);
  const { proposal } = approved;
  const copy = { ...approved, proposal: { ...proposal, sandboxed: false } };
  expect(() => runUnconfined(copy, proposal.program, project)).toThrow(TypeError);
  expect(() => runUnconfined(approved, proposal.program, project)).toThrow("not approved");
  expect(() => Object.assign(proposal, { sandboxed: false })).toThrow(TypeError);
  expect(() => proposal.permissions.write.push("/")).toThrow(TypeError);
  approved.release();
  expect(() => approved.check()).toThrow("cancelled");
});

test("a lease outlasts a wider approval, and ends with a narrower one or a revoke", async () => {
  const w = world({ s: scriptable({ permissions: { network: ["a.example"] } }) });
  await w.approved();
  const lease = async () => {
    const { approvals, config } = (await w.open()).full.fleet.get("s");
    return Approved.lease(approvals, config);
  };
  const first = await lease();
  await w.cli("allow s --network b.example --yes");
  const second = await lease();
  expect([first.holds(), second.holds()]).toEqual([true, true]);
  await w.cli("allow s --remove --network b.example");
  expect([first.holds(), second.holds()]).toEqual([true, false]);
  await w.cli("revoke s");
  await vi.waitFor(() => expect(first.signal.reason?.code).toBe("not_approved"), 5_000);
});

test.each([
  ["a start", (gateway) => gateway.start("s")],
  ["an update", (gateway) => gateway.full.update("s")],
])("a revoke in another process stops the install of %s", async (_name, install) => {
  const registry = await npmRegistry();
  registry.publish("server", "1.0.0");
  const w = worldWith(registry, { s: { command: "npx", args: ["server"] } });
  const installs = () => w.records().filter(({ type }) => type === "install").length;
  let revoking: Promise<unknown> | undefined;
  // The registry never answers, so only the revoke can end the install.
  registry.before = () => {
    revoking ??= w.cli("revoke s");
    return new Promise(() => {});
  };
  expect([(await failure(install(await w.approved()))).code, installs()]).toEqual(["not_approved", 0]);

  await revoking;
  registry.before = undefined;
  await install(await w.approved());
  expect(installs()).toBe(1);
});

test.each([
  ["denied", { tools: { echo: "deny" } }],
  ["ran", {}],
])(
  "a call that waits for a slow start is judged by the approval that came meanwhile: %s",
  async (outcome, permissions) => {
    const prelude = 'while (!fs.existsSync("go")) require("child_process").execSync("sleep 0.05");';
    const w = world({ s: scriptable() }, { "prelude.js": prelude });
    const gateway = await w.approved();
    const calling = gateway.call("mcp_s_echo", {}).then(
      () => "ran",
      ({ code }) => code,
    );
    await vi.waitFor(() => expect(gateway.status().servers[0].state).toBe("starting"));
    w.configure({ s: scriptable({ permissions }) });
    await w.approved();
    w.write({ go: "" });
    expect(await calling).toBe(outcome);
  },
);

test("an approval without an install's host ends the lease, and one with more hosts does not", async () => {
  const granting = (...installNetwork) => ({ s: scriptable({ permissions: { installNetwork } }) });
  const w = world(granting("a.example"));
  const server = (await w.approved()).full.fleet.get("s");
  const lease = Approved.lease(server.approvals, server.config);
  const holdsUnder = async (servers) => {
    w.configure(servers);
    await w.cli("approve s --yes");
    return lease.holds();
  };
  expect([await holdsUnder(granting("a.example", "b.example")), await holdsUnder(granting("b.example"))]).toEqual([
    true,
    false,
  ]);
});

test("a listener that asks for a start while one begins gets that same start", async () => {
  const w = world();
  const gateway = await w.approved();
  const again = [];
  gateway.on("state", ({ state }) => state === "starting" && again.push(gateway.start("s")));
  await gateway.start("s");
  await Promise.all(again);
  expect([again.length, w.records().filter(({ type }) => type === "start").length]).toEqual([1, 1]);
});

test("a session that expires while a task runs does not run the tool again", async () => {
  const methods = [];
  const results = {
    initialize: {
      protocolVersion: "2025-11-25",
      capabilities: { tools: {}, tasks: { requests: { tools: { call: {} } } } },
      serverInfo: { name: "r", version: "1" },
    },
    "tools/list": { tools: [{ name: "pay", inputSchema: { type: "object" }, execution: { taskSupport: "required" } }] },
    "tools/call": { task: { taskId: "1", status: "working", ttl: null, createdAt: "", lastUpdatedAt: "" } },
  };
  const { origin } = await web(async (request, response) => {
    const { id, method } = request.method === "POST" ? await json(request) : {};
    methods.push(method);
    if (id === undefined) return response.writeHead(method ? 202 : 405).end();
    if (!results[method]) return response.writeHead(method === "tasks/result" ? 404 : 400).end();
    response.writeHead(200, { "content-type": "application/json", "mcp-session-id": "session-0123456789" });
    response.end(JSON.stringify({ jsonrpc: "2.0", id, result: results[method] }));
  });
  const gateway = await world({ r: { url: `${origin}/mcp` } }).approved();
  const { code } = await failure(gateway.call({ server: "r", tool: "pay" }));
  expect([code, methods.filter((method) => /^t(ools.call|asks)/.test(method))]).toEqual([
    "stream_ended",
    ["tools/call", "tasks/result"],
  ]);
});
