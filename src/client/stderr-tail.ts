import { UNSAFE_CHARACTERS } from "../redact/redactor.js";
import { BOUNDS } from "./bounds.js";

const SHOWN_CHARACTERS = 2_000;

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
    return redacted.length > SHOWN_CHARACTERS ? `…${redacted.slice(-SHOWN_CHARACTERS)}` : redacted;
  }
}
