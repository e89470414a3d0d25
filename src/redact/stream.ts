/** Redacts a stream so that the output is the same however the input is cut. Only an unfinished match waits. */
import { Transform } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { lineStart, type Range } from "./ranges.js";

export interface Scanner {
  text(text: string): string;
  find(text: string): Range[];
  /** Where a match that spans lines or words may have begun; else the text's length. */
  unfinishedAt(text: string): number;
}

const LONGEST_HELD = 4 * 1024 * 1024;
const OVERLAP = 64 * 1024;
const LONGEST_PROMPT = 256;

export function redactingStream(scanner: Scanner): Transform {
  const decoder = new StringDecoder("utf8");
  const held = new HeldText(scanner);
  return new Transform({
    transform: (chunk: Buffer, _encoding, done) => done(null, held.add(decoder.write(chunk)) || undefined),
    flush: (done) => done(null, held.add(decoder.end()) + held.rest() || undefined),
  });
}

class HeldText {
  readonly #scanner: Scanner;
  /** Starts at the start of a line, since a key gives meaning to what follows it. */
  #text = "";
  /** How much of it has gone out already, unchanged. */
  #sent = 0;

  constructor(scanner: Scanner) {
    this.#scanner = scanner;
  }

  add(chunk: string): string {
    this.#text += chunk;
    const lines = chunk.includes("\n") ? this.#release(this.#finishedLength()) : "";
    return lines + (this.#text.length > LONGEST_HELD ? this.#releaseEndlessLine() : this.#releasePlainWords());
  }

  rest(): string {
    return this.#release(this.#text.length);
  }

  #finishedLength(): number {
    const lines = this.#text.slice(0, lineStart(this.#text, this.#text.length));
    let cut = lineStart(lines, this.#scanner.unfinishedAt(lines));
    if (cut === lines.length || cut === 0) return cut;
    for (const [start, end] of this.#scanner.find(lines).sort((a, b) => b[0] - a[0])) {
      if (start < cut && end > cut) cut = lineStart(lines, start);
    }
    return cut;
  }

  #release(length: number): string {
    if (length === 0) return "";
    const output = this.#scanner.text(this.#text.slice(0, length)).slice(this.#sent);
    this.#text = this.#text.slice(length);
    this.#sent = 0;
    return output;
  }

  /** A prompt or a progress message has no line end, and should not wait for one. */
  #releasePlainWords(): string {
    if (this.#text.length > LONGEST_PROMPT) return "";
    const words = /^(?:[\p{L}\d.,!?\u2026]*[ \t])*/u.exec(this.#text)?.[0] ?? "";
    const plain = words.slice(0, this.#scanner.unfinishedAt(words));
    if (plain.length <= this.#sent || this.#scanner.text(words) !== words) return "";
    const output = plain.slice(this.#sent);
    this.#sent = plain.length;
    return output;
  }

  /** Redacting twice changes nothing, so the end of the output can stay behind as context for what follows. */
  #releaseEndlessLine(): string {
    const lastSpace = this.#text.lastIndexOf(" ");
    const redacted = this.#release(lastSpace > LONGEST_HELD / 2 ? lastSpace : this.#text.length);
    this.#text = redacted.slice(-OVERLAP) + this.#text;
    return redacted.slice(0, -OVERLAP);
  }
}
