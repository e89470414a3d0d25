/** One server's pins: its first listing ever, and each change to it that the user has accepted since. */

import { digestOf } from "../../base/digest.js";
import {
  type Ability,
  compareListings,
  type Drift,
  digestPair,
  entriesOf,
  keyOf,
  type Listing,
} from "../../policy/pins.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import type { Answer } from "../api.js";
import type { Recorder } from "../reporter.js";
import type { ServerFiles } from "../servers/store.js";

export interface Pinned extends Drift {
  readonly pinned: Listing;
  readonly live: Listing;
}

interface Witnesses {
  readonly sanitizer: Sanitizer;
  readonly recorder: Recorder;
}

type Keyed = Parameters<typeof keyOf>[0];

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

  /** What the pinned tools were listed under, if `live` has new ones that a wider declaration may account for. */
  narrowerDeclaration(live: Listing): readonly Ability[] | undefined {
    const pinned = this.#file.read()?.pinned;
    if (!pinned || live.declared?.every((ability) => declaredFor(pinned).includes(ability))) return undefined;
    return without(live.tools, pinned.tools).length > 0 ? declaredFor(pinned) : undefined;
  }

  /**
   * Pins a first listing, and whatever could not be seen when that was made. A later one that differs is kept beside
   * the pins, for `approve` to show. `narrower` is what the server lists under `narrowerDeclaration`.
   */
  async observe(sent: Listing, live: Listing, { sanitizer, recorder }: Witnesses, narrower?: Listing): Promise<void> {
    const digest = digestOf(live);
    const known = this.#file.read();
    if (known && digestOf(known.latest ?? known.pinned) === digest) return;
    let before: Listing = { tools: [] };
    const stored = await this.#file.update((current) => {
      if (!current) return { pinned: live };
      before = withNamesRestored(current.pinned, sent, sanitizer);
      const unseen = narrower ? without(live.tools, [...narrower.tools, ...(current.latest?.tools ?? [])]) : [];
      const pinned = withFirstSights(before, live, unseen);
      return digestOf(pinned) === digest ? { pinned } : { pinned, latest: live };
    });
    const pinned = stored?.pinned ?? live;
    const { withheld, instructionsChanged } = compareListings(pinned, live);
    const [now, earlier] = [pinned, before].map((listing) => entriesOf(listing).map(({ definition }) => definition));
    const added = without(now ?? [], earlier ?? []).map(keyOf);
    if (added.length > 0) recorder.after({ type: "pins", action: "pinned", tools: added });
    if (withheld.length > 0 || instructionsChanged)
      recorder.after({ type: "pins", action: "withheld", tools: withheld.map((change) => keyOf(change.live)) });
  }

  /** Accepts the listing that the user was shown, even if the server has moved on since. */
  async accept(shown: Listing, answer: Answer): Promise<void> {
    this.#acceptedForSession = answer === "always" ? undefined : shown;
    if (answer !== "always") return;
    await this.#file.update((current) => {
      // What is absent for now keeps its pin, so that it can come back unchanged.
      const old = current?.pinned ?? shown;
      const both = <T extends Keyed>(now?: readonly T[], then?: readonly T[], present: readonly Keyed[] = now ?? []) =>
        (now ?? then) && [...(now ?? []), ...without(then ?? [], present)];
      const pinned = {
        ...shown,
        tools: both(shown.tools, old.tools) ?? [],
        extras: both(shown.extras, old.extras, shown.tools),
        prompts: both(shown.prompts, old.prompts),
        templates: both(shown.templates, old.templates),
        declared: declaredFor(old, shown),
      };
      return { pinned, latest: current?.latest ?? shown };
    });
  }
}

/** A listing with known credentials masked, as it may be offered and stored. What has one in its name is left out. */
export function shownListing(listing: Listing, sanitizer: Sanitizer): Listing {
  const { instructions, tools, extras, prompts, templates } = listing;
  const digests: string[] = [];
  const shown = <T>(sent: T, mend = (masked: T): T => masked): T => {
    const masked = sanitizer.data(sent);
    if (masked === sent) return sent;
    digests.push(digestPair(mend(masked), sent));
    return mend(masked);
  };
  const each = <T extends Keyed>(items: readonly T[] = []): T[] =>
    items
      .filter((item) => sanitizer.canShow(keyOf(item)))
      .map((item) => shown(item, (masked) => (item.uriTemplate ? masked : { ...masked, name: item.name })));
  return {
    ...listing,
    ...(instructions && { instructions: shown(instructions) }),
    tools: each(tools),
    extras: each(extras),
    ...(prompts && { prompts: each(prompts) }),
    ...(templates && { templates: each(templates) }),
    ...(digests.length > 0 && { digests }),
  };
}

export function needsAccepting(drift: Drift | undefined): boolean {
  return drift !== undefined && (drift.withheld.length > 0 || drift.instructionsChanged);
}

/** Adds the kinds that these pins are too old to have, and the `unseen` tools. Nothing that is pinned changes. */
function withFirstSights(pinned: Listing, live: Listing, unseen: Listing["tools"]): Listing {
  const added = without(unseen, pinned.tools);
  const names = new Set(added.map(({ name }) => name));
  const addedExtras = live.extras?.filter(({ name }) => names.has(name)) ?? [];
  const grows = added.length > 0 || !pinned.extras;
  return {
    ...pinned,
    tools: [...pinned.tools, ...added],
    extras: pinned.extras ? [...pinned.extras, ...addedExtras] : live.extras,
    prompts: pinned.prompts ?? live.prompts,
    templates: pinned.templates ?? live.templates,
    ...(grows && live.digests && { digests: [...live.digests, ...(pinned.digests ?? [])] }),
    capabilities: live.capabilities,
    declared: declaredFor(pinned, live),
  };
}

/** All that was declared for any of these. 0.1.0 declared forms alone. */
function declaredFor(...listings: Listing[]): Ability[] {
  return [...new Set(listings.flatMap(({ declared }): readonly Ability[] => declared ?? ["form"]))];
}

function without<T extends Keyed>(items: readonly T[], others: readonly Keyed[]): T[] {
  const keys = new Set(others.map(keyOf));
  return items.filter((item) => !keys.has(keyOf(item)));
}

/** Migrates pins of 0.1.0, which masked even a password such as "postgres" in names and text, and kept no digests. */
function withNamesRestored(pinned: Listing, sent: Listing, sanitizer: Sanitizer): Listing {
  if (pinned.digests) return pinned;
  const digests: string[] = [];
  const sentAs = new Map(sent.tools.map((tool) => [digestOf(sanitizer.asFirstPinned(tool)), tool]));
  const tools = pinned.tools.map((pin) => {
    const tool = sentAs.get(digestOf(pin));
    if (!tool || digestOf(tool) === digestOf(pin) || !sanitizer.canShow(tool.name)) return pin;
    digests.push(digestPair({ ...pin, name: tool.name }, tool));
    return { ...pin, name: tool.name };
  });
  const { instructions } = sent;
  if (instructions !== pinned.instructions && sanitizer.asFirstPinned(instructions) === pinned.instructions)
    digests.push(digestPair(pinned.instructions, instructions));
  return digests.length > 0 ? { ...pinned, tools, digests } : pinned;
}
