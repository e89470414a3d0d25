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
  | { readonly type: "label"; tool: string; effect: string; by: string }
  | { readonly type: "auth"; action: "login" | "logout" | "refresh" }
  | { readonly type: "protected_path"; path: string; change: "edited" }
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
  | {
      readonly type: "file";
      path: string;
      action: "read" | "create" | "change" | "delete";
      decision: "allow" | "deny";
      rule: string;
      /** How many paths at or below `path`, or tries, this record stands for. */
      count: number;
      /** Absent between calls. */
      callId: string | undefined;
    }
  | {
      readonly type: "traffic";
      host: string;
      port: number;
      reached: boolean;
      bytesSent: number;
      bytesReceived: number;
      install: boolean;
    }
  | UserEvent
  | ConnectionEvent
  | DecisionEvent
  | OutcomeEvent;

export type UserEvent =
  | { readonly type: "protect" | "unprotect"; host: string; path: string }
  | { readonly type: "secret"; action: "set" | "unset"; name: string }
  | { readonly type: "undo"; callId: string; restored: number; left: number };

export interface ApproveEvent {
  readonly type: "approve";
  readonly digest: string;
  readonly trustMode: string;
  readonly unsandboxed: boolean;
  readonly by: string;
  readonly grants: readonly string[];
  /** What the project's config set, if it did. */
  readonly flows?: string;
  /** For `allow`: how `grants` differs from before. */
  readonly added?: readonly string[];
  readonly removed?: readonly string[];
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
  return ["connection", "traffic", "request", "file", "protected_path"].includes(event.type);
}

export const FORMAT_VERSION = 1;

/** The fields that the log's readers look at. */
export const METHOD = "mcp.method.name";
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
