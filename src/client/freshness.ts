/** In 2026-07-28 a server announces changes only on a subscription, and says for how long a listing holds. */
import { type Client, ProtocolError, ProtocolErrorCode, type SubscriptionFilter } from "@modelcontextprotocol/client";
import { Backoff } from "./backoff.js";
import { LONGEST_TIMER_MS } from "./deadline.js";

const LONGEST_REOPEN_PAUSE_MS = 15_000;
const SHORTEST_LIFE_MS = 1_000;
const LONGEST_IDLE_LIFE_MS = 300_000;

export class Freshness {
  readonly #onStale: () => void;
  readonly #stopped = new AbortController();
  #subscribed = false;
  #listing: { readonly at: number; readonly ttlMs: number } | undefined;
  /** Doubles while no tool is called, so that a short `ttlMs` does not have an idle server polled for ever. */
  #leastLifeMs = SHORTEST_LIFE_MS;
  #timer: NodeJS.Timeout | undefined;

  constructor(onStale: () => void) {
    this.#onStale = onStale;
  }

  /** Keeps a subscription open for as long as the session lasts. */
  async subscribe(client: Client, filter: SubscriptionFilter): Promise<void> {
    const backoff = new Backoff(LONGEST_REOPEN_PAUSE_MS);
    let missedSome = false;
    do {
      try {
        const { closed, honoredFilter } = await client.listen(filter);
        this.#subscribed = Object.values(honoredFilter).includes(true);
        if (missedSome) this.#onStale();
        await closed;
      } catch (error) {
        if (error instanceof ProtocolError && error.code === ProtocolErrorCode.MethodNotFound) return;
      }
      this.#subscribed = false;
      missedSome = true;
    } while (await backoff.pause(this.#stopped.signal));
  }

  listed(ttlMs: number | undefined): void {
    this.#listing = ttlMs === undefined ? undefined : { at: performance.now(), ttlMs };
    this.#schedule();
  }

  used(): void {
    if (this.#leastLifeMs === SHORTEST_LIFE_MS) return;
    this.#leastLifeMs = SHORTEST_LIFE_MS;
    this.#schedule();
  }

  stop(): void {
    this.#stopped.abort();
    clearTimeout(this.#timer);
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    if (!this.#listing || this.#stopped.signal.aborted) return;
    const { at, ttlMs } = this.#listing;
    const leftMs = at + Math.max(ttlMs, this.#leastLifeMs) - performance.now();
    const expire = (): void => {
      this.#listing = undefined;
      // Zero is what a server sends when it has no opinion, and this one will say when its tools change.
      if (ttlMs === 0 && this.#subscribed) return;
      this.#leastLifeMs = Math.min(2 * this.#leastLifeMs, LONGEST_IDLE_LIFE_MS);
      this.#onStale();
    };
    this.#timer = setTimeout(expire, Math.min(Math.max(leftMs, 0), LONGEST_TIMER_MS)).unref();
  }
}
