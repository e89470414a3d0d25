/** Prompts or templates, whose slowness must not hold up the tools. Many servers declare what they cannot list. */
import { setTimeout as sleep } from "node:timers/promises";
import { digestOf } from "../../base/digest.js";
import { asGateError, type ErrorCode } from "../../base/errors.js";

const PATIENCE_MS = 5_000;
/** These errors count as an empty list. A start that was given up, or a lost connection, says nothing of what it has. */
const REFUSALS: readonly ErrorCode[] = ["server_error", "protocol_error", "limit_exceeded"];

export class SideListing<Item> {
  readonly #onLateChange: () => void;
  #items: readonly Item[] | undefined;

  constructor(onLateChange: () => void) {
    this.#onLateChange = onLateChange;
  }

  /** The last answer stands for one that is late. Undefined before the first, so that slowness is not pinned as "none". */
  async from(answer: Promise<readonly Item[]>, holdsUpTools: boolean): Promise<readonly Item[] | undefined> {
    let late = false;
    const settled = answer.then(
      (items) => {
        const changed = late && digestOf(items) !== digestOf(this.#items ?? []);
        this.#items = items;
        if (changed) this.#onLateChange();
      },
      (error) => {
        if (!late && REFUSALS.includes(asGateError(error).code)) this.#items = [];
      },
    );
    await (holdsUpTools ? Promise.race([settled, sleep(PATIENCE_MS, undefined, { ref: false })]) : settled);
    late = true;
    return this.#items;
  }
}
