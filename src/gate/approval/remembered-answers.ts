/** The answers that a user need not give again. "always" is stored; "session" lasts as long as this gateway. */

import type { Memory } from "../prompts/asker.js";
import type { ConsentFile, Granted } from "./consent-file.js";
import type { Proposal } from "./proposal.js";

export class RememberedAnswers {
  readonly #file: ConsentFile;
  readonly #owner: string;
  readonly #stillStored: (granted: Granted) => boolean;
  readonly #forSession = new Set<string>();

  constructor(file: ConsentFile, owner: string, stillStored: (granted: Granted) => boolean) {
    this.#file = file;
    this.#owner = owner;
    this.#stillStored = stillStored;
  }

  /** They belong to one command line. */
  always({ commandDigest: command }: Pick<Proposal, "commandDigest">): readonly string[] {
    const always = this.#file.read()?.always;
    return always?.command === command ? always.answers : [];
  }

  /** Whether an "always" has given it a host. */
  reachesAHost(proposal: Proposal): boolean {
    return this.always(proposal).some((answer) => answer.startsWith("network "));
  }

  /** The memory of one question, such as `network example.com`. */
  memoryOf(question: string, granted: Granted): Memory {
    const sessionKey = `${granted.proposal.digest} ${granted.revokedAt} ${question}`;
    return {
      recall: () => {
        if (this.#forSession.has(sessionKey)) return { allowed: true, by: "session" };
        return this.always(granted.proposal).includes(question) ? { allowed: true, by: "always" } : undefined;
      },
      keep: async (answer) => {
        if (answer === "session") this.#forSession.add(sessionKey);
        if (answer === "always") await this.#store(question, granted);
      },
    };
  }

  /** Returns whether any of these had been answered with "always". */
  async forget(questions: readonly string[]): Promise<boolean> {
    if (!this.#file.read()?.always?.answers.some((answer) => questions.includes(answer))) return false;
    await this.#file.update((stored) => {
      const answers = stored?.always?.answers.filter((answer) => !questions.includes(answer)) ?? [];
      return stored?.always ? { ...stored, always: { ...stored.always, answers } } : stored;
    });
    return true;
  }

  forgetSession(): void {
    this.#forSession.clear();
  }

  async #store(question: string, granted: Granted): Promise<void> {
    const { proposal } = granted;
    await this.#file.update((stored) => {
      // An answer that arrives after a revoke must not outlive it.
      if (!this.#stillStored(granted)) return stored;
      const always = { command: proposal.commandDigest, answers: [...new Set([...this.always(proposal), question])] };
      return { ...stored, project: this.#owner, always };
    });
  }
}
