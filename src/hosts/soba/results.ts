/** A call's outcome as SOBA takes it: one text block, and for a failure, what its recovery needs. */

import { type ErrorCode, exitCodeOf, type GateError } from "../../base/errors.js";
import { stringifyExact } from "../../base/json.js";
import { textOf } from "../../client/content.js";
import { structuredWithNotes } from "../../client/media.js";
import type { ToolResult } from "../../client/messages.js";
import { boundResult, cutResult, ORIGINAL_BYTES } from "../../client/output.js";
import { hintForModel } from "../../gate/call/voice.js";
import type { SobaResult } from "./shapes.js";

type Category = NonNullable<SobaResult["error"]>["category"];

const CATEGORIES: Partial<Record<ErrorCode, Category>> = {
  aborted: "aborted",
  timeout: "timeout",
  denied: "permission",
  http_403: "permission",
};
const BY_EXIT_CODE: Readonly<Record<number, Category>> = { 2: "validation", 3: "trust", 4: "permission" };
const RETRYABLE: readonly ErrorCode[] = ["timeout", "unreachable", "http_429", "session_expired", "crashed"];

export function sobaResult(label: string, result: ToolResult, budget: number | undefined): SobaResult {
  const { content, structuredContent, isError = false, _meta } = result;
  const asText = (lines: string[]): ToolResult => ({ content: [{ type: "text", text: lines.join("\n") }] });
  const texts = content.map(textOf);
  const structured = structuredWithNotes(result);
  const cutFrom = _meta?.[ORIGINAL_BYTES] as number | undefined;
  // Pretty-printing adds bytes, so the budget is applied once more.
  const whole = boundResult(
    asText(structured === undefined ? texts : [...texts, stringifyExact(structured, 2)]),
    budget,
  );
  const shown = whole.truncated
    ? cutResult({ ...asText(texts), structuredContent: structured }, budget, cutFrom ?? whole.originalBytes)
    : whole;
  const truncated = cutFrom !== undefined || shown.truncated;
  const nextAction = "Read the tool's message, and change the arguments before you call it again.";
  return {
    content: [{ type: "text", text: shown.result.content.map(textOf).join("\n") }],
    isError,
    ...(isError && {
      error: {
        code: "mcp_tool_error",
        category: "unknown",
        retryable: false,
        nextAction,
        fingerprint: `${label}:mcp_tool_error`,
      },
    }),
    details: { mcp: { isError, structuredContent, truncated, originalBytes: cutFrom ?? shown.originalBytes } },
  };
}

export function sobaFailure(label: string, error: GateError): SobaResult {
  const { code, message } = error;
  const nextAction = hintForModel(error);
  const category = CATEGORIES[code] ?? BY_EXIT_CODE[exitCodeOf(code)] ?? "unknown";
  return {
    content: [{ type: "text", text: `${message}\n${nextAction}` }],
    isError: true,
    error: { code, category, retryable: RETRYABLE.includes(code), nextAction, fingerprint: `${label}:${code}` },
  };
}
