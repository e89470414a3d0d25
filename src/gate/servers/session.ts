/** One live connection to an approved server, and the tools that it offers. */

import { setTimeout as sleep } from "node:timers/promises";
import { asGateError, type ErrorCode } from "../../base/errors.js";
import type { Connection } from "../../client/connection.js";
import type { Listing } from "../../policy/pins.js";
import type { Approved } from "../approval/approved.js";
import type { Pins } from "../approval/pins.js";
import type { Proposal } from "../approval/proposal.js";
import type { Offer } from "../call/offer.js";
import type { Reporter } from "../reporter.js";
import type { Connector } from "../start/connector.js";
import type { Started } from "../start/start.js";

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

export interface SessionParts {
  readonly pins: Pins;
  readonly reporter: Reporter;
  offerOf(proposal: Proposal, listing: Listing): Offer;
  offerChanged(): void;
  /** Gives the session up. */
  degrade(session: Session, why: unknown): void;
}

export class Session {
  /** It is released when the connection closes. */
  readonly approved: Approved;
  readonly connector: Connector;
  readonly connection: Connection;
  listing: Listing;
  offer: Offer;
  /** From the notice of a change until the new listing is compared with the pins, no tool is known to be unchanged. */
  stale = false;
  #relisting: Promise<void> | undefined;
  readonly #parts: SessionParts;

  constructor(approved: Approved, { connector, connection, listing }: Started, parts: SessionParts) {
    this.approved = approved;
    this.connector = connector;
    this.connection = connection;
    this.listing = listing;
    this.#parts = parts;
    this.offer = parts.offerOf(this.proposal, listing);
    this.connection.onListChanged = () => this.#relistSoon(0);
    if (this.#changed) this.#relistSoon(0);
  }

  get proposal(): Proposal {
    return this.approved.proposal;
  }

  /** Works the offer out again, after a change to the listing, the pins or the set of servers. */
  reoffer(): void {
    try {
      this.offer = this.#parts.offerOf(this.proposal, this.listing);
      this.#parts.offerChanged();
    } catch (error) {
      // With its pins unreadable, none of its tools is known to be unchanged.
      this.#parts.degrade(this, error);
    }
  }

  /** Waits for the listing that is under way or due. A server that keeps announcing changes may be stale again by then. */
  async refreshed(): Promise<void> {
    await this.#relisting;
    if (!this.stale || this.#relisting) return;
    this.#relistSoon(0, []);
    await this.#relisting;
  }

  get #changed(): boolean {
    return this.connection.toolsChanged || this.connection.resourcesChanged;
  }

  /** One listing at a time. After each comes a longer pause, so that a server which keeps announcing changes cannot keep us busy. */
  #relistSoon(pauseMs: number, tolerated = PASSING): void {
    // No call waits for a change to resources, which some servers announce all the time.
    this.stale ||= this.connection.toolsChanged;
    this.#relisting ??= (async () => {
      const { pins, reporter } = this.#parts;
      await sleep(pauseMs);
      const startedAt = performance.now();
      try {
        if (this.connection.resourcesChanged) reporter.notification("notifications/resources/list_changed", {});
        this.listing = await pins.take(await this.connection.list(), this.proposal.entry, reporter);
        this.stale = false;
        this.reoffer();
      } catch (error) {
        if (!tolerated.includes(asGateError(error).code)) return this.#parts.degrade(this, error);
      }
      this.#relisting = undefined;
      const pause = Math.max(RELIST_PAUSE_MS, 3 * (performance.now() - startedAt));
      if (!this.stale && this.#changed) this.#relistSoon(Math.min(pause, 2_000));
    })();
  }
}
