/** One server's pins: its first listing ever, and each change to it that the user has accepted since. */
import { digestOf } from "../policy/digest.js";
import { compareListings, type Drift, type Listing } from "../policy/pins.js";
import type { Answer } from "./api.js";
import { type Context, recordAfterwards } from "./context.js";
import type { ServerRecords } from "./records.js";

export interface Pinned extends Drift {
  readonly pinned: Listing;
  readonly live: Listing;
}

export class Pins {
  readonly #document: ServerRecords["pins"];
  readonly #server: string;
  readonly #context: Context;
  #acceptedForSession: Listing | undefined;

  constructor(records: ServerRecords, server: string, context: Context) {
    this.#document = records.pins;
    this.#server = server;
    this.#context = context;
  }

  /** Compares `live`, or else the last listing that any process saw, with the pins. */
  compare(live?: Listing): Pinned | undefined {
    const stored = this.#document.read();
    if (!stored) return undefined;
    const pinned = this.#acceptedForSession ?? stored.pinned;
    const listing = live ?? stored.latest ?? stored.pinned;
    return { ...compareListings(pinned, listing), pinned, live: listing };
  }

  /** Pins a first listing. A later one that differs is kept beside the pins, for `approve` to show. */
  async observe(live: Listing): Promise<void> {
    const digest = digestOf(live);
    const known = this.#document.read();
    if (known && digestOf(known.latest ?? known.pinned) === digest) return;
    const stored = await this.#document.update((current) => {
      if (!current) return { pinned: live };
      return digestOf(current.pinned) === digest
        ? { pinned: current.pinned }
        : { pinned: current.pinned, latest: live };
    });
    const drift = compareListings(stored?.pinned ?? live, live);
    const tools = stored?.pinned === live ? live.tools : drift.withheld.map((change) => change.live);
    if (tools.length === 0 && !drift.instructionsChanged) return;
    const action = stored?.pinned === live ? "pinned" : "withheld";
    recordAfterwards(this.#context, {
      type: "pins",
      server: this.#server,
      action,
      tools: tools.map(({ name }) => name),
    });
  }

  /** Accepts the listing that the user was shown, even if the server has moved on since. */
  async accept(shown: Listing, answer: Answer): Promise<void> {
    if (answer !== "always") {
      this.#acceptedForSession = shown;
      return;
    }
    this.#acceptedForSession = undefined;
    await this.#document.update((current) => {
      // A tool that is absent for now keeps its pin, so that it can come back unchanged.
      const names = new Set(shown.tools.map(({ name }) => name));
      const absent = current?.pinned.tools.filter(({ name }) => !names.has(name)) ?? [];
      return { pinned: { ...shown, tools: [...shown.tools, ...absent] }, latest: current?.latest ?? shown };
    });
  }
}

export function needsAccepting(drift: Drift | undefined): boolean {
  return drift !== undefined && (drift.withheld.length > 0 || drift.instructionsChanged);
}
