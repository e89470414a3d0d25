/** One server's pins: its first listing ever, and each change to it that the user has accepted since. */
import type { Answer } from "../api.js";
import type { Outlet } from "../core/outlet.js";
import type { Recorder } from "../core/recorder.js";
import { digestOf } from "../policy/digest.js";
import { compareListings, type Drift, digestPair, type Listing } from "../policy/pins.js";
import type { ServerFiles } from "./store.js";

export interface Pinned extends Drift {
  readonly pinned: Listing;
  readonly live: Listing;
}

export class Pins {
  readonly #file: ServerFiles["pins"];
  #acceptedForSession: Listing | undefined;

  constructor(file: ServerFiles["pins"]) {
    this.#file = file;
  }

  /** Compares `live`, or else the last listing that any process saw, with the pins. */
  compare(live?: Listing): Pinned | undefined {
    const stored = this.#file.read();
    if (!stored) return undefined;
    const pinned = this.#acceptedForSession ?? stored.pinned;
    const listing = live ?? stored.latest ?? stored.pinned;
    return { ...compareListings(pinned, listing), pinned, live: listing };
  }

  /** Pins a first listing. A later one that differs is kept beside the pins, for `approve` to show. */
  async observe(sent: Listing, live: Listing, outlet: Outlet, recorder: Recorder): Promise<void> {
    const digest = digestOf(live);
    const known = this.#file.read();
    if (known && digestOf(known.latest ?? known.pinned) === digest) return;
    const stored = await this.#file.update((current) => {
      const pinned = current ? withNamesRestored(current.pinned, sent, outlet) : live;
      return digestOf(pinned) === digest ? { pinned } : { pinned, latest: live };
    });
    const first = stored?.pinned === live;
    const drift = compareListings(stored?.pinned ?? live, live);
    const tools = (first ? live.tools : drift.withheld.map((change) => change.live)).map(({ name }) => name);
    if (tools.length > 0 || drift.instructionsChanged)
      recorder.after({ type: "pins", action: first ? "pinned" : "withheld", tools });
  }

  /** Accepts the listing that the user was shown, even if the server has moved on since. */
  async accept(shown: Listing, answer: Answer): Promise<void> {
    this.#acceptedForSession = answer === "always" ? undefined : shown;
    if (answer !== "always") return;
    await this.#file.update((current) => {
      // A tool that is absent for now keeps its pin, so that it can come back unchanged.
      const names = new Set(shown.tools.map(({ name }) => name));
      const absent = current?.pinned.tools.filter(({ name }) => !names.has(name)) ?? [];
      return { pinned: { ...shown, tools: [...shown.tools, ...absent] }, latest: current?.latest ?? shown };
    });
  }
}

/** A listing with known credentials masked, as it may be offered and stored. A tool whose name holds one is left out. */
export function shownListing({ instructions, tools }: Listing, outlet: Outlet): Listing {
  const digests: string[] = [];
  const shown = <T>(sent: T, mend = (masked: T): T => masked): T => {
    const masked = outlet.data(sent);
    if (masked === sent) return sent;
    digests.push(digestPair(mend(masked), sent));
    return mend(masked);
  };
  return {
    ...(instructions && { instructions: shown(instructions) }),
    tools: tools
      .filter(({ name }) => outlet.canShow(name))
      .map((tool) => shown(tool, (masked) => ({ ...masked, name: tool.name }))),
    ...(digests.length > 0 && { digests }),
  };
}

export function needsAccepting(drift: Drift | undefined): boolean {
  return drift !== undefined && (drift.withheld.length > 0 || drift.instructionsChanged);
}

/** Migrates pins of 0.1.0, which masked even a password such as "postgres" in names and text, and kept no digests. */
function withNamesRestored(pinned: Listing, sent: Listing, outlet: Outlet): Listing {
  if (pinned.digests) return pinned;
  const digests: string[] = [];
  const sentAs = new Map(sent.tools.map((tool) => [digestOf(outlet.asFirstPinned(tool)), tool]));
  const tools = pinned.tools.map((pin) => {
    const tool = sentAs.get(digestOf(pin));
    if (!tool || digestOf(tool) === digestOf(pin) || !outlet.canShow(tool.name)) return pin;
    digests.push(digestPair({ ...pin, name: tool.name }, tool));
    return { ...pin, name: tool.name };
  });
  const { instructions } = sent;
  if (instructions !== pinned.instructions && outlet.asFirstPinned(instructions) === pinned.instructions)
    digests.push(digestPair(pinned.instructions, instructions));
  return digests.length > 0 ? { ...pinned, tools, digests } : pinned;
}
