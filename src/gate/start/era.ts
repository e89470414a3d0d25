/** Remembers that a server ignores the probe for the newer protocol. A fault in this file costs a probe and nothing more. */

import { join } from "node:path";
import * as z from "zod/mini";
import { StateDocument } from "../../base/document.js";
import { attempt } from "../../base/errors.js";

const FORMAT = {
  version: 1,
  schema: z.object({ legacyCommand: z.optional(z.string()) }),
  recovery: "Deleting it loses nothing.",
};

export class EraCache {
  readonly #file: StateDocument<z.infer<typeof FORMAT.schema>>;

  constructor(stateRoot: string, directory: string) {
    this.#file = new StateDocument(stateRoot, join(directory, "era.json"), FORMAT);
  }

  isLegacy(command: string): boolean {
    return attempt(() => this.#file.read())?.legacyCommand === command;
  }

  async remember(command: string, legacy: boolean): Promise<void> {
    if (this.isLegacy(command) === legacy) return;
    await this.#file.replace(legacy ? { legacyCommand: command } : {}).catch(() => {});
  }
}
