/** What is recorded, and under which names. `docs/audit.md` is the format's reference: add to it, never rename. */
import type { Failure } from "../base/errors.js";

export type AuditEvent =
  | ApproveEvent
  | { readonly type: "revoke" | "stop" }
  | {
      readonly type: "start";
      transport: string;
      trustMode: string;
      sandboxed: boolean;
      backend?: string;
      protocolVersion: string;
    }
  | { readonly type: "start_failed" | "crash"; error: Failure }
  | { readonly type: "install"; package: string; version: string }
  | { readonly type: "pins"; action: "pinned" | "withheld" | "accepted"; tools: readonly string[] }
  | { readonly type: "auth"; action: "login" | "logout" | "refresh" }
  | { readonly type: "protected_path"; path: string; change?: "created" | "replaced" | "edited" }
  | { readonly type: "ceiling"; decision: "deny"; rule: string; by: "policy" }
  | {
      readonly type: "request";
      host: string;
      port: number;
      method: string;
      path: string;
      decision: "allow" | "deny";
      rule: string;
      by: "policy";
    }
  | ConnectionEvent
  | DecisionEvent
  | OutcomeEvent;

export interface ApproveEvent {
  readonly type: "approve";
  readonly digest: string;
  readonly trustMode: string;
  readonly unsandboxed: boolean;
  readonly by: string;
}

export interface ConnectionEvent {
  readonly type: "connection";
  readonly host: string;
  /** Absent when only the lookup of the name was seen. */
  readonly port?: number;
  readonly decision: "allow" | "deny";
  readonly rule: string;
  readonly by: string;
  /** How many like connections this record stands for. */
  readonly count: number;
}

export interface DecisionEvent {
  /** `call` for `tools/call`, and `operation` for any other method. */
  readonly type: "call" | "operation";
  readonly method: string;
  readonly subject?: string;
  readonly callId: string;
  readonly arguments: Readonly<Record<string, unknown>>;
  readonly meta?: Readonly<Record<string, unknown>>;
  readonly task?: Readonly<Record<string, unknown>>;
  /** The program that made the request. A server's own has none. */
  readonly host?: string;
  readonly decision: "allow" | "deny";
  readonly rule: string;
  readonly by: string;
}

interface OutcomeEvent {
  readonly type: "outcome";
  readonly callId: string;
  /** A call has `tool`, and any other request has `method`. */
  readonly tool?: string;
  readonly method?: string;
  /** `ok`, `tool_error` or an error code. */
  readonly outcome: string;
  readonly durationMs: number;
  readonly resultBytes?: number;
  readonly truncated?: boolean;
}

/** Whether a server can cause any number of these with nobody calling it. */
export function isServerInitiated(event: AuditEvent): boolean {
  if (event.type === "pins") return event.action !== "accepted";
  if (event.type === "auth") return event.action === "refresh";
  return event.type === "connection" || event.type === "request" || event.type === "protected_path";
}

export const FORMAT_VERSION = 1;

/** The fields that the log's readers look at. */
export const METHOD = "mcp.method.name";
export const TOOL = "gen_ai.tool.name";
export const ARGUMENTS = "gen_ai.tool.call.arguments";
export const HOST = "server.address";
export const PORT = "server.port";
export const ERROR = "error.type";

export interface AuditRecord {
  readonly v: number;
  readonly seq: number;
  readonly time: string;
  readonly type: string;
  readonly project?: string;
  readonly server?: string;
  readonly [field: string]: unknown;
}
