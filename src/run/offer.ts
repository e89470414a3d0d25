/** A server's tools as the gateway offers them: named, ruled on, and without those that pins or rules hold back. */

import type { GatedTool, ToolReference } from "../api.js";
import { closest } from "../config/suggest.js";
import type { Pinned } from "../consent/pins.js";
import { GateError } from "../errors.js";
import { type Ruling, ruleOnTool } from "../policy/calls.js";
import { digestOf } from "../policy/digest.js";
import { nameTools } from "../policy/names.js";
import type { Permissions } from "../policy/permissions.js";
import type { Listing, ToolDefinition } from "../policy/pins.js";

export interface OfferedTool {
  readonly name: string;
  readonly definition: ToolDefinition;
  readonly ruling: Ruling;
  readonly withheld: boolean;
  /** The digest of its pin, which does not change with what is masked in it. */
  pin(): string;
}

export interface OfferSource {
  readonly server: string;
  readonly servers: readonly string[];
  readonly permissions: Permissions;
  readonly sandboxed: boolean;
  readonly listing: Listing;
  /** Absent when the entry opts out of pins. */
  readonly drift: Pinned | undefined;
}

export class Offer {
  readonly tools: readonly GatedTool[];
  readonly instructions: string | undefined;
  readonly #server: string;
  readonly #byName = new Map<string, OfferedTool>();
  readonly #byTool = new Map<string, OfferedTool>();

  constructor({ server, servers, permissions, sandboxed, listing, drift }: OfferSource) {
    this.#server = server;
    this.instructions = drift?.instructionsChanged ? undefined : listing.instructions;
    const available = drift?.unchanged ?? listing.tools;
    const add = (definitions: readonly ToolDefinition[], withheld: boolean): void => {
      const names = nameTools(
        server,
        definitions.map(({ name }) => name),
        servers,
      );
      for (const definition of definitions) {
        const name = names.get(definition.name) as string;
        const pin = (): string =>
          digestOf(drift?.pinned.tools.find((each) => each.name === definition.name) ?? definition);
        const tool = { name, definition, withheld, pin, ruling: ruleOnTool(permissions.tools, definition.name) };
        this.#byTool.set(definition.name, tool);
        if (!this.#byName.has(name)) this.#byName.set(name, tool);
      }
    };
    // Named apart, so that a withheld tool cannot rename or shadow one that is on offer.
    add(available, false);
    add(drift?.withheld.map(({ live }) => live) ?? [], true);

    const { trustMode } = permissions;
    this.tools = [...this.#byTool.values()]
      .filter(({ withheld, ruling }) => !withheld && ruling.verdict !== "deny")
      .map(({ name, definition, ruling }) => ({
        name,
        server,
        tool: definition.name,
        description: definition.description ?? definition.title ?? "",
        inputSchema: structuredClone(definition.inputSchema),
        trustMode,
        asks: ruling.verdict === "ask",
        readOnly: trustMode === "safe" && sandboxed && ruling.verdict === "allow",
      }));
  }

  find(reference: ToolReference): OfferedTool | undefined {
    return typeof reference === "string" ? this.#byName.get(reference) : this.#byTool.get(reference.tool);
  }

  unknown(reference: ToolReference): GateError {
    const [wanted, key] =
      typeof reference === "string" ? [reference, "name" as const] : [reference.tool, "tool" as const];
    const guess = closest(
      wanted,
      this.tools.map((tool) => tool[key]),
    );
    const list = `Run soba-gate tools ${this.#server}`;
    const hint = guess ? `Did you mean "${guess}"? ${list}` : list;
    return new GateError("unknown_tool", `"${this.#server}" has no tool "${wanted}".`, hint);
  }
}
