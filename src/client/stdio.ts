/** MCP over a child's pipes. It starts no process: the sandbox does, and hands over the streams. */
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import { GateError } from "../base/errors.js";
import { stringifyExact } from "../base/json.js";
import { BOUNDS, checkShape, formatBytes, messageTooLarge } from "./bounds.js";
import { FLOOD_LINES_PER_READ, idAtEdges, LineReader, mayBeReply } from "./framing.js";
import { type Link, refusedReply, stoppedError } from "./link.js";
import { StderrTail, type TextRedactor } from "./stderr-tail.js";
import { parseMessages, ReplyIds } from "./wire.js";

export interface Exit {
  readonly code: number | null;
  readonly signal: string | null;
}

export interface Pipes {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exited: Promise<Exit>;
  stop(): Promise<void>;
}

/** An oversized line is skipped so that only its call fails, but not one that runs to this many times the limit. */
const ENDLESS_LINE_FACTOR = 8;
const NEWLINE = Buffer.from("\n");
/** How long the last output may trail the exit. A daemon left behind can hold the pipes open for ever. */
const DRAIN_MS = 200;
const EXIT_GRACE_MS = 1_000;

export class StdioLink implements Link, Transport {
  readonly transport: Transport = this;
  onmessage?: Transport["onmessage"];
  onclose?: () => void;

  readonly #pipes: Pipes;
  readonly #limit: number;
  readonly #redactor: TextRedactor;
  readonly #tail = new StderrTail();
  readonly #ids = new ReplyIds();
  #stopped: Promise<void> | undefined;
  #ended: GateError | Exit | undefined;

  constructor(pipes: Pipes, messageLimit: number, redactor: TextRedactor) {
    this.#pipes = pipes;
    this.#limit = messageLimit;
    this.#redactor = redactor;
    pipes.stderr.on("data", (chunk: Buffer) => this.#tail.add(chunk));
    // A broken pipe means that the server is going, and its exit is the news.
    for (const stream of [pipes.stdin, pipes.stdout, pipes.stderr]) stream.on("error", () => {});
  }

  async start(): Promise<void> {
    const { stdout } = this.#pipes;
    const reader = new LineReader(this.#limit, {
      onLine: (line) => this.#receive(line),
      onOversized: (head, tail) => this.#refuse(head, tail, messageTooLarge(this.#limit)),
    });
    stdout.on("data", (chunk: Buffer) => {
      if (this.#ended) return;
      const started = performance.now();
      const lines = reader.push(chunk);
      if (reader.unfinishedBytes > ENDLESS_LINE_FACTOR * this.#limit) this.#end(messageTooLarge(this.#limit));
      if (lines < FLOOD_LINES_PER_READ) return;
      // A flood gets a quarter of the event loop at most; other servers get the rest.
      stdout.pause();
      setTimeout(() => stdout.resume(), 3 * (performance.now() - started));
    });
    void this.#watchForExit();
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const { stdin } = this.#pipes;
    if (stdin.writableLength > BOUNDS.writeQueueBytes) {
      const cause = `The server is not reading its input: the write queue is past its limit of ${formatBytes(BOUNDS.writeQueueBytes)}.`;
      throw new GateError("limit_exceeded", cause, "Restart the server.");
    }
    stdin.write(`${stringifyExact(message)}\n`);
  }

  async close(): Promise<void> {
    this.#end(stoppedError());
    this.#stopped ??= this.#pipes.stop();
    await this.#stopped;
  }

  async explain(error: unknown): Promise<GateError | undefined> {
    if (error instanceof GateError) {
      return error.code === "timeout" ? this.#withOutput(error.code, error.message, error.hint) : undefined;
    }
    if (this.#ended === undefined || this.#ended instanceof GateError) return this.#ended;
    const { code, signal } = this.#ended;
    const cause = signal ? `The server was killed by ${signal}.` : `The server exited with code ${code}.`;
    return this.#withOutput("crashed", cause, "Check the entry's command, arguments and variables.");
  }

  #withOutput(code: GateError["code"], cause: string, hint: string): GateError {
    const output = this.#tail.text(this.#redactor);
    return new GateError(code, output ? `${cause} Its last output:\n${output}` : cause, hint);
  }

  #receive(line: Buffer): void {
    const excess = checkShape(line, this.#limit);
    if (excess) {
      this.#refuse(line, line, excess);
      return;
    }
    const text = line.toString();
    // Anything else on stdout is a banner or a log line, and failing to parse one is slow.
    const messages = /^\s*[{[]/.test(text) && text.includes('"jsonrpc"') ? parseMessages(text) : [];
    if (messages.length === 0) this.#tail.add(line, NEWLINE);
    for (const message of messages) this.onmessage?.(this.#ids.restore(message));
  }

  #refuse(head: Buffer, tail: Buffer, why: GateError): void {
    if (mayBeReply(head)) this.onmessage?.(refusedReply(idAtEdges(head, tail), why));
  }

  async #watchForExit(): Promise<void> {
    const { exited, stdout, stderr } = this.#pipes;
    const later = (ms: number): Promise<undefined> => sleep(ms, undefined, { ref: false });
    const hungUp = closed(stdout).then(() => later(EXIT_GRACE_MS));
    const exit = await Promise.race([exited, hungUp]);
    await Promise.race([Promise.all([closed(stdout), closed(stderr)]), later(DRAIN_MS)]);
    this.#end(
      exit ?? this.#withOutput("crashed", "The server closed its output.", "Check that it speaks MCP on stdio."),
    );
  }

  #end(why: GateError | Exit): void {
    if (this.#ended) return;
    this.#ended = why;
    this.onclose?.();
  }
}

function closed(stream: Readable): Promise<void> {
  return new Promise((resolve) => (stream.closed ? resolve() : stream.once("close", resolve)));
}
