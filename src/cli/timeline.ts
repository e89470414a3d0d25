/** Audit records as lines for a person. */
import { ARGUMENTS, type AuditRecord, ERROR, HOST, METHOD, PORT, TOOL } from "../audit/events.js";
import { counted } from "../redact/layout.js";
import { printableLine } from "../redact/printable.js";

const MOST_HOSTS = 50;

const WORDING: Readonly<Record<string, (record: AuditRecord) => string>> = {
  approve: ({ trustMode, unsandboxed, by }) =>
    `approved as ${trustMode}${unsandboxed ? ", UNSANDBOXED" : ""} (by ${by})`,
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
    const now = printableLine(`${record.time.slice(0, 10)} (UTC)${showProjects ? ` ${record.project}` : ""}`);
    const above = now === heading ? "" : `${now}\n`;
    heading = now;
    const what = Object.hasOwn(WORDING, record.type) ? WORDING[record.type]?.(record) : record.type;
    return `${above}${printableLine(`${record.time.slice(11, 19)}  ${record.server}  ${what}`)}\n`;
  };
}

export interface Summary {
  /** When several projects are read. */
  readonly project?: string;
  readonly server: string;
  calls: number;
  denials: number;
  errors: number;
  readonly hosts: string[];
}

export function summarise(records: Iterable<AuditRecord>, showProjects: boolean): Summary[] {
  const servers = new Map<string, Summary>();
  for (const record of records) {
    const server = String(record.server);
    const project = showProjects ? record.project : undefined;
    const key = `${project}\0${server}`;
    const summary = servers.get(key) ?? { project, server, calls: 0, denials: 0, errors: 0, hosts: [] };
    servers.set(key, summary);
    if (record.type === "call") summary.calls++;
    if (record.decision === "deny") summary.denials += Number(record.count ?? 1);
    if (record[ERROR]) summary.errors++;
    const host =
      record.type === "connection" && `${destinationOf(record)}${record.decision === "deny" ? " (denied)" : ""}`;
    if (host && summary.hosts.length < MOST_HOSTS && !summary.hosts.includes(host)) summary.hosts.push(host);
  }
  return [...servers.values()];
}

export function summaryTable(summaries: readonly Summary[]): string {
  const width = Math.max(6, ...summaries.map(({ server }) => server.length));
  const row = (server: string, counts: unknown[], hosts: readonly string[]): string => {
    const start = `${server.padEnd(width)}${counts.map((count) => String(count).padStart(9)).join("")}  `;
    return (start + hosts.map(printableLine).join(`\n${" ".repeat(start.length)}`)).trimEnd();
  };
  const rows = [...new Set(summaries.map(({ project }) => project))].flatMap((project) => [
    ...(project === undefined ? [] : ["", printableLine(project)]),
    ...summaries
      .filter((summary) => summary.project === project)
      .map(({ server, calls, denials, errors, hosts }) => row(printableLine(server), [calls, denials, errors], hosts)),
  ]);
  return [row("SERVER", ["CALLS", "DENIALS", "ERRORS"], ["HOSTS"]), ...rows].join("\n");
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

function destinationOf(record: AuditRecord): string {
  return `${record[HOST]}${record[PORT] === undefined ? "" : `:${record[PORT]}`}`;
}
