import { readdirSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ChainKey } from "../../src/audit/chain.js";
import { AuditLog } from "../../src/audit/log.js";
import { prune } from "../../src/audit/retention.js";
import { verifyChains } from "../../src/audit/verify.js";
import { Sanitizer } from "../../src/redact/sanitizer.js";
import { world } from "../support/world.js";

test.each([
  ["nothing", {}, {}, false],
  ["3,650 days, and the host nothing", { SOBA_GATE_AUDIT_DAYS: "3650" }, {}, true],
  ["3,650 days, and the host 1", { SOBA_GATE_AUDIT_DAYS: "3650" }, { SOBA_GATE_AUDIT_DAYS: "1" }, true],
])("the user's shell sets %s", async (_name, shell, host, isKept) => {
  const w = world();
  await w.cli("approve s --yes");
  await w.cli("status", { env: shell });
  const files = () => readdirSync(join(w.state, "audit"));
  const [old] = files();
  const longAgo = new Date(Date.now() - 100 * 86_400_000);
  utimesSync(join(w.state, "audit", old), longAgo, longAgo);
  rmSync(join(w.state, "audit-heads/last-pruned"));
  await w.cli("call s echo", { env: host });
  expect(files().includes(old)).toBe(isKept);
});

test("one server's connections push out neither calls nor another server's connections", () => {
  const w = world();
  const session = (server, event, count) => {
    const log = new AuditLog({ stateRoot: w.state, project: w.project, env: {}, onRecord() {} });
    const sanitizer = new Sanitizer();
    for (let index = 0; index < count; index++) log.append(server, event, sanitizer);
    log.close();
  };
  const allowed = { decision: "allow", rule: "trustMode", by: "policy" };
  const call = { type: "call", method: "tools/call", subject: "t", arguments: {}, callId: "1", ...allowed };
  const connection = { type: "connection", host: "a.example", port: 443, count: 1, ...allowed };
  const counts = () =>
    ["calls", "modest", "flood"].map((id) => w.records().filter(({ server }) => server === id).length);
  const pruneTo = (megabytes) => prune(w.state, new ChainKey(w.state, false), { days: 90, megabytes });

  session("calls", call, 10);
  session("modest", connection, 1_500);
  session("flood", connection, 10_000);
  expect(counts()).toEqual([10, 1_500, 10_000]);
  pruneTo(1);
  const [calls, modest, flood] = counts();
  expect([calls, modest, flood < 1_000]).toEqual([10, 1_500, true]);
  expect(verifyChains(w.state).filter(({ verdict }) => verdict !== "intact")).toEqual([]);

  // As many calls do push the oldest out.
  session("flood", call, 10_000);
  pruneTo(1);
  expect(counts()[0]).toBe(0);
});
