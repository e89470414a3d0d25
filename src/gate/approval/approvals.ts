/** One server's approval and remembered answers. "always" is stored; "session" lasts as long as this gateway. */

import { stampOf } from "../../base/document.js";
import { GateError } from "../../base/errors.js";
import { searchPathsFor } from "../../install/programs/search-path.js";
import { loadConfig, type ServerConfig } from "../../policy/config/load.js";
import type { Answer } from "../api.js";
import type { Project } from "../project.js";
import type { Memory } from "../prompts/asker.js";
import type { Approval, ServerFiles } from "../servers/store.js";
import { type Located, type Proposal, propose, refuseBarred, refuseUnconfinable } from "./proposal.js";
import { exceeds } from "./rank.js";

declare const consented: unique symbol;

/** The only thing that can be launched. `Consent.require` makes it, from an approval that it has just read. */
export type Approved = Proposal & { readonly [consented]: true; readonly revokedAt: number | undefined };

export interface ApprovalStatus {
  /** On the terms of `approval`, or else on today's. */
  readonly proposal: Proposal;
  readonly approval: Approval | undefined;
}

export class Consent {
  readonly #file: ServerFiles["consent"];
  readonly #project: Project;
  readonly #sessionAnswers = new Set<string>();
  /** It lapses when another process writes the stored consent, so that a `revoke` there ends it too. */
  #sessionApproval: { approval: Approval; stamp: string } | undefined;

  constructor(file: ServerFiles["consent"], project: Project) {
    this.#file = file;
    this.#project = project;
  }

