/** Compares what a server offers now with what it offered when it was pinned. The comparison can only withhold. */
import { digestOf } from "./digest.js";

/** Everything about a tool that can reach a model. */
export interface ToolDefinition {
  readonly name: string;
  readonly title?: string;
  readonly description?: string;
  readonly inputSchema: Readonly<Record<string, unknown>>;
  readonly outputSchema?: Readonly<Record<string, unknown>>;
  readonly annotations?: Readonly<Record<string, unknown>>;
}

export interface Listing {
  readonly instructions?: string;
  readonly tools: readonly ToolDefinition[];
  /** Of each part that is masked above, as the server sent it. What is masked depends on which other servers run. */
  readonly digests?: readonly string[];
}

export interface Drift {
  readonly unchanged: readonly ToolDefinition[];
  readonly withheld: readonly { readonly pinned: ToolDefinition | undefined; readonly live: ToolDefinition }[];
  readonly instructionsChanged: boolean;
}

/** What `Listing.digests` holds for one part: the digest as shown, then the digest as sent. */
export function digestPair(shown: unknown, sent: unknown): string {
  return `${digestOf(shown)} ${digestOf(sent)}`;
}

/** A part is unchanged if a model would be shown the same, or the server sent the same. */
export function compareListings(pinned: Listing, live: Listing): Drift {
  const [pinnedAsSent, liveAsSent] = [asSent(pinned), asSent(live)];
  const same = (pin: unknown, part: unknown): boolean => {
    if (pin === part) return true;
    const [before, now] = [digestOf(pin), digestOf(part)];
    return before === now || (pinnedAsSent.get(before) ?? before) === (liveAsSent.get(now) ?? now);
  };
  const pins = new Map(pinned.tools.map((tool) => [tool.name, tool]));
  const unchanged: ToolDefinition[] = [];
  const withheld: Drift["withheld"][number][] = [];
  for (const tool of live.tools) {
    const pin = pins.get(tool.name);
    if (pin && same(pin, tool)) unchanged.push(tool);
    else withheld.push({ pinned: pin, live: tool });
  }
  return { unchanged, withheld, instructionsChanged: !same(pinned.instructions ?? "", live.instructions ?? "") };
}

function asSent({ digests = [] }: Listing): Map<string, string> {
  return new Map(digests.map((pair) => pair.split(" ") as [string, string]));
}
