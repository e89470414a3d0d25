/** What one server may make the gateway hold or do. `docs/protocol.md` states each of these. */
import { GateError } from "../base/errors.js";

const MIB = 1024 * 1024;

export const BOUNDS = {
  messageBytes: 32 * MIB,
  /** For a result's text, where no `maxOutputBytes` is written. */
  outputBytes: MIB,
  /** For a call, where no `timeoutMs` is written. */
  silenceMs: 30_000,
  callMs: 3_600_000,
  nesting: 128,
  /** `[{},{},…]` takes twenty times its size once parsed, so bytes alone do not bound memory. */
  valuesPerMessage: 500_000,
  toolsPerListing: 2_000,
  bytesPerListing: 8 * MIB,
  valuesPerListing: 500_000,
  pagesPerListing: 1_000,
  toolNameLength: 256,
  instructionsLength: 256 * 1024,
  stderrBytes: 64 * 1024,
  notificationsPerSecond: 200,
  requestsPerSecond: 50,
  briefRepliesPerSecond: 500,
  writeQueueBytes: 16 * MIB,
  openRequests: 256,
  pendingQuestions: 8,
  questionLength: 256 * 1024,
  roundsPerRequest: 32,
  samplingLength: MIB,
  samplingTokens: 16_384,
  samplingsPerRequest: 16,
  subscriptions: 128,
  notificationLength: 16 * 1024,
  errorLength: 64 * 1024,
} as const;

/** JSON escapes can double a result's text, and structured content often repeats it. */
export function messageLimit(maxOutputBytes: number | undefined): number {
  return Math.max(BOUNDS.messageBytes, 4 * (maxOutputBytes ?? 0));
}

export function formatBytes(bytes: number): string {
  return bytes >= MIB ? `${Math.round(bytes / MIB)} MiB` : `${bytes} bytes`;
}

export function overLimit(
  what: string,
  hint = "Ask for less at a time, or report it to the server's authors.",
): GateError {
  return new GateError("limit_exceeded", `The server sent ${what}.`, hint);
}

export function messageTooLarge(limit: number): GateError {
  return overLimit(
    `a message over the size limit of ${formatBytes(limit)}`,
    "Ask for less at a time, or raise maxOutputBytes: the limit is four times that value, and at least 32 MiB.",
  );
}

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** Measures JSON without building it. The text need not be valid. */
export function measureJson(json: Buffer): { readonly nesting: number; readonly values: number } {
  let depth = 0;
  let nesting = 0;
  let values = 0;
  for (let index = 0; index < json.length; index++) {
    const byte = json[index];
    if (byte === QUOTE) {
      for (index++; index < json.length && json[index] !== QUOTE; index++) if (json[index] === BACKSLASH) index++;
    } else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
      values++;
      if (++depth > nesting) nesting = depth;
    } else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
    else if (byte === COMMA) values++;
  }
  return { nesting, values };
}

/** Why a message must not be parsed, if it must not. `limit` is the message limit in force. */
export function checkShape(json: Buffer, limit: number): GateError | undefined {
  if (json.length <= 2 * BOUNDS.nesting) return undefined;
  const { nesting, values } = measureJson(json);
  const maxValues = Math.floor((BOUNDS.valuesPerMessage * limit) / BOUNDS.messageBytes);
  if (nesting > BOUNDS.nesting) return overLimit(`JSON past the nesting limit of ${BOUNDS.nesting} levels`);
  if (values > maxValues) return overLimit(`a message past the limit of ${maxValues} JSON values`);
  return undefined;
}
