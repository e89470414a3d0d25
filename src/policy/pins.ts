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
}

export interface Drift {
  readonly unchanged: readonly ToolDefinition[];
  readonly withheld: readonly { readonly pinned: ToolDefinition | undefined; readonly live: ToolDefinition }[];
  readonly instructionsChanged: boolean;
}

export function compareListings(pinned: Listing, live: Listing): Drift {
  const pins = new Map(pinned.tools.map((tool) => [tool.name, tool]));
  const unchanged: ToolDefinition[] = [];
  const withheld: Drift["withheld"][number][] = [];
  for (const tool of live.tools) {
    const pin = pins.get(tool.name);
    if (pin && (pin === tool || digestOf(pin) === digestOf(tool))) unchanged.push(tool);
    else withheld.push({ pinned: pin, live: tool });
  }
  return { unchanged, withheld, instructionsChanged: (pinned.instructions ?? "") !== (live.instructions ?? "") };
}
