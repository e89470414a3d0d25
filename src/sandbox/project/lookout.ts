/** Keeps the findings of a search current while a server runs. It costs nothing until a folder changes. */
import { setTimeout as sleep } from "node:timers/promises";
import { withPauses } from "../../base/steps.js";
import { Inotify } from "../linux/inotify.js";
import { Examiner, type Search } from "./examine.js";
import type { Findings, Subject } from "./rules.js";

/** An editor saves in several steps, and a build writes many files. */
const GATHER_MS = 100;

export class Lookout {
  readonly #inotify = new Inotify();
  #examiner: Examiner | undefined;
  #onNews: (findings: Findings) => Promise<void> = async () => {};
  #onFailure: (error: unknown) => void = () => {};
  #pass: Promise<void> | undefined;

  /** The first search. Each folder is watched before it is listed, so nothing can arrive unseen. */
  async look(subject: Subject, hooksPaths: Search["hooksPaths"]): Promise<{ findings: Findings; closed: string[] }> {
    this.#examiner = new Examiner(subject, {
      hooksPaths,
      remembers: true,
      watch: (folder) => this.#inotify.watch(folder),
    });
    const findings = await withPauses(this.#examiner.look());
    if (!findings.isPartial) this.#inotify.widen();
    return { findings, closed: [...this.#examiner.closed] };
  }

  /** Until it is closed. After `onFailure`, something may be in sight that should not be. */
  async follow(onNews: (findings: Findings) => Promise<void>, onFailure: (error: unknown) => void): Promise<void> {
    this.#onNews = onNews;
    this.#onFailure = onFailure;
    while (await this.#inotify.ready()) {
      await sleep(GATHER_MS, undefined, { ref: false });
      await this.catchUp();
    }
  }

  /** Resolves once all that has happened so far is dealt with. Undefined if that is so already. */
  catchUp(): Promise<void> | undefined {
    if (!this.#inotify.hasNews) return this.#pass;
    const pass: Promise<void> = (this.#pass ?? Promise.resolve())
      .then(() => this.#lookAgain())
      .catch((error) => this.#onFailure(error))
      .finally(() => {
        if (this.#pass === pass) this.#pass = undefined;
      });
    this.#pass = pass;
    return pass;
  }

  close(): void {
    this.#onFailure = () => {};
    this.#inotify.close();
  }

  async #lookAgain(): Promise<void> {
    if (!this.#examiner) return;
    const arrivals = this.#inotify.take();
    const findings = await withPauses(arrivals ? this.#examiner.lookAt(arrivals) : this.#examiner.look());
    if (findings) await this.#onNews(findings);
  }
}
