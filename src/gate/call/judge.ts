/** The ruling on one request: what its tool is allowed, tightened by the rules on its arguments and on flows. */

import { HOST } from "../../audit/events.js";
import { looksPrivate } from "../../policy/addresses.js";
import { type HostRequest, type Ruling, ruleOn } from "../../policy/calls.js";
import type { Label } from "../../policy/config/schema/limiting.js";
import { ruleOnArguments, tightened } from "../../policy/limiting/arguments.js";
import { type Effect, isWebAddress } from "../../policy/limiting/effects.js";
import { DEFAULT_FLOWS, type FlowPolicy, labelsOf, type Received, ruleOnFlow } from "../../policy/limiting/flows.js";
import { FROM_HOST } from "../../policy/operations.js";
import type { Places } from "../../policy/paths.js";
import { keyText } from "../../redact/layout.js";
import type { Proposal } from "../approval/proposal.js";
import type { RememberedAnswers } from "../approval/remembered-answers.js";
import type { Events } from "../events.js";
import type { Effects } from "../flows/effects.js";
import { type HostHistory, timed } from "../flows/host-history.js";
import type { HostProgram } from "../host.js";
import type { Offered } from "./offer.js";
import { pathsFor } from "./rule-paths.js";

interface JudgeParts {
  readonly id: string;
  readonly places: Places;
  readonly host: HostProgram;
  readonly answers: RememberedAnswers;
  readonly effects: Effects;
  readonly history: HostHistory;
  readonly events: Events;
}

/** A request, with the tool or prompt that it names. */
export interface Case {
  readonly proposal: Proposal;
  readonly request: HostRequest;
  readonly item: Offered | undefined;
}

export class Judge {
  readonly #parts: JudgeParts;
  #flows: FlowPolicy = { verdict: DEFAULT_FLOWS, isRequired: true };
  /** Whether it has reached a public host by an answer to a prompt. */
  #online = false;

  constructor(parts: JudgeParts) {
    this.#parts = parts;
    parts.events.on("connection", (record) => {
      const answered = record.decision === "allow" && record.by !== "policy";
      this.#online ||=
        answered && record.rule !== "install" && record.server === parts.id && !looksPrivate(String(record[HOST]));
    });
  }

  /** Takes up the newest approval. What it says of flows needs no restart, so a session's own proposal may be older. */
  follow(proposal: Proposal): void {
    this.#flows = proposal.flows;
    this.#online ||= this.#parts.answers.reachesAHost(proposal);
  }

  /** As much of what the host has had as bears on this server's calls. */
  received(): Received {
    const { verdict } = this.#flows;
    const isOff = verdict === "off" || (verdict === "ask" && this.#parts.host.isPerson);
    return isOff ? {} : this.#parts.history.received();
  }

  rule(given: Case, received = this.received()): Ruling {
    const { proposal, request } = given;
    const { rules } = proposal.entry.permissions;
    const tool = toolOf(request);
    const mayFlow = received.untrusted !== undefined && FROM_HOST[request.method].policy !== "approval";
    return tightened(ruleOn(proposal.permissions, request), [
      ...(rules && tool ? ruleOnArguments(rules, tool, request.arguments, pathsFor(proposal, this.#parts.places)) : []),
      ...(mayFlow ? ruleOnFlow(this.#flows, this.#labels(given, this.effectOf(given)), received) : []),
    ]);
  }

  effectOf({ proposal, request, item }: Case): Effect {
    if (request.method !== "tools/call") return isWebAddress(request.subject ?? "") ? "fetches" : "reads";
    return this.#parts.effects.of({ ...proposal, flows: this.#flows }, item as Offered<"tool">, request.arguments);
  }

  /**
   * Sends a request, and notes what it brings the host: first, since progress and errors are text too, and again after,
   * since it may have gone online. That is noted with flows off too, for the host's other gateways.
   */
  async withFlowTracking<T>(given: Case, send: () => Promise<T>): Promise<T> {
    if (!FROM_HOST[given.request.method].mayElicit) return send();
    const mark = (): Promise<void> | undefined => this.#parts.history.markReceived(this.#labels(given), nameOf(given));
    await mark();
    return send().finally(mark);
  }

  /** `answer` is the result or the error, as the host gets it. */
  noteAddresses(given: Case, answer: unknown): void {
    const { sightings } = this.#parts.history;
    if (!FROM_HOST[given.request.method].mayElicit) return;
    // A result often repeats what was asked for.
    sightings.note(given.request.arguments);
    sightings.note(answer, this.#labels(given).includes("untrusted") ? () => timed(nameOf(given)) : undefined);
  }

  #labels({ proposal, request }: Case, effect: Effect = "reads"): readonly Label[] {
    const { entry, permissions, sandboxed } = proposal;
    return labelsOf({ entry, permissions, sandboxed, flows: this.#flows }, toolOf(request), effect, this.#online);
  }
}

function nameOf({ proposal, request }: Case): string {
  const tool = toolOf(request);
  return `${tool ? keyText(tool) : request.method} on ${proposal.entry.id}`;
}

function toolOf({ method, subject }: HostRequest): string | undefined {
  return method === "tools/call" ? subject : undefined;
}