  get stamp(): string {
    return stampOf(this.#file.path);
  }

  /** False also when it cannot be read. */
  get exists(): boolean {
    try {
      return this.last() !== undefined;
    } catch {
      return false;
    }
  }

  /** The newest approval, whether or not it still fits the entry. */
  last(): Approval | undefined {
    return this.#approvals()[0];
  }

  standing(config: ServerConfig): ApprovalStatus {
    for (const approval of config.error ? [] : this.#approvals()) {
      for (const searchPath of searchPathsFor(approval.searchPath, this.#project.env.PATH)) {
        const proposal = propose(config, this.#project, { termsVersion: 1, ...approval, searchPath });
        if (
          proposal.digest === approval.digest &&
          !bringsMore(proposal.program, approval) &&
          !hidesLess(proposal, approval)
        )
          return { proposal, approval };
      }
    }
    return { proposal: propose(config, this.#project), approval: undefined };
  }

  require(config: ServerConfig): Approved {
    const revokedAt = this.#file.read()?.revokedAt;
    const { proposal, approval } = this.standing(config);
    const { id, enabled } = proposal.entry;
    if (!enabled) {
      throw new GateError(
        "server_disabled",
        `"${id}" is disabled.`,
        `Set "enabled": true in ${this.#project.configFile}`,
      );
    }
    refuseBarred(proposal);
    refuseUnconfinable(proposal);
    if (approval) return { ...proposal, revokedAt } as Approved;
    const last = this.last();
    const change =
      last && hidesLess(proposal, last) ? "would run under Landlock, and not bubblewrap as when" : "has changed since";
    throw notApproved(id, last && `"${id}" ${change} it was approved.`);
  }

  /** Checks the program that is really about to run. An approval that does not say what that brings in is bound now. */
  async holdTo(approved: Approved, program: Located): Promise<void> {
    const { entry, terms } = approved;
    refuseBarred(approved, undefined, program);
    const approval = this.#approvalOf(approved);
    const moved = terms.origin !== "unknown" && program.origin !== terms.origin;
    if (!approval || moved || bringsMore(program, approval))
      throw notApproved(entry.id, approval && `The program of "${entry.id}" now comes from somewhere else.`);
    if (!approval.brings && program.brings) await this.#amend(approval, { brings: program.brings });
    if (approval.searchPath !== undefined) await this.keepSearchPath(approval, approved);
  }

  /** For an approval that holds under this proposal's PATH: hosts with another PATH then run the same program. */
  async keepSearchPath(approval: Approval, { program, searchPath }: Proposal): Promise<void> {
    if (program && approval.searchPath !== searchPath) await this.#amend(approval, { searchPath });
  }

  /** Whether a server that was started under `approved` may go on: that still stands, or a wider one for the same command. */
  stillCovers(approved: Approved): boolean {
    try {
      if (this.#file.read()?.revokedAt !== approved.revokedAt) return false;
      if (this.#approvalOf(approved)) return true;
      const config = loadConfig(this.#project.configFile).servers.find(({ id }) => id === approved.entry.id);
      const now = config && this.require(config);
      return now?.command === approved.command && !exceeds(approved, now);
    } catch {
      return false;
    }
  }

  /** `previous` stays valid beside it, for as long as the config file may still hold the entry that it was for. */
  async grant(approval: Approval, answer: Answer, previous?: Approval): Promise<void> {
    const project = this.#project.owner;
    if (answer === "always") await this.#file.update((stored) => ({ ...stored, project, approval, previous }));
    else this.#sessionApproval = { approval, stamp: this.stamp };
  }

  async forgetPrevious(): Promise<void> {
    // It gives nothing that the user has not approved, so it does no harm if it has to stay.
    await this.#file.update((stored) => stored && { ...stored, previous: undefined }).catch(() => {});
  }

  async revoke(): Promise<void> {
    this.#sessionApproval = undefined;
    this.#sessionAnswers.clear();
    // Removing the file takes no space, so a full disk cannot keep a server approved.
    await this.#file.replace({ project: this.#project.owner, revokedAt: Date.now() }).catch(() => this.#file.remove());
  }

  alwaysAnswers({ command }: Proposal): readonly string[] {
    const always = this.#file.read()?.always;
    return always?.command === command ? always.answers : [];
  }

  /** Returns whether any of these had been answered with "always". */
  async forgetAnswers(questions: readonly string[]): Promise<boolean> {
    if (!this.#file.read()?.always?.answers.some((answer) => questions.includes(answer))) return false;
    await this.#file.update((stored) => {
      const answers = stored?.always?.answers.filter((answer) => !questions.includes(answer)) ?? [];
      return stored?.always ? { ...stored, always: { ...stored.always, answers } } : stored;
    });
    return true;
  }

  /** The memory of one question, such as `network example.com`. */
  memoryOf(question: string, approved: Approved): Memory {
    const sessionKey = `${approved.digest} ${approved.revokedAt} ${question}`;
    return {
      recall: () => {
        if (this.#sessionAnswers.has(sessionKey)) return { allowed: true, by: "session" };
        return this.alwaysAnswers(approved).includes(question) ? { allowed: true, by: "always" } : undefined;
      },
      keep: async (answer) => {
        if (answer === "session") this.#sessionAnswers.add(sessionKey);
        if (answer === "always") await this.#keepForever(question, approved);
      },
    };
  }

  async #keepForever(question: string, approved: Approved): Promise<void> {
    let approval: Approval | undefined;
    await this.#file.update((stored) => {
      // An answer that arrives after a revoke must not outlive it.
      approval = stored?.revokedAt === approved.revokedAt ? this.#approvalOf(approved) : undefined;
      if (!approval) return stored;
      const always = { command: approved.command, answers: [...new Set([...this.alwaysAnswers(approved), question])] };
      return { ...stored, project: this.#project.owner, always };
    });
    if (approval && this.#sessionApproval?.approval === approval) this.#sessionApproval.stamp = this.stamp;
  }

  async #amend({ digest }: Approval, more: Partial<Approval>): Promise<void> {
    await this.#file.update((now) =>
      now?.approval?.digest === digest ? { ...now, approval: { ...now.approval, ...more } } : now,
    );
  }

  #approvals(): Approval[] {
    if (this.#sessionApproval?.stamp === this.stamp) return [this.#sessionApproval.approval];
    const { approval, previous } = this.#file.read() ?? {};
    return [approval, previous].filter((each) => each !== undefined);
  }

  #approvalOf({ digest, entry, sandboxed }: Approved): Approval | undefined {
    const unsandboxed = entry.transport === "stdio" && !sandboxed;
    return this.#approvals().find((approval) => approval.digest === digest && approval.unsandboxed === unsandboxed);
  }
}

export function notApproved(id: string, cause = `"${id}" is not approved in this project.`): GateError {
  return new GateError("not_approved", cause, `Run soba-gate approve ${id}`);
}

function hidesLess({ underLandlock }: Proposal, approval: Approval): boolean {
  return underLandlock && !approval.underLandlock && !approval.unsandboxed;
}

function bringsMore(program: Located | undefined, { brings }: Approval): boolean {
  return brings !== undefined && (program?.brings ?? []).some((each) => !brings.includes(each));
}
