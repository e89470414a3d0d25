import { setTimeout as sleep } from "node:timers/promises";
import { LONGEST_TIMER_MS } from "./deadline.js";

const FIRST_PAUSE_MS = 100;
/** An attempt that lasted this long was no failure, however it ended. */
const STEADY_MS = 5_000;

/** The pauses between attempts to reopen a stream. They grow, so that a server cannot make the gateway spin. */
export class Backoff {
  readonly #longestMs: number;
  #pauseMs = FIRST_PAUSE_MS;
  #attemptedAt = performance.now();

  constructor(longestMs: number) {
    this.#longestMs = longestMs;
  }

  reset(): void {
    this.#pauseMs = FIRST_PAUSE_MS;
  }

  /** Waits at least as long as the server asked. False once the stream is no longer wanted. */
  async pause(signal: AbortSignal, askedMs = 0): Promise<boolean> {
    if (performance.now() - this.#attemptedAt >= STEADY_MS) this.reset();
    const pauseMs = Math.min(Math.max(this.#pauseMs, askedMs), LONGEST_TIMER_MS);
    await sleep(pauseMs, undefined, { signal, ref: false }).catch(() => {});
    this.#pauseMs = Math.min(2 * this.#pauseMs, this.#longestMs);
    this.#attemptedAt = performance.now();
    return !signal.aborted;
  }
}
