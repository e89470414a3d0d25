/** Reads a server-sent event stream, one whole and bounded event at a time. */
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { JSONRPCMessage } from "@modelcontextprotocol/client";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { GateError } from "../../base/errors.js";
import { checkShape, messageTooLarge } from "../bounds.js";
import { FLOOD_LINES_PER_READ } from "../framing.js";
import { parseMessages } from "../wire.js";
import { notMcp } from "./failures.js";

const FLOOD_PAUSE_MS = 20;
const BLANK_LINE = /\n\n|\r\r|\n\r/;
/** About what the parser spends on each line of an event, however short. */
const BYTES_PER_LINE = 64;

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
  readonly #onEndpoint: (url: string) => void;

  constructor(limit: number, onMessage: (message: JSONRPCMessage) => void, onEndpoint = refuseEndpoint) {
    this.#onEndpoint = onEndpoint;
    this.#limit = limit;
    this.#onMessage = onMessage;
  }

  /** Returns when the response ends or breaks off. Throws if it cannot be read any further. */
  async read(response: Readable): Promise<void> {
    let hasEnded = false;
    // The parser counts only an event's data, but each piece of that keeps alive the whole read that it came in.
    let heldBytes = 0;
    const parser = createParser({
      maxBufferSize: this.#limit,
      onEvent: (event) => {
        heldBytes = 0;
        if (hasEnded) this.#takeUnfinished(event);
        else this.#deliver(event);
      },
      onId: (id) => {
        if (!hasEnded) this.lastEventId = id;
      },
      onRetry: (ms) => (this.retryMs = ms),
      onError: ({ type }) => {
        if (type === "max-buffer-size-exceeded") throw messageTooLarge(this.#limit);
        this.garbled ||= type === "unknown-field" && !hasEnded;
      },
    });
    try {
      // As Latin-1, a character is a byte: the limit counts bytes, and an id goes back as it came.
      for await (const chunk of response as AsyncIterable<Buffer>) {
        const text = chunk.toString("latin1");
        const lines = text.split(/[\r\n]/).length - 1;
        heldBytes = BLANK_LINE.test(text) ? 0 : heldBytes + text.length + lines * BYTES_PER_LINE;
        parser.feed(text);
        if (heldBytes > 2 * this.#limit) throw messageTooLarge(this.#limit);
        if (lines >= FLOOD_LINES_PER_READ) await sleep(FLOOD_PAUSE_MS);
      }
    } catch (error) {
      if (error instanceof GateError) throw error;
    }
    hasEnded = true;
    parser.feed("\n\n");
  }

  /** Some servers close without the last blank line. A whole message shows that nothing is missing. */
  #takeUnfinished(event: EventSourceMessage): void {
    const { garbled } = this;
    if (this.#deliver(event)) this.lastEventId = event.id ?? this.lastEventId;
    else this.garbled = garbled;
  }

  /** Whether the event held a message. */
  #deliver({ event = "message", data }: EventSourceMessage): boolean {
    if (event === "endpoint") this.#onEndpoint(data);
    if (event !== "message" || data === "") return false;
    if (data.length > this.#limit) throw messageTooLarge(this.#limit);
    const json = Buffer.from(data, "latin1");
    const excess = checkShape(json, this.#limit);
    if (excess) throw excess;
    const messages = parseMessages(json.toString());
    this.garbled = messages.length === 0;
    for (const message of messages) this.#onMessage(message);
    return !this.garbled;
  }
}

function refuseEndpoint(_url: string): void {
  throw notMcp("the deprecated HTTP+SSE transport");
}
