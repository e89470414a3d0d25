import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { filesUnder } from "../../src/testing/canary.js";
import { hasBubblewrap } from "../support/backend.js";
import { kitScenarios } from "../support/kit.js";
import { web } from "../support/listeners.js";
import { answering, CLI, failure, scriptable, world } from "../support/world.js";

kitScenarios("audit");

const WRITABLE = { permissions: { write: ["."] } };

test("each decision is recorded with who made it, and each outcome by size", async () => {
  const w = world({ s: scriptable({ permissions: { tools: { echo: "ask", other: "deny" } } }) });
  const gateway = await w.approved({ prompt: answering("deny", "session") });
  await failure(gateway.call("mcp_s_echo"));
  await gateway.call("mcp_s_echo", { text: "é".repeat(2_000) });
  await gateway.call("mcp_s_echo");
  await failure(gateway.call("mcp_s_other"));
  await gateway.close();
  const records = w.records();
  expect(
    records.map(({ type, decision, by, outcome }) => [type, decision ?? outcome, by].filter(Boolean).join(" ")),
  ).toEqual([
    ...["approve user", "pins", "start", "call deny user", "call allow user", "outcome ok"],
    ...["call allow session", "outcome ok", "call deny policy", "stop"],
  ]);
  expect(records[4]).toMatchObject({
    v: 1,
    "gen_ai.tool.name": "echo",
    argumentsTruncated: true,
    argumentsDigest: expect.stringMatching(/^[0-9a-f]{64}$/),
  });
  expect(Buffer.byteLength(records[4]["gen_ai.tool.call.arguments"])).toBeLessThanOrEqual(1024);
  expect(records[5]).toMatchObject({ resultBytes: 4_011, "gen_ai.tool.call.id": records[4]["gen_ai.tool.call.id"] });
});

test("a gateway that is killed in mid-call has recorded it, and the log shows a crash, not tampering", async () => {
  const w = world({ s: scriptable(WRITABLE) });
  await w.cli("approve --yes");
  const gateway = w.spawn(["call", "s", "run", 'code=fs.writeFileSync("running", ""); await new Promise(() => {})']);
  await vi.waitFor(() => expect(existsSync(join(w.project, "running"))).toBe(true), 20_000);
  gateway.kill("SIGKILL");
  await once(gateway, "exit");
  expect(w.records().at(-1)).toMatchObject({ type: "call", decision: "allow" });
  expect(await w.cli("audit verify")).toMatchObject({ code: 0, stdout: expect.stringContaining("crashed:") });
});

test.for([
  ["full", "ulimit -f 0; trap '' XFSZ; exec"],
  ["read-only", 'exec bwrap --dev-bind / / --ro-bind "$SOBA_GATE_HOME" "$SOBA_GATE_HOME"'],
])("with a %s state directory no server starts, and the approval survives", async ([, prefix], { skip }) => {
  skip(prefix.includes("bwrap") && !hasBubblewrap);
  const w = world({ s: scriptable({ permissions: { network: [] } }) });
  await w.cli("approve --yes");
  const hampered = (...args) =>
    spawnSync("sh", ["-c", `${prefix} "$@"`, "sh", process.execPath, CLI, ...args], { cwd: w.project, env: w.env })
      .status;
  expect([hampered("call", "s", "echo"), hampered("allow", "s", "--read", "a", "--yes")]).toEqual([6, 6]);
  expect(w.records().map(({ type }) => type)).toEqual(["approve"]);
  expect([(await w.cli("call s echo")).code, (await w.cli("audit verify")).code]).toEqual([0, 0]);
});

