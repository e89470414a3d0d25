/** What each of one server's tools does: as the user has said, or else as we propose from its pin. */

import { join } from "node:path";
import * as z from "zod/mini";
import { StateDocument } from "../../base/document.js";
import { stringsIn } from "../../base/values.js";
import { mayHoldCredential } from "../../policy/config/credentials.js";
import { type Effect, isWebAddress, proposedEffect } from "../../policy/limiting/effects.js";
import { overlapsAny, type Places } from "../../policy/paths.js";
import type { Proposal } from "../approval/proposal.js";
import type { Offered } from "../call/offer.js";
import type { Ports } from "../ports.js";

/** From the loosest to the strictest. */
export const CHOICES = ["reads", "fetches", "acts"] as const;

const choiceSchema = z.object({ tool: z.string(), pin: z.string(), effect: z.enum(CHOICES) });
const FORMAT = {
  version: 1,
  schema: z.object({ choices: z.array(choiceSchema) }),
  recovery: "Deleting it forgets which tools you said read or act.",
};

type Tool = Pick<Offered<"tool">, "definition" | "pin">;

export type Choice = z.infer<typeof choiceSchema>;

export class Effects {
  readonly #file: StateDocument<{ choices: Choice[] }>;
  readonly #projectRoot: string;
  readonly #isKnownToRead: Ports["isKnownToRead"];
  /** Each call asks, and the answer takes a walk through the tool's whole schema. */
  readonly #byDefinition = new WeakMap<Tool["definition"], Effect>();

  constructor({ stateRoot, projectRoot }: Places, directory: string, isKnownToRead: Ports["isKnownToRead"]) {
    this.#file = new StateDocument(stateRoot, join(directory, "effects.json"), FORMAT);
    this.#projectRoot = projectRoot;
    this.#isKnownToRead = isKnownToRead;
  }

  /** With no `args`, it is what a call to the tool does at the least. */
  of(proposal: Proposal, tool: Tool, args: unknown = {}): Effect {
    // With no pin, the server could give any tool another meaning at any time.
    if (!proposal.entry.pinTools) return "acts";
    const proposed = this.#proposed(proposal, tool, args);
    const choice = this.#file.current()?.choices.find((each) => each.tool === tool.definition.name);
    if (!choice) return proposed;
    // What the user said was about another definition.
    if (choice.pin !== tool.pin()) return "acts";
    const loosens = CHOICES.indexOf(choice.effect) < CHOICES.indexOf(proposed as Choice["effect"]);
    return loosens && proposal.flows.isRequired ? proposed : choice.effect;
  }

  /** Only `Granting` calls this, with the user's yes. */
  async keep(choices: readonly Choice[]): Promise<void> {
    const isReplaced = (old: Choice): boolean => choices.some(({ tool }) => tool === old.tool);
    await this.#file.update((stored) => ({
      choices: [...(stored?.choices.filter((old) => !isReplaced(old)) ?? []), ...choices],
    }));
  }

  #proposed(proposal: Proposal, { definition }: Tool, args: unknown): Effect {
    if (this.#isKnownToRead(proposal, definition.name)) return "reads";
    const effect = this.#byDefinition.get(definition) ?? proposedEffect(definition);
    this.#byDefinition.set(definition, effect);
    if (effect === "edits") return this.#keepsFilesHere(proposal) ? "edits" : "acts";
    // A parameter of any name may take a URL.
    return effect === "reads" && [...stringsIn(args)].some(isWebAddress) ? "fetches" : effect;
  }

  /** A server with a login may mean the files of its service. */
  #keepsFilesHere({ entry, permissions, sandboxed }: Proposal): boolean {
    return sandboxed && overlapsAny(permissions.write, this.#projectRoot) && !mayHoldCredential(entry);
  }
}
