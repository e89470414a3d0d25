import { UNSAFE_CHARACTERS } from "../redact/redactor.js";
import { BOUNDS } from "./bounds.js";

const SHOWN_CHARACTERS = 2_000;
const MOST_ERROR_LINES = 3;
const LONGEST_ERROR_LINE = 300;
/** A usage text indents its own lines, which may speak of errors too. */
const ERROR_LINE = /^(?!\s).{0,80}(error|fatal|exception|unknown (option|argument|command)|missing|invalid)/i;

export interface TextRedactor {
  text(text: string): string;
}

/** The end of what a server printed. The rest is drained and dropped. */
export class StderrTail {
  readonly #ring = Buffer.allocUnsafe(BOUNDS.stderrBytes);
  #written = 0;

  add(...chunks: Buffer[]): void {
    for (const chunk of chunks) {
      const kept = chunk.subarray(-this.#ring.length);
      this.#written += chunk.length - kept.length;
      kept.copy(this.#ring, 0, kept.copy(this.#ring, this.#written % this.#ring.length));
      this.#written += kept.length;
    }
  }

  /** Redacts first and shortens after. */
  text(redactor: TextRedactor): string {
    const end = this.#written % this.#ring.length;
    const cut = this.#written >= this.#ring.length;
    const kept = Buffer.concat([this.#ring.subarray(cut ? end : this.#ring.length), this.#ring.subarray(0, end)]);
    const redacted = redactor
      .text(kept.toString())
      .slice(cut ? UNSAFE_CHARACTERS : 0)
      .trim();
    if (redacted.length <= SHOWN_CHARACTERS) return redacted;
    // Many programs print their error first, and then a long usage text.
    const errors = redacted
      .slice(0, -SHOWN_CHARACTERS)
      .split("\n")
      .filter((line) => ERROR_LINE.test(line));
    const shown = errors.slice(-MOST_ERROR_LINES).map((line) => line.slice(0, LONGEST_ERROR_LINE));
    return [...shown, `…${redacted.slice(-SHOWN_CHARACTERS)}`].join("\n");
  }
}
