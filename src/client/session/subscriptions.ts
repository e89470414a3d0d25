/** The resources whose updates a server was asked for. In 2026-07-28 each needs a stream that is kept open. */
import type { Client, RequestOptions } from "@modelcontextprotocol/client";
import { GateError } from "../../base/errors.js";
import { Backoff } from "../backoff.js";
import { BOUNDS } from "../bounds.js";

const LONGEST_REOPEN_PAUSE_MS = 15_000;

export class ServerSubscriptions {
  readonly #client: Client;
  readonly #onGap: (uri: string) => void;
  readonly #open = new Map<string, AbortController>();

  /** `onGap` is told of a resource that may have changed unheard. */
  constructor(client: Client, onGap: (uri: string) => void) {
    this.#client = client;
    this.#onGap = onGap;
  }

  /** An update may be about a part of what was subscribed to. */
  cover(uri: unknown): boolean {
    return typeof uri === "string" && [...this.#open.keys()].some((each) => uri.startsWith(each));
  }

  async add(uri: string, options: RequestOptions): Promise<object> {
    if (this.#open.has(uri)) return {};
    if (this.#open.size >= BOUNDS.subscriptions) {
      const cause = `The server is at the limit of ${BOUNDS.subscriptions} subscriptions.`;
      throw new GateError("limit_exceeded", cause, "End some of them first.");
    }
    const ended = new AbortController();
    this.#open.set(uri, ended);
    try {
      if (!this.#modern) return await this.#client.subscribeResource({ uri }, options);
      const giveUp = (): void => ended.abort();
      options.signal?.addEventListener("abort", giveUp);
      const { closed } = await this.#listen(uri, ended.signal);
      options.signal?.removeEventListener("abort", giveUp);
      void this.#keepOpen(uri, closed, ended.signal);
      return {};
    } catch (error) {
      this.#open.delete(uri);
      throw error;
    }
  }

  async remove(uri: string, options: RequestOptions): Promise<object> {
    this.#open.get(uri)?.abort();
    this.#open.delete(uri);
    return this.#modern ? {} : this.#client.unsubscribeResource({ uri }, options);
  }

  stop(): void {
    for (const ended of this.#open.values()) ended.abort();
  }

  get #modern(): boolean {
    return this.#client.getProtocolEra() === "modern";
  }

  #listen(uri: string, signal: AbortSignal): ReturnType<Client["listen"]> {
    return this.#client.listen({ resourceSubscriptions: [uri] }, { signal });
  }

  async #keepOpen(uri: string, closed: Promise<unknown>, signal: AbortSignal): Promise<void> {
    const backoff = new Backoff(LONGEST_REOPEN_PAUSE_MS);
    await closed;
    while (await backoff.pause(signal)) {
      const reopened = await this.#listen(uri, signal).catch(() => undefined);
      if (reopened) this.#onGap(uri);
      await reopened?.closed;
    }
  }
}
