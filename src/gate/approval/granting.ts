/** Giving and withdrawing consent. Only the user reaches this: no tool leads here. The caller words the question. */

import type { ApproveEvent } from "../../audit/events.js";
import type { Receipt } from "../../audit/log.js";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { grantsIn, type Permissions } from "../../policy/permissions.js";
import type { Prompt } from "../api.js";
import type { Choice, Effects } from "../flows/effects.js";
import type { Answered, Asker } from "../prompts/asker.js";
import { aboutServer } from "../prompts/wording.js";
import type { Reporter } from "../reporter.js";
import type { Approvals } from "./approvals.js";
import { barred } from "./ceilings.js";
import type { Approval } from "./consent-file.js";
import type { Pinned, Pins } from "./pins.js";
import type { Proposal } from "./proposal.js";

export interface Asking {
  /** Replaces the gateway's prompt for this question. */
  readonly prompt?: Prompt;
  /** For the audit log, when `prompt` is `--yes` rather than a person. */
  readonly answeredBy?: "flag";
}

export interface Wording {
  readonly kind: "approve" | "pins";
  readonly title: string;
  readonly text: string;
}

export type Yes = Required<Pick<Answered, "answer" | "by">>;

interface GrantingParts {
  readonly approvals: Approvals;
  readonly pins: Pins;
  readonly asker: Asker;
  readonly effects: Effects;
  readonly reporter: Reporter;
  onRevoke(): void;
}

export class Granting {
  readonly #parts: GrantingParts;

  constructor(parts: GrantingParts) {
    this.#parts = parts;
  }

  /** Nobody is asked about what a ceiling forbids. */
  async ask(proposal: Proposal, given: Wording, { prompt, answeredBy }: Asking): Promise<Answered> {
    this.#refuseBarred(proposal);
    const wording = this.#parts.reporter.sanitizer.review(given).shown;
    const answered = await this.#parts.asker.ask(
      { ...aboutServer(proposal), ...wording, fullText: wording.text },
      prompt,
    );
    return answered.allowed && answeredBy ? { ...answered, by: answeredBy } : answered;
  }

  /** The same, for a question that must have a yes. */
  async insist(proposal: Proposal, wording: Wording, asking: Asking): Promise<Yes> {
    const { answer, by } = await this.ask(proposal, wording, asking);
    if (answer) return { answer, by };
    const { id } = proposal.entry;
    const what =
      wording.kind === "pins" ? `The changed tools of "${id}" were not accepted` : `"${id}" was not approved`;
    if (by === "user")
      throw new GateError("not_approved", `${what}.`, advise`To look again, run ${cli(`approve ${id}`)}`);
    throw new GateError(
      "not_approved",
      `${what}: there is nobody to ask.`,
      "Only the user can answer this, by running the command in their own terminal.",
    );
  }

  /** `previous` stays valid beside it until `Approvals.forgetPrevious`. `had` is what that gave. */
  async approve(proposal: Proposal, yes: Yes, previous?: Approval, had?: Permissions): Promise<void> {
    this.#refuseBarred(proposal);
    await this.#parts.approvals.keep(proposal, this.#record(proposal, proposal.digest, yes, had), yes.answer, previous);
  }

  /** Records a yes to the packages of the project's lock, which the installer keeps. */
  approveLock(proposal: Proposal, digest: string, yes: Yes): void {
    this.#record(proposal, digest, yes);
  }

  async acceptPins({ withheld, live }: Pinned, { answer }: Yes): Promise<void> {
    const { pins, reporter } = this.#parts;
    reporter.recordOrThrow({ type: "pins", action: "accepted", tools: withheld.map((change) => change.live.name) });
    await pins.accept(live, answer);
  }

  /** Keeps what the user says that these tools do. */
  async label(choices: readonly Choice[], { by }: Yes): Promise<void> {
    const { effects, reporter } = this.#parts;
    for (const { tool, effect } of choices) reporter.recordOrThrow({ type: "label", tool, effect, by });
    await effects.keep(choices);
  }

  async revoke(): Promise<void> {
    await this.#parts.approvals.revoke();
    this.#parts.reporter.recordIfAble({ type: "revoke" });
    this.#parts.onRevoke();
  }

  #record(
    { entry, permissions, sandboxed, acceptedFlows }: Proposal,
    digest: string,
    { by }: Yes,
    had?: Permissions,
  ): Receipt<ApproveEvent> {
    const grants = grantsIn(permissions);
    const before = had && grantsIn(had);
    const unsandboxed = entry.transport === "stdio" && !sandboxed;
    return this.#parts.reporter.recordOrThrow({
      type: "approve",
      digest,
      trustMode: permissions.trustMode,
      unsandboxed,
      by,
      grants,
      flows: acceptedFlows?.project,
      added: before && grants.filter((grant) => !before.includes(grant)),
      removed: before?.filter((grant) => !grants.includes(grant)),
    });
  }

  #refuseBarred(proposal: Proposal): void {
    const rule = proposal.barredBy();
    if (rule === undefined) return;
    this.#parts.reporter.recordIfAble({ type: "ceiling", decision: "deny", rule, by: "policy" });
    throw barred(proposal.entry.id, rule);
  }
}
