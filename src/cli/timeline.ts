/** Audit records as lines for a person. */

import { ARGUMENTS, type AuditRecord, ERROR, HOST, METHOD, PORT, TOOL } from "../audit/events.js";
import { localTime } from "../base/local-time.js";
import { counted } from "../redact/layout.js";
import { printableLine } from "../redact/printable.js";
import { paint, wrap } from "./layout.js";

const WORDING: Readonly<Record<string, (record: AuditRecord) => string>> = {
  approve: ({ trustMode, unsandboxed, by, added, removed }) =>
    `approved as ${trustMode}${unsandboxed ? ", UNSANDBOXED" : ""} (by ${by})${listed("granted", added)}${listed("took back", removed)}`,
  file: ({ decision, action, path, rule, count }) =>
    `  ${decision === "deny" ? `DENIED ${action}` : `${action}d`} ${path}${decision === "deny" ? ` (${rule})` : ""}${count === 1 ? "" : ` x${count}`}`,
  traffic: (record) =>
    `  ${destinationOf(record)}: ${record.reached ? `sent ${record.bytesSent} bytes, received ${record.bytesReceived}` : "not reached"}`,
  protect: ({ host, path }) => `protected for ${host}, in ${path}`,
  unprotect: ({ host, path }) => `UNPROTECTED for ${host}, in ${path}`,
  secret: ({ action, name }) => `secret ${action} ${name}`,
  undo: ({ restored, left }) => `undo: ${counted(Number(restored), "path")} restored, ${left} left`,
  ceiling: ({ rule }) => `DENIED: ${rule}`,
  request: (record) =>
    `${verdictOf(record)} ${record["http.request.method"]} ${destinationOf(record)}${record["url.path"]} (${reasonOf(record)})`,
  revoke: () => "revoked",
  start: ({ trustMode, transport, sandboxed }) =>
    `started: ${trustMode}, ${transport !== "stdio" ? "remote" : sandboxed ? "sandboxed" : "UNSANDBOXED"}`,
  stop: () => "stopped",
  start_failed: ({ message }) => `failed to start: ${message}`,
  crash: ({ message }) => `crashed: ${message}`,
  install: (record) => `installed ${record.package} ${record.version}`,
  pins: ({ action, count, tools }) =>
    `${action} ${counted(Number(count), "tool")}${action === "pinned" ? "" : `: ${tools}`}`,
  label: (record) => `labelled ${record[TOOL]}: it ${record.effect}`,
  auth: ({ action }) => `auth ${action}`,
  protected_path: ({ path, change = "created or replaced" }) => `a protected path was ${change}: ${path}`,
  call: (record) => decided(record, record[TOOL]),
  operation: (record) => decided(record, [record[METHOD], record.subject].filter(Boolean).join(" ")),
  outcome: (record) =>
    `  ${record[TOOL] ?? record[METHOD]}: ${record.outcome} in ${record.durationMs} ms${record.resultBytes === undefined ? "" : `, ${record.resultBytes} bytes`}`,
  connection: (record) =>
    `${verdictOf(record)} connection to ${destinationOf(record)} (${reasonOf(record)})${record.count === 1 ? "" : ` x${record.count}`}`,
};

/** Gives a heading whenever the day or the project changes, so that each line stays short. */
export function timelineWriter(showProjects: boolean): (record: AuditRecord) => string {
  let heading = "";
  return (record) => {
    const { day, time } = localTime(record.time);
    const now = printableLine(`${day}${showProjects ? ` ${record.project}` : ""}`);
    const above = now === heading ? "" : `${paint("bold", now, process.stdout)}\n`;
    heading = now;
    const what = Object.hasOwn(WORDING, record.type) ? WORDING[record.type]?.(record) : record.type;
    const line = wrap(printableLine(`${time}  ${record.server || "-"}  ${what}`), process.stdout);
    const tone = record.decision === "deny" ? "red" : record[ERROR] ? "yellow" : undefined;
    return `${above}${tone ? paint(tone, line, process.stdout) : line}\n`;
  };
}

function listed(verb: string, grants: unknown): string {
  return Array.isArray(grants) && grants.length > 0 ? `; ${verb} ${grants.join(", ")}` : "";
}

function decided(record: AuditRecord, what: unknown): string {
  return `${verdictOf(record)} ${what} (${reasonOf(record)}) ${record[ARGUMENTS]}${record.host ? ` from ${record.host}` : ""}`;
}

function verdictOf({ decision }: AuditRecord): string {
  return decision === "deny" ? "DENIED" : "allowed";
}

function reasonOf({ rule, by }: AuditRecord): string {
  return by === "policy" ? String(rule) : by === "nobody" ? "nobody to ask" : `by ${by}`;
}

export function destinationOf(record: AuditRecord): string {
  return `${record[HOST]}${record[PORT] === undefined ? "" : `:${record[PORT]}`}`;
}
