import { onTestFinished } from "vitest";
import { AuditLog } from "../../src/audit/log.js";
import { Permit } from "../../src/client/permit.js";
import { Sanitizer } from "../../src/redact/sanitizer.js";
import { scratch } from "./scratch.js";

export const ALLOW = { verdict: "allow", rule: "trustMode" };

/** The real record of a call to the tool "t", in a log of the test's own. */
export function receiptOf(decision = "allow") {
  const log = new AuditLog({ stateRoot: scratch(), project: "/p", env: {}, onRecord() {} });
  onTestFinished(() => log.close());
  const call = { type: "call", method: "tools/call", subject: "t", arguments: { a: 1 }, callId: "1" };
  return log.append("s", { ...call, decision, rule: "trustMode", by: "policy" }, new Sanitizer());
}

export const permitFor = (connection) => Permit.issue(ALLOW, undefined, receiptOf(), connection);
