/** How long a request may take. Only time in which the server could have been heard counts against it. */
import { GateError } from "../base/errors.js";

export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Time is counted in steps, so that a step that comes late shows that the gateway itself was not running. */
const STEP_MS = 500;
const LATE_MS = 100;

export interface TimeLimit {
  readonly what: string;
  /** The entry's key that changes this limit. */
  readonly key: "timeoutMs" | "startupTimeoutMs";
  readonly totalMs: number;
  /** The longest wait for a sign of progress, if there is one. */
  readonly silenceMs?: number;
}

export interface Deadline {
  readonly signal: AbortSignal;
  /** Restarts the count of silence. */
  heard(): void;
}

/** A server's own time: it stands still while the server waits for the user, or for its install. */
export class ServerClock {
  #waits = 0;
  #waitingSince = 0;
  #waitedMs = 0;

  now(): number {
    return (this.#waits > 0 ? this.#waitingSince : performance.now()) - this.#waitedMs;
  }

  async pausedFor<T>(work: () => Promise<T> | T): Promise<T> {
    if (this.#waits++ === 0) this.#waitingSince = performance.now();
    try {
      return await work();
    } finally {
      if (--this.#waits === 0) this.#waitedMs += performance.now() - this.#waitingSince;
    }
  }

  /** Runs `work` with a deadline that ends when the time is up or the caller gives up, and then throws that reason. */
  async within<T>(
    limit: TimeLimit,
    callerSignal: AbortSignal | undefined,
    work: (deadline: Deadline) => Promise<T>,
  ): Promise<T> {
    if (callerSignal?.aborted) throw abortedError();
    const controller = new AbortController();
    const countdown = new Countdown(this, limit, (why) => controller.abort(why));
    const giveUp = (): void => controller.abort(abortedError());
    callerSignal?.addEventListener("abort", giveUp);
    try {
      return await work({ signal: controller.signal, heard: () => countdown.heard() });
    } catch (error) {
      throw controller.signal.reason ?? error;
    } finally {
      countdown.stop();
      callerSignal?.removeEventListener("abort", giveUp);
    }
  }
}

class Countdown {
  readonly #clock: ServerClock;
  readonly #limit: TimeLimit;
  readonly #onEnd: (why: GateError) => void;
  #spentMs = 0;
  #silentMs = 0;
  #heard = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(clock: ServerClock, limit: TimeLimit, onEnd: (why: GateError) => void) {
    this.#clock = clock;
    this.#limit = limit;
    this.#onEnd = onEnd;
    this.#wait(Math.min(limit.totalMs, STEP_MS));
  }

  heard(): void {
    this.#heard = true;
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #wait(stepMs: number): void {
    const since = this.#clock.now();
    // Timers run before input is read, and a reply may be waiting there.
    const afterInput = (): void =>
      void setImmediate(() => this.#timer && this.#count(stepMs, this.#clock.now() - since));
    this.#timer = setTimeout(afterInput, stepMs);
  }

  #count(stepMs: number, elapsedMs: number): void {
    const { totalMs, silenceMs = Infinity } = this.#limit;
    const wasDue = this.#spentMs >= totalMs || this.#silentMs >= silenceMs;
    const stalled = elapsedMs > stepMs + LATE_MS;
    const countedMs = stalled ? stepMs : elapsedMs;
    this.#spentMs += countedMs;
    this.#silentMs = this.#heard ? 0 : this.#silentMs + countedMs;
    this.#heard = false;
    const leftMs = Math.min(totalMs - this.#spentMs, silenceMs - this.#silentMs);
    // A long reply that waited out a stall takes more than one read.
    if (stalled && (leftMs > 0 || !wasDue)) this.#wait(STEP_MS);
    else if (leftMs > 0) this.#wait(Math.min(Math.max(leftMs, 20), STEP_MS));
    else this.#onEnd(timeoutError(this.#limit, this.#spentMs < totalMs));
  }
}

export function abortedError(): GateError {
  return new GateError("aborted", "The request was cancelled.", "Check what it had already done before repeating it.");
}

function timeoutError({ what, key, totalMs, silenceMs }: TimeLimit, wasSilent: boolean): GateError {
  const cause = wasSilent
    ? `The server did not answer ${what}, or report progress, within ${silenceMs} ms.`
    : `The server did not answer ${what} within ${totalMs} ms.`;
  return new GateError("timeout", cause, `If it needs longer, raise "${key}" in its entry.`);
}
