/**
 * Keeps what a server prints and logs, redacted, for `soba-gate logs`.
 *
 * Redacting is slower than printing, and a server must not wait for it. So output is queued, the queue is worked off in
 * a small share of the time, and a flood loses its oldest part.
 */
import type { Readable, Transform } from "node:stream";
import { finished } from "node:stream/promises";
import { stringifyExact } from "../../base/json.js";
import { UNSAFE_CHARACTERS } from "../../redact/redactor.js";
import { shorten } from "../../redact/sanitizer.js";

const QUEUED_BYTES = 256 * 1024;
/** The server's pipe is not read during a piece of work, so each is small. */
const PIECE_BYTES = 24 * 1024;
const SHORTEST_PAUSE_MS = 100;
/** The pause after each piece of work is this many times as long. */
const IDLE_FACTOR = 50;
const LONGEST_LINE = 4_000;
const ENTRY_CHARACTERS = 16 * 1024;

interface Redacting {
  stream(): Transform;
}

type Source = "stderr" | "log";
type Write = (source: Source, lines: string[]) => void;

export class ServerLog {
  readonly #sanitizer: Redacting;
  readonly #write: Write;
  readonly #open = new Set<RedactedLines>();
  #messages: RedactedLines | undefined;

  constructor(sanitizer: Redacting, write: Write) {
    this.#sanitizer = sanitizer;
    this.#write = write;
  }

  follow(stderr: Readable): void {
    const channel = this.#channel("stderr");
    stderr.on("data", (chunk: Buffer) => channel.add(chunk));
    stderr.once("close", () => void channel.end().then(() => this.#open.delete(channel)));
  }

  /** The parameters of a `notifications/message`. */
  message({ level, logger, data }: { level?: unknown; logger?: unknown; data?: unknown }): void {
    const label = [level, logger].filter((part) => typeof part === "string").join(" ");
    this.#messages ??= this.#channel("log");
    this.#messages.add(Buffer.from(`[${label}] ${typeof data === "string" ? data : stringifyExact(data)}\n`));
  }

  /** Writes out what is still queued. */
  async close(): Promise<void> {
    await Promise.all([...this.#open].map((channel) => channel.end()));
  }

  #channel(source: Source): RedactedLines {
    const channel = new RedactedLines(this.#sanitizer, (lines) => this.#write(source, lines));
    this.#open.add(channel);
    return channel;
  }
}

/** One stream of text, on its way to redacted lines. */
class RedactedLines {
  readonly #sanitizer: Redacting;
  readonly #write: (lines: string[]) => void;
  #queue: Buffer[] = [];
  #queued = 0;
  #lost = 0;
  #timer: NodeJS.Timeout | undefined;
  #pauseMs = SHORTEST_PAUSE_MS;
  #redacting: Transform | undefined;
  #unfinishedLine = "";
  #ended: Promise<void> | undefined;

  constructor(sanitizer: Redacting, write: (lines: string[]) => void) {
    this.#sanitizer = sanitizer;
    this.#write = write;
  }

  add(chunk: Buffer): void {
    if (this.#ended) return;
    this.#queue.push(chunk);
    this.#queued += chunk.length;
    if (this.#queued > 2 * QUEUED_BYTES) this.#keepNewest();
    this.#workSoon();
  }

  end(): Promise<void> {
    this.#ended ??= (async () => {
      this.#work(this.#queued);
      if (this.#redacting) await finished(this.#redacting.end()).catch(() => {});
      this.#take("\n");
    })();
    return this.#ended;
  }

  #keepNewest(): void {
    let first = this.#queue.length;
    let kept = 0;
    while (kept < QUEUED_BYTES) kept += (this.#queue[--first] as Buffer).length;
    this.#queue = this.#queue.slice(first);
    this.#queue[0] = (this.#queue[0] as Buffer).subarray(kept - QUEUED_BYTES);
    this.#lost += this.#queued - QUEUED_BYTES;
    this.#queued = QUEUED_BYTES;
  }

  #workSoon(): void {
    this.#timer ??= setTimeout(() => this.#work(PIECE_BYTES), this.#pauseMs).unref();
  }

  #work(bytes: number): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#queued === 0) return;
    const startedAt = performance.now();
    if (this.#lost > 0) {
      // What the stream holds back may be the first half of a secret, so that is lost too.
      this.#redacting?.destroy();
      this.#unfinishedLine = "";
      this.#write([`[…at least ${this.#lost} bytes came too fast to keep…]`]);
      this.#redacting = this.#redact(UNSAFE_CHARACTERS);
    }
    this.#redacting ??= this.#redact(0);
    const queued = Buffer.concat(this.#queue);
    const rest = queued.subarray(bytes);
    this.#redacting.write(queued.subarray(0, bytes));
    this.#queue = [rest];
    this.#queued = rest.length;
    this.#lost = 0;
    this.#pauseMs = Math.max(SHORTEST_PAUSE_MS, IDLE_FACTOR * (performance.now() - startedAt));
    if (rest.length > 0) this.#workSoon();
  }

  #redact(unsafe: number): Transform {
    let skip = unsafe;
    const stream = this.#sanitizer.stream().setEncoding("utf8");
    return stream.on("data", (text: string) => {
      this.#take(text.slice(skip));
      skip = Math.max(0, skip - text.length);
    });
  }

  #take(text: string): void {
    const lines = (this.#unfinishedLine + text).split(/[\r\n]+/);
    this.#unfinishedLine = (lines.at(-1) as string).length > LONGEST_LINE ? "" : (lines.pop() as string);
    let entry: string[] = [];
    let size = 0;
    for (const line of lines.filter(Boolean).map((each) => shorten(each, LONGEST_LINE))) {
      entry.push(line);
      size += line.length;
      if (size < ENTRY_CHARACTERS) continue;
      this.#write(entry);
      entry = [];
      size = 0;
    }
    if (entry.length > 0) this.#write(entry);
  }
}
