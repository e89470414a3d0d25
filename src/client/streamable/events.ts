/** Reads a server-sent event stream, one whole and bounded event at a time. */
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { JSONRPCMessage } from "@modelcontextprotocol/client";
import { GateError } from "../../base/errors.js";
import { checkShape, messageTooLarge } from "../bounds.js";
import { FLOOD_LINES_PER_READ, LineReader } from "../framing.js";
import { parseMessages } from "../wire.js";
import { notMcp } from "./failures.js";

const NEWLINE = Buffer.from("\n");
const [CARRIAGE_RETURN, LINE_FEED] = Buffer.from("\r\n");
/** Matched against bytes, where a byte order mark is these three. */
const FIELD = /^(?:\xef\xbb\xbf)?(data|event|id|retry|)(?:: ?|$)/;
const MOST_LINES_PER_EVENT = 100_000;
const FLOOD_PAUSE_MS = 20;

/** One stream as the server sees it, which may take several responses to carry. */
export class EventStream {
  /** Where to resume. An empty one means nowhere. */
  lastEventId = "";
  /** How long the server wants us to wait before resuming. */
  retryMs: number | undefined;
  /** Whether something since the last message was not MCP. */
  garbled = false;

  readonly #limit: number;
  readonly #onMessage: (message: JSONRPCMessage) => void;
  #event = emptyEvent();

  constructor(limit: number, onMessage: (message: JSONRPCMessage) => void) {
    this.#limit = limit;
    this.#onMessage = onMessage;
  }

  /** Returns when the response ends or breaks off. Throws if it cannot be read any further. */
  async read(response: Readable): Promise<void> {
    this.#event = emptyEvent();
    const reader = new LineReader(this.#limit, {
      onLine: (line) => (line.length === 0 ? this.#finishEvent() : this.#takeField(line)),
      onOversized: () => this.#checkSize(Infinity),
    });
    let afterReturn = false;
    try {
      for await (const chunk of response as AsyncIterable<Buffer>) {
        const lines = reader.push(withLineFeeds(afterReturn && chunk[0] === LINE_FEED ? chunk.subarray(1) : chunk));
        afterReturn = chunk.at(-1) === CARRIAGE_RETURN;
        this.#checkSize(reader.unfinishedBytes);
        if (lines >= FLOOD_LINES_PER_READ) await sleep(FLOOD_PAUSE_MS);
      }
    } catch (error) {
      if (error instanceof GateError) throw error;
    }
    // Some servers close without the last blank line. A whole message shows that nothing is missing.
    const { garbled } = this;
    if (reader.unfinishedBytes > 0) reader.push(NEWLINE);
    const { id } = this.#event;
    if (this.#deliver()) this.lastEventId = id ?? this.lastEventId;
    else this.garbled = garbled;
  }

  #takeField(line: Buffer): void {
    const event = this.#event;
    const [start = "", name] = FIELD.exec(line.toString("latin1", 0, 16)) ?? [];
    const value = line.subarray(start.length);
    if (name === "data") event.data.push(value, NEWLINE);
    else if (name === "event") event.type = value.toString();
    else if (name === "id") event.id = value.toString("latin1");
    else if (name === "retry" && /^\d+$/.test(value.toString())) this.retryMs = Number(value.toString());
    else if (name === undefined) this.garbled = true;
    // Comments count too once there is data: each piece of it keeps alive the read that it came in.
    if (event.data.length > 0) event.bytes += line.length;
    this.#checkSize(0);
  }

  #checkSize(unfinishedBytes: number): void {
    const { bytes, data } = this.#event;
    if (bytes + unfinishedBytes > this.#limit || data.length > 2 * MOST_LINES_PER_EVENT)
      throw messageTooLarge(this.#limit);
  }

  #finishEvent(): void {
    this.lastEventId = this.#event.id ?? this.lastEventId;
    this.#deliver();
  }

  /** Whether the event held a message. */
  #deliver(): boolean {
    const { type, data } = this.#event;
    this.#event = emptyEvent();
    if (type === "endpoint") throw notMcp("the deprecated HTTP+SSE transport");
    if (type !== "" && type !== "message") return false;
    const json = data.length === 2 ? (data[0] as Buffer) : Buffer.concat(data);
    if (json.length === 0) return false;
    const excess = checkShape(json, this.#limit);
    if (excess) throw excess;
    const messages = parseMessages(json.toString());
    this.garbled = messages.length === 0;
    for (const message of messages) this.#onMessage(message);
    return !this.garbled;
  }
}

function emptyEvent(): { type: string; id?: string; data: Buffer[]; bytes: number } {
  return { type: "", data: [], bytes: 0 };
}

/** A line may also end in CR or CRLF. */
function withLineFeeds(chunk: Buffer): Buffer {
  if (!chunk.includes(CARRIAGE_RETURN as number)) return chunk;
  return Buffer.from(chunk.toString("latin1").replace(/\r\n?/g, "\n"), "latin1");
}
