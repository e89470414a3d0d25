/** The ruling on one request: what its tool is allowed, tightened by the rules on its arguments and on flows. */

import { HOST } from "../audit/events.js";
import type { Label } from "../config/limiting.js";
import type { Approved } from "../consent/consent.js";
import type { Events } from "../core/events.js";
import type { Using } from "../launch/route.js";
import { looksPrivate } from "../policy/addresses.js";
import { ruleOnArguments, strictest } from "../policy/arguments.js";
import type { Ruling } from "../policy/calls.js";
import { labelsOf, ruleOnFlow } from "../policy/flows.js";
import type { Flows } from "./flows.js";
import { pathsFor } from "./rule-paths.js";

export class Judge {
  readonly #parts: Using<"project" | "store">;
  readonly #flows: Flows;
  #online = false;

  constructor(id: string, parts: Using<"project" | "store">, flows: Flows, events: Events) {
    this.#parts = parts;
    this.#flows = flows;
    events.on("audit", (record) => {
      const answered = record.type === "connection" && record.decision === "allow" && record.by !== "policy";
      this.#online ||= answered && record.server === id && !looksPrivate(String(record[HOST]));
    });
  }

  /** `tool` is absent for a request that is not a tool call. */
  rule(approved: Approved, byName: Ruling, tool: string | undefined, args: object): Ruling {
    const { rules } = approved.entry.permissions;
    const { verdict } = this.#flows;
    if (byName.verdict === "deny" || (!rules && !verdict)) return byName;
    return strictest(
      byName,
      ...(rules && tool ? ruleOnArguments(rules, tool, args, pathsFor(approved, this.#parts.project.places)) : []),
      ...(verdict ? ruleOnFlow(verdict, this.#labels(approved, tool), this.#flows.received()) : []),
    );
  }

  /** Notes what the host gets from this request. Called before it is sent, and again before its answer is passed on. */
  note(approved: Approved, tool: string | undefined): Promise<void> | undefined {
    const { id } = approved.entry;
    return this.#flows.verdict && this.#flows.expect(this.#labels(approved, tool), tool ? `${tool} on ${id}` : id);
  }

  #labels(approved: Approved, tool: string | undefined): readonly Label[] {
    const remembered = this.#parts.store.consent
      .alwaysAnswers(approved)
      .some((answer) => answer.startsWith("network "));
    return labelsOf(approved, tool, this.#online || remembered);
  }
}
