/** What is recorded, and under which names. `docs/audit.md` is the format's reference: add to it, never rename. */
import type { Failure } from "../errors.js";

export type AuditEvent =
  | { readonly type: "approve"; digest: string; trustMode: string; unsandboxed: boolean; by: string }
  | { readonly type: "revoke" | "stop" }
  | { readonly type: "start"; transport: string; trustMode: string; sandboxed: boolean; protocolVersion: string }
  | { readonly type: "start_failed" | "crash"; error: Failure }
  | { readonly type: "install"; package: string; version: string }
  | { readonly type: "pins"; action: "pinned" | "withheld" | "accepted"; tools: readonly string[] }
  | { readonly type: "auth"; action: "login" | "logout" | "refresh" }
  | { readonly type: "protected_path"; path: string }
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
  | CallEvent
  | OutcomeEvent;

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

export interface CallEvent {
  readonly type: "call";
  readonly callId: string;
  readonly tool: string;
  readonly arguments: Readonly<Record<string, unknown>>;
  /** The program that made the call. */
  readonly host: string;
  readonly decision: "allow" | "deny";
  readonly rule: string;
  readonly by: string;
}

interface OutcomeEvent {
  readonly type: "outcome";
  readonly callId: string;
  readonly tool: string;
  /** `ok`, `tool_error` or an error code. */
  readonly outcome: string;
  readonly durationMs: number;
  readonly resultBytes?: number;
  readonly truncated?: boolean;
}

export const FORMAT_VERSION = 1;

/** OpenTelemetry's attribute names. */
export const TOOL = "gen_ai.tool.name";
export const CALL_ID = "gen_ai.tool.call.id";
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
