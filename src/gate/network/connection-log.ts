/**
 * Records a server's connections. Each one that is allowed is recorded before it is made. Refusals cost a server nothing,
 * so only the first of a kind is recorded at once; its repeats are counted and recorded later.
 */
import type { ConnectionEvent } from "../../audit/events.js";
import type { Reporter } from "../reporter.js";

export type Attempted = Omit<ConnectionEvent, "type" | "count">;

const WINDOW_MS = 10_000;
const MOST_KINDS_PER_WINDOW = 100;

export class ConnectionLog {
  readonly #reporter: Reporter;
  readonly #repeats = new Map<string, { attempted: Attempted; count: number }>();
  #timer: NodeJS.Timeout | undefined;

  constructor(reporter: Reporter) {
    this.#reporter = reporter;
  }

  /** Throws if an allowed connection cannot be recorded, and it must then not be made. */
  record(seen: Attempted): void {
    if (seen.decision === "allow") return void this.#reporter.recordOrThrow({ type: "connection", ...seen, count: 1 });
    // A server that tries endless names must not be able to push older records out of the log.
    const crowded = this.#repeats.size >= MOST_KINDS_PER_WINDOW && !this.#repeats.has(JSON.stringify(seen));
    const attempted = crowded ? { ...seen, host: "(other hosts)", port: undefined } : seen;
    const key = JSON.stringify(attempted);
    const repeat = this.#repeats.get(key);
    if (repeat) return void repeat.count++;
    this.#reporter.recordIfAble({ type: "connection", ...attempted, count: 1 });
    this.#repeats.set(key, { attempted, count: 0 });
    this.#timer ??= setTimeout(() => this.flush(), WINDOW_MS).unref();
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const { attempted, count } of this.#repeats.values()) {
      if (count > 0) this.#reporter.recordIfAble({ type: "connection", ...attempted, count });
    }
    this.#repeats.clear();
  }
}
