import { GateError } from "../errors.js";

export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Tells one request that it is over. An `AbortSignal` is slow to make, so there is one only if it is asked for. */
export class Deadline {
  reason: GateError | undefined;
  onEnd?: (reason: GateError) => void;
  #controller: AbortController | undefined;

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  end(reason: GateError): void {
    this.reason ??= reason;
    this.#controller?.abort(reason);
    this.onEnd?.(reason);
  }
}

/** A server's own time: it stands still while the server waits for the user. */
export class ServerClock {
  #waits = 0;
  #waitingSince = 0;
  #waitedMs = 0;

  now(): number {
    return (this.#waits > 0 ? this.#waitingSince : performance.now()) - this.#waitedMs;
  }

  async whileAsking<T>(question: () => Promise<T> | T): Promise<T> {
    if (this.#waits++ === 0) this.#waitingSince = performance.now();
    try {
      return await question();
    } finally {
      if (--this.#waits === 0) this.#waitedMs += performance.now() - this.#waitingSince;
    }
  }

  /** Runs `work` with a deadline that ends when the time is up or the caller gives up, and then throws that reason. */
  async within<T>(
    timeoutMs: number,
    what: string,
    callerSignal: AbortSignal | undefined,
    work: (deadline: Deadline) => Promise<T>,
  ): Promise<T> {
    if (callerSignal?.aborted) throw abortedError();
    const deadline = new Deadline();
    const due = this.now() + timeoutMs;
    const check = (): void => {
      const left = due - this.now();
      if (left > 0) timer = setTimeout(check, Math.min(Math.max(left, 20), LONGEST_TIMER_MS));
      else deadline.end(timeoutError(what, timeoutMs));
    };
    let timer = setTimeout(check, Math.min(timeoutMs, LONGEST_TIMER_MS));
    const giveUp = (): void => deadline.end(abortedError());
    callerSignal?.addEventListener("abort", giveUp);
    try {
      return await work(deadline);
    } catch (error) {
      throw deadline.reason ?? error;
    } finally {
      clearTimeout(timer);
      callerSignal?.removeEventListener("abort", giveUp);
    }
  }
}

export function abortedError(): GateError {
  return new GateError("aborted", "The request was cancelled.", "Check what it had already done before repeating it.");
}

function timeoutError(what: string, timeoutMs: number): GateError {
  const cause = `The server did not answer ${what} within ${timeoutMs} ms.`;
  return new GateError("timeout", cause, 'If it needs longer, raise "timeoutMs" in its entry.');
}
