/** The host's side of `serve`. The stock transport closes at 10 MiB, and does not escape its output. */
import type { Readable, Writable } from "node:stream";
import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/server";
import { stringifyExact } from "../../base/json.js";
import { BOUNDS, checkShape, formatBytes } from "../../client/bounds.js";
import { idAtEdges, LineReader } from "../../client/framing.js";
import { parseObjects } from "../../client/wire.js";
import { escaped } from "../../redact/printable.js";
import { Verbatim } from "./failures.js";

const PARSE_ERROR = -32700;
const INVALID_REQUEST = -32600;

export class HostTransport implements Transport {
  onmessage?: Transport["onmessage"];
  onclose?: () => void;
  /** Sees each message before the SDK does, which keeps some to itself. It has not been checked. */
  onArrival?: (message: JSONRPCMessage) => void;
  readonly #input: Readable;
  readonly #output: Writable;

  constructor(input: Readable, output: Writable) {
    this.#input = input;
    this.#output = output;
  }

  async start(): Promise<void> {
    const reader = new LineReader(BOUNDS.messageBytes, {
      onLine: (line) => this.#receive(line),
      onOversized: (head, tail) =>
        this.#reject(
          idAtEdges(head, tail),
          INVALID_REQUEST,
          `This is past the size limit of ${formatBytes(BOUNDS.messageBytes)}.`,
        ),
    });
    this.#input.on("data", (chunk: Buffer) => reader.push(chunk));
  }

  /** Pure ASCII, since some hosts corrupt UTF-8 that is split across two reads. */
  async send(message: JSONRPCMessage): Promise<void> {
    // A host that has stopped reading loses progress reports rather than making us hold them.
    if (!("id" in message) && this.#output.writableLength > BOUNDS.writeQueueBytes) return;
    const data = "error" in message && message.error.data;
    const sent = data instanceof Verbatim ? { ...message, error: data.error } : message;
    this.#output.write(`${stringifyExact(sent).replace(/[\x7f-\uffff]+/g, escaped)}\n`);
  }

  async close(): Promise<void> {
    this.onclose?.();
  }

  #receive(line: Buffer): void {
    const tooComplex = checkShape(line, BOUNDS.messageBytes) !== undefined;
    const text = tooComplex ? "" : line.toString().trim();
    const [message] = text.startsWith("{") ? parseObjects(text) : [];
    if (message) this.onArrival?.(message as JSONRPCMessage);
    if (message) this.onmessage?.(message as JSONRPCMessage);
    else if (tooComplex)
      this.#reject(idAtEdges(line, line), INVALID_REQUEST, "This is past the limit on nesting or on JSON values.");
    else if (text !== "") this.#reject(undefined, PARSE_ERROR, "This line is not a JSON object.");
  }

  #reject(id: number | undefined, code: number, message: string): void {
    void this.send({ jsonrpc: "2.0", id, error: { code, message } });
  }
}