test("a log that goes away in mid-session stops calls and connections, repeats included", async () => {
  const { port, requests } = await web();
  const w = world({ s: scriptable({ permissions: { write: ["."], network: [`localhost:${port}`] } }) });
  const gateway = await w.approved();
  expect(await gateway.sh(`curl -s localhost:${port}`)).toBe("reached");
  await gateway.run(
    `fs.watch(".", (_, name) => name === "go" && fetch("http://localhost:${port}").catch(() => fs.writeFileSync("refused", "")))`,
  );
  rmSync(join(w.state, "audit"), { recursive: true });
  writeFileSync(join(w.state, "audit"), "");
  w.write({ go: "" });
  await vi.waitFor(() => expect(existsSync(join(w.project, "refused"))).toBe(true), 10_000);
  expect((await failure(gateway.sh("touch sent"))).code).toBe("audit_unavailable");
  expect([existsSync(join(w.project, "sent")), requests.length]).toEqual([false, 1]);
  rmSync(join(w.state, "audit"));
  expect(await gateway.sh(`curl -s localhost:${port}`)).toBe("reached");
});

test.each([
  ["edited", (lines) => lines.with(3, lines[3].replace('"allow"', '"deny"')), "the record was edited"],
  ["removed", (lines) => lines.toSpliced(3, 1), "was removed"],
  ["reordered", (lines) => lines.with(2, lines[3]).with(3, lines[2]), "reordered"],
  ["cut from the end", (lines) => [...lines.slice(0, 3), ""], "records were removed"],
  ["deleted with its file", () => undefined, "the file was removed"],
])("audit verify finds a record that was %s", async (_name, tamper, finding) => {
  const w = world();
  await w.cli("approve --yes");
  await w.cli("call s echo");
  expect((await w.cli("audit verify")).code).toBe(0);
  const file = filesUnder(join(w.state, "audit")).at(-1);
  const lines = tamper(readFileSync(file, "utf8").split("\n"));
  if (lines) writeFileSync(file, lines.join("\n"));
  else rmSync(file);
  expect(await w.cli("audit verify")).toMatchObject({ code: 1, stdout: expect.stringContaining(finding) });
});

test("20 gateways at once lose no approval and no record", async () => {
  const ids = Array.from({ length: 20 }, (_, index) => `s${index}`);
  const w = world(Object.fromEntries(ids.map((id) => [id, scriptable()])));
  await Promise.all(ids.map((id) => w.cli(`approve ${id} s0 --yes`)));
  const calls = await Promise.all(ids.map((id) => w.cli(`call s0 echo from=${id}`)));
  expect(calls.map(({ code }) => code)).toEqual(ids.map(() => 0));
  expect((await w.cli("status --json")).json.servers.filter(({ approved }) => approved)).toHaveLength(20);
  expect(w.records().filter(({ type }) => type === "call")).toHaveLength(20);
  expect((await w.cli("audit verify --json")).json.chains.filter(({ verdict }) => verdict !== "intact")).toEqual([]);
}, 120_000);

test("repeated refusals are counted, not listed", async () => {
  const w = world();
  const gateway = await w.approved();
  await gateway.run('for (let n = 0; n < 30; n++) await fetch("http://blocked.example.com").catch(() => {})');
  await gateway.stop("s");
  expect(w.records({ denied: true }).map(({ count }) => count)).toEqual([1, 29]);
});

test("a server whose start cannot be recorded never runs", async () => {
  const w = world({ s: scriptable(WRITABLE) }, { "prelude.js": 'fs.writeFileSync("started", "")' });
  const attempt = async () => [(await w.cli("tools")).code, existsSync(join(w.project, "started"))];
  await w.cli("approve --yes");
  rmSync(join(w.state, "audit"), { recursive: true });
  writeFileSync(join(w.state, "audit"), "");
  expect(await attempt()).toEqual([6, false]);
  rmSync(join(w.state, "audit"));
  expect(await attempt()).toEqual([0, true]);
});

test("audit verify finds a head that was edited to fit a shortened log", async () => {
  const w = world();
  await w.cli("approve --yes");
  expect((await w.cli("audit verify")).code).toBe(0);
  const [log] = filesUnder(join(w.state, "audit"));
  const head = filesUnder(join(w.state, "audit-heads")).find((file) => file.endsWith(".json"));
  writeFileSync(log, `${readFileSync(log, "utf8").split("\n")[0]}\n`);
  writeFileSync(head, readFileSync(head, "utf8").replace(/"records":\d+/, '"records":1'));
  expect(await w.cli("audit verify")).toMatchObject({ code: 1, stdout: expect.stringContaining("head is altered") });
});
