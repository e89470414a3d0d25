/** An event as the fields of a record: foreign text is redacted first and capped after. */
import { cutToBytes } from "../redact/cut.js";
import type { Redactor } from "../redact/redactor.js";
import { ARGUMENTS, type AuditEvent, CALL_ID, ERROR, HOST, PORT, TOOL } from "./events.js";

const CAP_BYTES = 1024;
const MOST_TOOL_NAMES = 100;

export function fieldsOf(event: AuditEvent, redactor: Redactor, digest: (text: string) => string): object {
  const safe = (text: string): string => capped(redactor.text(text));
  switch (event.type) {
    case "call": {
      const shown = JSON.stringify(redactor.value(event.arguments));
      const kept = capped(shown);
      return {
        "mcp.method.name": "tools/call",
        [TOOL]: safe(event.tool),
        [CALL_ID]: event.callId,
        decision: event.decision,
        rule: event.rule,
        by: event.by,
        [ARGUMENTS]: kept,
        argumentsTruncated: kept === shown ? undefined : true,
        argumentsDigest: digest(JSON.stringify(event.arguments)),
      };
    }
    case "outcome":
      return {
        [TOOL]: safe(event.tool),
        [CALL_ID]: event.callId,
        outcome: event.outcome,
        [ERROR]: event.outcome === "ok" ? undefined : event.outcome,
        durationMs: Math.round(event.durationMs * 100) / 100,
        resultBytes: event.resultBytes,
        truncated: event.truncated || undefined,
      };
    case "connection": {
      const { host, port, decision, rule, by, count } = event;
      return { [HOST]: safe(host), [PORT]: port, decision, rule, by, count };
    }
    case "start": {
      const { transport, trustMode, sandboxed, protocolVersion } = event;
      const network = transport === "stdio" ? "pipe" : "tcp";
      return {
        transport,
        "network.transport": network,
        "mcp.protocol.version": safe(protocolVersion),
        trustMode,
        sandboxed,
      };
    }
    case "start_failed":
    case "crash":
      return { [ERROR]: event.error.code, message: safe(event.error.message) };
    case "pins":
      return {
        action: event.action,
        count: event.tools.length,
        tools: event.tools.slice(0, MOST_TOOL_NAMES).map(safe),
      };
    case "install":
      return { package: safe(event.package), version: safe(event.version) };
    default:
      return event;
  }
}

function capped(text: string): string {
  return text.length * 3 <= CAP_BYTES ? text : cutToBytes(text, CAP_BYTES);
}
