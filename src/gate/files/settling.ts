/**
 * Seeing what a server looks for and does not find slows its every read. So that is done for its first runs under an
 * approval, and for as long as it misses something. After that the server is settled.
 */
import { join } from "node:path";
import * as z from "zod/mini";
import { StateDocument } from "../../base/document.js";
import { attempt } from "../../base/errors.js";

const RUNS_TO_SETTLE = 3;
const schema = z.object({ digest: z.string(), runs: z.int() });

/** It decides only how much advice there is, so a file that cannot be used counts as a new approval. */
export class Settling {
  readonly #file: StateDocument<z.infer<typeof schema>>;
  readonly #digest: string;

  constructor(stateRoot: string, directory: string, digest: string) {
    const format = { version: 1, schema, recovery: "Deleting it loses nothing." };
    this.#file = new StateDocument(stateRoot, join(directory, "settling.json"), format);
    this.#digest = digest;
  }

  get isSettled(): boolean {
    return this.#runs >= RUNS_TO_SETTLE;
  }

  /** For a run that has answered a call. */
  count(): void {
    if (!this.isSettled) this.#store(this.#runs + 1);
  }

  reset(): void {
    if (this.#runs > 0) this.#store(0);
  }

  get #runs(): number {
    const stored = attempt(() => this.#file.read());
    return stored?.digest === this.#digest ? stored.runs : 0;
  }

  #store(runs: number): void {
    attempt(() => this.#file.overwrite({ digest: this.#digest, runs }));
  }
}
