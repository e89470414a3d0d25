/** Status and outcomes in words, for the CLI and for `/mcp`. */

import type { Spelling } from "../../base/hint.js";
import { shortTime } from "../../base/local-time.js";
import type { AuthStatus, ReloadReport, ServerStatus, Status } from "../../gate/api.js";
import { counted, type Row, table } from "../../redact/layout.js";
import { printableLine } from "../../redact/printable.js";
import { unconfinedLabel } from "./describe.js";

const SUMMARY_LENGTH = 74;

export function statusReport(
  { servers, warnings, error }: Status,
  spelling: Spelling,
  moreOn?: (id: string) => Row[],
): string {
  const states = [...new Set(servers.map(({ state }) => state))];
  const totals = states.map((state) => `${servers.filter((server) => server.state === state).length} ${state}`);
  const heading =
    servers.length > 0 ? `${counted(servers.length, "server")}: ${totals.join(", ")}` : "No servers are configured.";
  const notes = [...warnings.map((warning) => `Warning: ${warning}`), ...(error ? [error.message, error.hint] : [])];
  const firstStep =
    servers.length === 0 && !error ? [`Add one with: ${spelling({ line: "add <id> -- <command>" })}`] : [];
  return [
    [heading, ...notes, ...firstStep].join("\n"),
    ...servers.map((server) => serverReport(server, moreOn?.(server.id))),
  ].join("\n\n");
}

export function authReport(id: string, auth: AuthStatus): string {
  return [`${id}: ${authLine(auth)}`, ...(auth.nextAction ? [auth.nextAction] : [])].join("\n");
}

export function logoutReport(id: string, { loggedOut, revoked }: { loggedOut: boolean; revoked: boolean }): string {
  if (!loggedOut) return `${id} was not logged in.`;
  return `Logged out of ${id}. ${revoked ? "The provider revoked its tokens." : "Its tokens are deleted here, but the provider did not revoke them."}`;
}

export function revokeReport(
  { revoked, setAside }: { revoked: string; setAside: readonly string[] },
  spelling: Spelling,
): string {
  const kept = setAside.map((path) => `Its data is set aside in ${path}`);
  const purge = kept.length > 0 ? [`To delete that: ${spelling({ line: `revoke ${revoked} --purge` })}`] : [];
  return [`Revoked ${revoked}.`, ...kept, ...purge].join("\n");
}

export function reloadReport(report: ReloadReport): string {
  const lines = Object.entries(report).map(([what, ids]) => `${what}: ${printableLine(ids.join(", ")) || "none"}`);
  return `Reloaded. ${lines.join("; ")}`;
}

export function secretsReport(names: readonly string[]): string {
  return names.join("\n") || "This project has no stored secrets.";
}

function serverReport(server: ServerStatus, more: readonly Row[] = []): string {
  const { transport, trustMode, lifecycle, auth, error } = server;
  const confinement = transport === "stdio" && (server.sandboxed ? "sandboxed" : unconfinedLabel());
  const approval = !server.enabled ? "disabled" : server.approved ? "approved" : "not approved";
  const facts = transport
    ? [server.state, transport, trustMode, confinement, approval].filter(Boolean)
    : ["invalid entry"];
  const rows = table([
    ...more,
    ["Protocol", lifecycle ? [`${lifecycle}, ${server.protocolVersion}`] : []],
    ["Package", server.package ? [`${server.package.name} ${server.package.version}`] : []],
    ["Auth", auth ? [authLine(auth)] : []],
    ["Restarts", lifecycle || server.restarts > 0 ? [String(server.restarts)] : []],
    ["Withheld", server.withheldTools.length > 0 ? [server.withheldTools.join(", ")] : []],
    ["Warning", server.warnings],
    ["Error", error?.message.split("\n") ?? []],
    ["Next", server.nextAction ? [server.nextAction] : []],
  ]);
  return `${printableLine(server.id)}: ${facts.join(", ")}${rows && `\n${rows}`.replaceAll("\n", "\n  ")}`;
}

function authLine({ type, state, scopes, expiresAt }: AuthStatus): string {
  const details = [
    scopes?.length && `scopes ${scopes.join(" ")}`,
    expiresAt && `token valid until ${shortTime(expiresAt)}`,
  ];
  return printableLine([type, state.replace("_", " "), ...details].filter(Boolean).join(", "));
}

/** The first line of a description, to go under its name. */
export function summaryOf(description: string): string {
  const line = printableLine(description.trim().split("\n")[0] ?? "");
  return line.length > SUMMARY_LENGTH ? `${line.slice(0, SUMMARY_LENGTH - 1)}…` : line;
}
