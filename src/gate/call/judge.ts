/** The ruling on one request: what its tool is allowed, tightened by the rules on its arguments and on flows. */

import { HOST } from "../../audit/events.js";
import { looksPrivate } from "../../policy/addresses.js";
import { type HostRequest, type Ruling, ruleOn } from "../../policy/calls.js";
import type { Label } from "../../policy/config/schema/limiting.js";
import { ruleOnArguments, tightened } from "../../policy/limiting/arguments.js";
import { labelsOf, type Received, ruleOnFlow } from "../../policy/limiting/flows.js";
import { FROM_HOST } from "../../policy/operations.js";
import type { Places } from "../../policy/paths.js";
import { keyText } from "../../redact/layout.js";
import type { Proposal } from "../approval/proposal.js";
import type { RememberedAnswers } from "../approval/remembered-answers.js";
import type { Events } from "../events.js";
import type { Flows } from "./flows.js";
import { pathsFor } from "./rule-paths.js";

export class Judge {
  readonly #places: Places;
  readonly #answers: RememberedAnswers;
  readonly #flows: Flows;
  /** Whether it has reached a public host by an answer to a prompt. */
  #online = false;

  constructor(id: string, places: Places, answers: RememberedAnswers, flows: Flows, events: Events) {
    this.#places = places;
    this.#answers = answers;
    this.#flows = flows;
    events.on("audit", (record) => {
      const answered = record.type === "connection" && record.decision === "allow" && record.by !== "policy";
      this.#online ||=
        answered && record.rule !== "install" && record.server === id && !looksPrivate(String(record[HOST]));
    });
  }

  /** What the host has had so far. */
  received(): Received {
    return this.#flows.verdict ? this.#flows.received() : {};
  }

  rule(proposal: Proposal, request: HostRequest, received = this.received()): Ruling {
    const { rules } = proposal.entry.permissions;
    const { verdict } = this.#flows;
    const tool = toolOf(request);
    const { policy } = FROM_HOST[request.method];
    const carriesWords = policy === "tool" || policy === "trustMode";
    return tightened(ruleOn(proposal.permissions, request), [
      ...(rules && tool ? ruleOnArguments(rules, tool, request.arguments, pathsFor(proposal, this.#places)) : []),
      ...(verdict && carriesWords ? ruleOnFlow(verdict, this.#labels(proposal, tool), received) : []),
    ]);
  }

  /** Sends a request, and notes what it brings the host: first, since progress and errors are text too, and again after. */
  withFlowTracking<T>(proposal: Proposal, request: HostRequest, send: () => Promise<T>): Promise<T> {
    if (!this.#flows.verdict || !FROM_HOST[request.method].mayElicit) return send();
    const tool = toolOf(request);
    const note = (): Promise<void> =>
      this.#flows.markReceived(
        this.#labels(proposal, tool),
        `${tool ? keyText(tool) : request.method} on ${proposal.entry.id}`,
      );
    return note().then(() => send().finally(note));
  }

  #labels(proposal: Proposal, tool: string | undefined): readonly Label[] {
    const remembered = this.#answers.always(proposal).some((answer) => answer.startsWith("network "));
    return labelsOf(proposal, tool, this.#online || remembered);
  }
}

function toolOf({ method, subject }: HostRequest): string | undefined {
  return method === "tools/call" ? subject : undefined;
}
