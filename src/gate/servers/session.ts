/** One live connection to an approved server, and the tools that it offers. */
import { setTimeout as sleep } from "node:timers/promises";
import { asGateError, type ErrorCode } from "../../base/errors.js";
import type { Connection } from "../../client/connection.js";
import type { Listing } from "../../policy/pins.js";
import type { Approved } from "../approval/approvals.js";
import type { Offer } from "../call/offer.js";
import { passOn } from "../callbacks/notifications.js";
import type { Route, Using } from "../start/connector.js";
import { pin, type Started } from "../start/start.js";

const RELIST_PAUSE_MS = 100;
/** A listing that fails like this between calls takes no tool away. The next call lists again first. */
const PASSING: readonly ErrorCode[] = [
  "unreachable",
  "timeout",
  "http_429",
  "http_error",
  "session_expired",
  "stream_ended",
];

type SessionParts = Using<"config" | "store" | "sanitizer" | "recorder" | "events">;

interface Keeper {
  offerOf(approved: Approved, listing: Listing): Offer;
  offerChanged(): void;
  unusable(session: Session, why: unknown): void;
}

export class Session {
  readonly approved: Approved;
  readonly route: Route;
  readonly connection: Connection;
  listing: Listing;
  offer: Offer;
  /** Of the stored consent, when that was last seen to hold. */
  consentStamp: string;
  /** From the news of a change until the new listing is compared with the pins, no tool is known to be unchanged. */
  stale = false;
  #relisting: Promise<void> | undefined;
  readonly #parts: SessionParts;
  readonly #keeper: Keeper;

  constructor(started: Started, consentStamp: string, parts: SessionParts, keeper: Keeper) {
    this.route = started.route;
    this.approved = started.route.approved;
    this.connection = started.connection;
    this.listing = started.listing;
    this.consentStamp = consentStamp;
    this.#parts = parts;
    this.#keeper = keeper;
    this.offer = keeper.offerOf(this.approved, this.listing);
    this.connection.onListChanged = () => this.#relistSoon(0);
    if (this.#changed) this.#relistSoon(0);
  }

  /** Works the offer out again, after a change to the listing, the pins or the set of servers. */
  reoffer(): void {
    try {
      this.offer = this.#keeper.offerOf(this.approved, this.listing);
      this.#keeper.offerChanged();
    } catch (error) {
      // With its pins unreadable, none of its tools is known to be unchanged.
      this.#keeper.unusable(this, error);
    }
  }

  /** Resolves once the listing is current, or the session has been given up. */
  async refreshed(): Promise<void> {
    await this.#relisting;
    if (!this.stale || this.#relisting) return;
    this.#relistSoon(0, []);
    await this.#relisting;
  }

  get #changed(): boolean {
    return this.connection.toolsChanged || this.connection.resourcesChanged;
  }

  /** One listing at a time. A server that keeps announcing changes waits longer than it keeps us busy. */
  #relistSoon(pauseMs: number, borne = PASSING): void {
    // No call waits for a change to resources, which some servers announce all the time.
    this.stale ||= this.connection.toolsChanged;
    this.#relisting ??= (async () => {
      await sleep(pauseMs);
      const startedAt = performance.now();
      try {
        if (this.connection.resourcesChanged) passOn(this.#parts, "notifications/resources/list_changed", {});
        this.listing = await pin(this.#parts, this.approved, await this.connection.list());
        this.stale = false;
        this.reoffer();
      } catch (error) {
        if (!borne.includes(asGateError(error).code)) return this.#keeper.unusable(this, error);
      }
      this.#relisting = undefined;
      const pause = Math.max(RELIST_PAUSE_MS, 3 * (performance.now() - startedAt));
      if (!this.stale && this.#changed) this.#relistSoon(Math.min(pause, 2_000));
    })();
  }
}
