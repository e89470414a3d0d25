/** What a caller gets of a server's answer: redacted, bounded, and with our advice if there is any. */
import type { ToolResult } from "../client/messages.js";
import { type BoundedResult, boundResult, redactAndBound } from "../client/output.js";
import type { Outlet } from "../core/outlet.js";
import { GateError } from "../errors.js";
import type { Route } from "../launch/route.js";
import { withAdvice } from "../launch/start.js";
import { cutToBytes } from "../redact/cut.js";
import { disowned, inOurVoice } from "../words/voice.js";

/** A failed result is a diagnostic. A successful one is the user's data, and loses only known credentials. */
export function presentResult(raw: ToolResult, outlet: Outlet, route: Route, sentAt: number): BoundedResult {
  const { maxOutputBytes } = route.approved.entry;
  const bounded = redactAndBound(
    raw,
    maxOutputBytes,
    (result) => disowned(raw.isError ? outlet.failure(result) : outlet.data(result)),
    (media) => outlet.data(media),
  );
  if (!raw.isError || bounded.truncated) return bounded;
  const { content } = bounded.result;
  const texts = content.slice(0, 10).map((block) => (block.type === "text" ? block.text.slice(0, 4_000) : ""));
  const advice = route.advise?.(texts.join("\n"), sentAt);
  if (!advice) return bounded;
  return boundResult(
    { ...bounded.result, content: [...content, inOurVoice(outlet.diagnostic(advice))] },
    maxOutputBytes,
  );
}

export function presentFailure(thrown: unknown, outlet: Outlet, route: Route, sentAt: number): GateError {
  const { code, message, hint } = outlet.error(withAdvice(thrown, route, sentAt));
  const { maxOutputBytes = Number.POSITIVE_INFINITY } = route.approved.entry;
  return new GateError(code, cutToBytes(message, Math.max(maxOutputBytes, 200)), hint);
}
