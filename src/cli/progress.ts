/** Shows which servers are being installed and started. A terminal gets one line that changes, and a log a line for each. */
import { printableLine } from "../redact/printable.js";

const output = process.stderr;

export class Progress {
  readonly #total: number | undefined;
  readonly #busy = new Set<string>();
  #since = Date.now();
  #done = 0;
  #pauses = 0;
  #isDrawn = false;
  #timer: NodeJS.Timeout | undefined;

  /** With no `total`, nothing is shown of a start that takes less than a second. */
  constructor(total?: number) {
    this.#total = total;
  }

  begin(id: string): void {
    if (!this.#total && this.#busy.size === 0) this.#since = Date.now();
    this.#busy.add(id);
    if (output.isTTY) this.#timer ??= setInterval(() => this.#draw(), 1000).unref();
    if (this.#total) this.#draw();
  }

  end(id: string, outcome?: string): void {
    this.#busy.delete(id);
    this.#done++;
    if (!output.isTTY && outcome) output.write(`  ${printableLine(id)} ${outcome}\n`);
    if (this.#busy.size === 0) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    }
    if (this.#isDrawn) this.#draw();
  }

  /** Makes way for other output. The line comes back within a second. */
  clear(): void {
    if (!this.#isDrawn) return;
    output.cursorTo(0);
    output.clearLine(0);
    this.#isDrawn = false;
  }

  async pausedFor<T>(question: () => Promise<T>): Promise<T> {
    this.clear();
    this.#pauses++;
    return question().finally(() => this.#pauses--);
  }

  #draw(): void {
    this.clear();
    if (!output.isTTY || this.#pauses > 0 || this.#busy.size === 0) return;
    const seconds = Math.round((Date.now() - this.#since) / 1000);
    const ids = [...this.#busy].join(", ");
    const line = this.#total
      ? `${this.#done} of ${this.#total} done, ${seconds} s. Installing and starting ${ids}…`
      : `Starting ${ids}… ${seconds} s`;
    output.write(printableLine(line).slice(0, (output.columns || 80) - 1));
    this.#isDrawn = true;
  }
}
