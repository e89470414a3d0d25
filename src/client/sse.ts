/** Passes a server-sent event stream on to the SDK one whole, bounded event at a time. */
import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { GateError } from "../errors.js";
import { checkShape, messageTooLarge } from "./bounds.js";
import { FLOOD_LINES_PER_READ, LineReader } from "./framing.js";

const NEWLINE = Buffer.from("\n");
const [CARRIAGE_RETURN, COMMENT, OPEN_TAG, OPEN_BRACE] = Buffer.from("\r:<{");
const MOST_LINES_PER_EVENT = 100_000;
const FLOOD_PAUSE_MS = 20;

export function malformedSse(what: string): GateError {
  const hint = 'Point "url" at the Streamable HTTP endpoint, often /mcp: not at an old /sse endpoint or a web page.';
  return new GateError("malformed_sse", `The server answered with ${what}, not with MCP.`, hint);
}

export async function* boundedEvents(
  incoming: IncomingMessage,
  limit: number,
  onRefusal: (why: GateError) => void,
): AsyncGenerator<Buffer> {
  let event: Buffer[] = [];
  let eventBytes = 0;
  let ready: Buffer[] = [];
  let refusal: GateError | undefined;
  const reader = new LineReader(limit, {
    onOversized: () => (refusal ??= messageTooLarge(limit)),
    onLine(line) {
      if (line.length > 1 || (line.length === 1 && line[0] !== CARRIAGE_RETURN)) {
        eventBytes += line.length;
        if (line[0] === OPEN_TAG || line[0] === OPEN_BRACE) refusal ??= malformedSse("a malformed event stream");
        if (line[0] !== COMMENT) event.push(line, NEWLINE);
        if (event.length > 2 * MOST_LINES_PER_EVENT) refusal ??= messageTooLarge(limit);
        return;
      }
      const whole = Buffer.concat([...event, NEWLINE]);
      refusal ??= objectionTo(event, limit);
      if (!refusal) ready.push(whole);
      [event, eventBytes] = [[], 0];
    },
  });
  for await (const chunk of incoming) {
    const lines = reader.push(chunk);
    if (eventBytes + reader.unfinishedBytes > limit) refusal ??= messageTooLarge(limit);
    if (ready.length > 0) yield ready.length === 1 ? (ready[0] as Buffer) : Buffer.concat(ready);
    ready = [];
    if (refusal) return onRefusal(refusal);
    if (lines >= FLOOD_LINES_PER_READ) await sleep(FLOOD_PAUSE_MS);
  }
}

function objectionTo(lines: readonly Buffer[], limit: number): GateError | undefined {
  const startOf = (line: Buffer): string => line.toString("latin1", 0, 32);
  const kind = lines.map((line) => /^event: ?(\w+)/.exec(startOf(line))?.[1]).find(Boolean) ?? "message";
  if (kind === "endpoint") return malformedSse("the deprecated HTTP+SSE transport");
  // A lone carriage return also ends a line, and would let a field in that was not measured here.
  if (lines.some((line) => line.subarray(0, -1).includes(CARRIAGE_RETURN as number)))
    return malformedSse("a malformed event stream");
  const data = lines.filter((line) => startOf(line).startsWith("data:"));
  if (kind !== "message" || !data[0]) return undefined;
  if (!/^data:\s*(\{|$)/.test(startOf(data[0]))) return malformedSse("a malformed event stream");
  return checkShape(data.length === 1 ? data[0] : Buffer.concat(data), limit);
}
