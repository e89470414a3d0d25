/** What each server did, in sum. An install's hosts and bytes are kept apart, since the server had no part in them. */
import { type AuditRecord, ERROR } from "../audit/events.js";
import { printableLine } from "../redact/printable.js";
import { destinationOf } from "./timeline.js";

interface Traffic {
  readonly hosts: string[];
  bytesSent: number;
  bytesReceived: number;
}

export interface Summary extends Traffic {
  /** When several projects are read. */
  readonly project?: string;
  readonly server: string;
  calls: number;
  denials: number;
  errors: number;
  readonly files: Record<"created" | "changed" | "deleted" | "refused", number>;
  readonly install: Traffic;
}

const MOST_HOSTS = 50;
const DONE: Readonly<Record<string, keyof Summary["files"]>> = {
  create: "created",
  change: "changed",
  delete: "deleted",
};
const UNITS = ["B", "kB", "MB", "GB", "TB"];

export function summarise(records: Iterable<AuditRecord>, showProjects: boolean): Summary[] {
  const servers = new Map<string, Summary>();
  for (const record of records) {
    const { server } = record;
    if (!server) continue;
    const project = showProjects ? record.project : undefined;
    const key = `${project}\0${server}`;
    const summary = servers.get(key) ?? blank(project, server);
    servers.set(key, summary);
    add(record, summary);
  }
  return [...servers.values()];
}

export function summaryTable(summaries: readonly Summary[]): string {
  const width = Math.max(6, ...summaries.map(({ server }) => server.length));
  const row = (server: string, counts: unknown[], hosts: readonly string[]): string => {
    const start = `${server.padEnd(width)}${counts.map((count) => String(count).padStart(9)).join("")}  `;
    return (start + hosts.map(printableLine).join(`\n${" ".repeat(start.length)}`)).trimEnd();
  };
  const rowsOf = ({
    server,
    calls,
    denials,
    errors,
    files,
    hosts,
    bytesSent,
    bytesReceived,
    install,
  }: Summary): string[] => [
    row(
      printableLine(server),
      [calls, denials, errors, files.created + files.changed + files.deleted, size(bytesSent), size(bytesReceived)],
      hosts,
    ),
    ...(install.hosts.length > 0
      ? [row("", ["install", "", "", "", size(install.bytesSent), size(install.bytesReceived)], install.hosts)]
      : []),
  ];
  const rows = [...new Set(summaries.map(({ project }) => project))].flatMap((project) => [
    ...(project === undefined ? [] : ["", printableLine(project)]),
    ...summaries.filter((summary) => summary.project === project).flatMap(rowsOf),
  ]);
  return [row("SERVER", ["CALLS", "DENIALS", "ERRORS", "FILES", "SENT", "RECEIVED"], ["HOSTS"]), ...rows].join("\n");
}

function blank(project: string | undefined, server: string): Summary {
  const traffic = (): Traffic => ({ hosts: [], bytesSent: 0, bytesReceived: 0 });
  const files = { created: 0, changed: 0, deleted: 0, refused: 0 };
  return { project, server, calls: 0, denials: 0, errors: 0, files, ...traffic(), install: traffic() };
}

function add(record: AuditRecord, summary: Summary): void {
  const isDenied = record.decision === "deny";
  const count = Number(record.count ?? 1);
  const traffic = record.install || record.rule === "install" ? summary.install : summary;
  if (record.type === "call") summary.calls++;
  if (isDenied) summary.denials += count;
  if (record[ERROR]) summary.errors++;
  if (record.type === "file") summary.files[isDenied ? "refused" : (DONE[String(record.action)] ?? "changed")] += count;
  if (record.type === "traffic") {
    traffic.bytesSent += Number(record.bytesSent);
    traffic.bytesReceived += Number(record.bytesReceived);
  }
  const host = record.type === "connection" && `${destinationOf(record)}${isDenied ? " (denied)" : ""}`;
  if (host && traffic.hosts.length < MOST_HOSTS && !traffic.hosts.includes(host)) traffic.hosts.push(host);
}

function size(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), UNITS.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${UNITS[power]}`;
}
