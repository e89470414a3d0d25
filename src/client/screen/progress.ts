import { BOUNDS } from "../bounds.js";
import type { Progress } from "../messages.js";
import { RateLimit } from "./rate.js";

export interface Watcher {
  /** Told of every report, however fast they come. */
  heard(): void;
  readonly onProgress: ((progress: Progress) => void) | undefined;
}

/** Takes progress reports to their calls at a bounded rate. A call's last report always arrives. */
export class ProgressScreen {
  readonly #calls = new Map<number, { readonly watcher: Watcher; skipped?: Progress }>();
  readonly #rate = new RateLimit(BOUNDS.notificationsPerSecond);
  #nextToken = 1;

  /** Runs `call` with the token that its reports will carry. */
  async during<T>(watcher: Watcher, call: (progressToken: number) => Promise<T>): Promise<T> {
    const token = this.#nextToken++;
    this.#calls.set(token, { watcher });
    try {
      return await call(token);
    } finally {
      const skipped = this.#calls.get(token)?.skipped;
      this.#calls.delete(token);
      if (skipped) tell(watcher, skipped);
    }
  }

  receive({ progressToken, progress, total, message }: Record<string, unknown>): void {
    const call = this.#calls.get((typeof progressToken === "string" ? Number(progressToken) : progressToken) as number);
    if (!call || typeof progress !== "number") return;
    call.watcher.heard();
    if (!call.watcher.onProgress) return;
    const report = {
      progress,
      ...(typeof total === "number" && { total }),
      ...(typeof message === "string" && { message }),
    };
    call.skipped = this.#rate.admits() ? undefined : report;
    if (!call.skipped) tell(call.watcher, report);
  }
}

function tell({ onProgress }: Watcher, progress: Progress): void {
  try {
    onProgress?.(progress);
  } catch {
    // A fault in the host's callback must not end the call, or the reader of the server's output.
  }
}
