/** One server's approval and remembered answers. "always" is stored; "session" lasts as long as this gateway. */
import { GateError } from "../errors.js";
import { stampOf } from "../state/document.js";
import type { Answer } from "./api.js";
import type { Memory } from "./asker.js";
import type { Assessment } from "./assessment.js";
import type { Approval, ServerRecords } from "./records.js";

const STAMP_LAG_MS = 2;

export class Consent {
  readonly #records: ServerRecords;
  readonly #project: string;
  readonly #sessionAnswers = new Set<string>();
  /** It lapses when another process writes the stored consent, so that a `revoke` there ends it too. */
  #sessionApproval: { approval: Approval; stamp: string } | undefined;
  #recent = { at: Number.NEGATIVE_INFINITY, stamp: "" };

  constructor(records: ServerRecords, project: string) {
    this.#records = records;
    this.#project = project;
  }

  get stamp(): string {
    return stampOf(this.#records.consent.path);
  }

  /** For the call path. No other process can finish a revoke and exit within the time that this may lag. */
  get recentStamp(): string {
    const now = performance.now();
    if (now - this.#recent.at >= STAMP_LAG_MS) this.#recent = { at: now, stamp: this.stamp };
    return this.#recent.stamp;
  }

  /** The last approval, whether or not it still fits the entry. */
  last(): Approval | undefined {
    if (this.#sessionApproval?.stamp === this.stamp) return this.#sessionApproval.approval;
    const approval = this.#records.consent.read()?.approval;
    if (!approval) this.#sessionAnswers.clear();
    return approval;
  }

  of({ digest }: Assessment): Approval | undefined {
    const approval = this.last();
    return approval?.digest === digest ? approval : undefined;
  }

  require(assessment: Assessment): Approval {
    const approval = this.of(assessment);
    if (approval) return approval;
    const { id } = assessment.entry;
    const cause = this.last()
      ? `"${id}" has changed since it was approved.`
      : `"${id}" is not approved in this project.`;
    throw new GateError("not_approved", cause, `Run soba-gate approve ${id}`);
  }

  async grant(approval: Approval, answer: Answer): Promise<void> {
    if (answer === "always") {
      await this.#records.consent.update((stored) => ({ ...stored, project: this.#project, approval }));
    } else {
      this.#sessionApproval = { approval, stamp: this.stamp };
    }
  }

  async revoke(): Promise<void> {
    this.#sessionApproval = undefined;
    this.#sessionAnswers.clear();
    await this.#records.consent.replace({ project: this.#project });
  }

  alwaysAnswers({ command }: Assessment): readonly string[] {
    const always = this.#records.consent.read()?.always;
    return always?.command === command ? always.answers : [];
  }

  /** The memory of one question, such as `network example.com`. */
  memoryOf(question: string, assessment: Assessment): Memory {
    const sessionKey = `${assessment.digest} ${question}`;
    return {
      recall: () => {
        if (this.#sessionAnswers.has(sessionKey)) return { allowed: true, by: "session" };
        return this.alwaysAnswers(assessment).includes(question) ? { allowed: true, by: "always" } : undefined;
      },
      keep: async (answer) => {
        if (answer === "session") this.#sessionAnswers.add(sessionKey);
        if (answer === "always") await this.#keepForever(question, assessment);
      },
    };
  }

  async #keepForever(question: string, assessment: Assessment): Promise<void> {
    let approval: Approval | undefined;
    await this.#records.consent.update((stored) => {
      // An answer that arrives after a revoke must not outlive it.
      approval = this.of(assessment);
      if (!approval) return stored;
      const answers = [...new Set([...this.alwaysAnswers(assessment), question])];
      return { ...stored, project: this.#project, always: { command: assessment.command, answers } };
    });
    if (approval && this.#sessionApproval?.approval === approval) this.#sessionApproval.stamp = this.stamp;
  }
}
