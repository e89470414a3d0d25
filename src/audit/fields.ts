/** An event as the fields of a record: foreign text is redacted first and shortened after. */
import { ExactNumber, stringifyExact } from "../base/json.js";
import { cutToBytes } from "../redact/cut.js";
import type { AuditEvent } from "./events.js";

export interface RecordRedactor {
  diagnostic(text: string): string;
  record<T>(value: T): T;
}

const TEXT_BYTES = 1024;
const ARGUMENT_BYTES = 16 * 1024;
interface Room {
  /** The bytes kept of an argument's text, and of each text that is nested in an argument. */
  readonly own: number;
  readonly nested: number;
  /** The items kept of each nested list or object. */
  readonly items: number;
}

/** Tried in order, until the arguments fit. */
const ROOMS: readonly Room[] = [
  { own: 512, nested: 512, items: 128 },
  { own: 128, nested: 128, items: 32 },
  { own: 128, nested: 32, items: 8 },
  { own: 128, nested: 0, items: 0 },
  { own: 32, nested: 0, items: 0 },
  { own: 0, nested: 0, items: 0 },
];
const MOST_TOOL_NAMES = 100;

/** The gateway makes these values up itself. Every other field is redacted, also one that is added later. */
const OUR_OWN: ReadonlySet<string> = new Set(["type", "callId", "digest", "decision", "by", "outcome"]);

export function fieldsOf(event: AuditEvent, masks: RecordRedactor, digest: (text: string) => string): object {
  const masked: Record<string, unknown> = { ...event };
  for (const key in masked) {
    const value = masked[key];
    if ((typeof value === "string" || typeof value === "object") && !OUR_OWN.has(key))
      masked[key] = masks.record(value);
  }
  const named = namedFields(masked as AuditEvent, masks);
  return "arguments" in event
    ? Object.assign(named, { argumentsDigest: digest(stringifyExact(event.arguments)) })
    : named;
}

/** A dotted name is OpenTelemetry's. What a server worded is a diagnostic, and loses likely credentials too. */
function namedFields(event: AuditEvent, masks: RecordRedactor): object {
  const safe = (text: string): string => cutToBytes(masks.diagnostic(text), TEXT_BYTES);
  const name = (text: string): string => cutToBytes(text, TEXT_BYTES);
  switch (event.type) {
    case "call":
    case "operation": {
      const { kept, isWhole } = keptOf(event.arguments);
      const subject = event.subject && name(event.subject);
      return {
        "mcp.method.name": event.method,
        "gen_ai.tool.name": event.type === "call" ? subject : undefined,
        subject: event.type === "call" ? undefined : subject,
        "gen_ai.tool.call.id": event.callId,
        decision: event.decision,
        rule: event.rule,
        by: event.by,
        host: event.host && name(event.host),
        meta: event.meta && cutToBytes(stringifyExact(event.meta), TEXT_BYTES),
        task: event.task && true,
        "gen_ai.tool.call.arguments": kept,
        argumentsTruncated: !isWhole || undefined,
      };
    }
    case "outcome":
      return {
        "gen_ai.tool.name": event.tool && name(event.tool),
        "mcp.method.name": event.method,
        "gen_ai.tool.call.id": event.callId,
        outcome: event.outcome,
        "error.type": event.outcome === "ok" ? undefined : event.outcome,
        durationMs: Math.round(event.durationMs * 100) / 100,
        resultBytes: event.resultBytes,
        truncated: event.truncated || undefined,
      };
    case "connection": {
      const { host, port, decision, rule, by, count } = event;
      return { "server.address": safe(host), "server.port": port, decision, rule, by, count };
    }
    case "traffic": {
      const { host, port, install, ...rest } = event;
      return { "server.address": safe(host), "server.port": port, ...rest, install: install || undefined };
    }
    case "file": {
      const { path, callId, ...rest } = event;
      return { path: safe(path), ...rest, by: "policy", "gen_ai.tool.call.id": callId };
    }
    case "undo": {
      const { callId, ...rest } = event;
      return { "gen_ai.tool.call.id": callId, ...rest };
    }
    case "request": {
      const { host, port, method, path, decision, rule, by } = event;
      return {
        "server.address": safe(host),
        "server.port": port,
        "http.request.method": safe(method),
        "url.path": safe(path),
        decision,
        rule,
        by,
      };
    }
    case "start": {
      const { protocolVersion, ...facts } = event;
      const network = event.transport === "stdio" ? "pipe" : "tcp";
      return { ...facts, "network.transport": network, "mcp.protocol.version": safe(protocolVersion) };
    }
    case "start_failed":
    case "crash":
      return { "error.type": event.error.code, message: safe(event.error.message) };
    case "pins":
      return {
        action: event.action,
        count: event.tools.length,
        tools: event.tools.slice(0, MOST_TOOL_NAMES).map(name),
      };
    case "label":
      return { "gen_ai.tool.name": name(event.tool), effect: event.effect, by: event.by };
    case "install":
      return { package: safe(event.package), version: safe(event.version) };
    case "protected_path":
      return { path: safe(event.path), change: event.change };
    default:
      return event;
  }
}

/** Each value is shortened by itself, so that a long `content` cannot push `path` out of the record. */
function keptOf(shown: object): { kept: string; isWhole: boolean } {
  const whole = stringifyExact(shown);
  let kept = whole;
  for (const room of Buffer.byteLength(whole) > TEXT_BYTES ? ROOMS : []) {
    kept = stringifyExact(shortened(shown, room));
    if (Buffer.byteLength(kept) <= ARGUMENT_BYTES) break;
  }
  if (kept.length * 3 > ARGUMENT_BYTES) kept = cutToBytes(kept, ARGUMENT_BYTES);
  return { kept, isWhole: kept === whole };
}

function shortened(value: unknown, room: Room, depth = 0): unknown {
  const { own, nested, items } = room;
  const head = (text: string, bytes: number): string =>
    Buffer.byteLength(text) > bytes ? `${cutToBytes(text, bytes)}…` : text;
  if (typeof value === "string") return head(value, depth > 1 ? nested : own);
  if (typeof value !== "object" || value === null || value instanceof ExactNumber) return value;
  const entries = Object.entries(value);
  const kept = entries
    .slice(0, depth === 0 ? undefined : items)
    .map(([key, inner]) => [head(key, 128), shortened(inner, room, depth + 1)]);
  if (kept.length < entries.length) kept.push(["…", `${entries.length - kept.length} more`]);
  return Array.isArray(value) ? kept.map(([, inner]) => inner) : Object.fromEntries(kept);
}
