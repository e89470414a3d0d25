/** What is stored for one server of one project. All of it is outside the project, where no server can see it. */
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod/mini";
import { errnoOf } from "../errors.js";
import { digestOf } from "../policy/digest.js";
import type { Places } from "../policy/paths.js";
import type { Listing } from "../policy/pins.js";
import { privateDirectory, stateUnavailable } from "../state/directory.js";
import { StateDocument } from "../state/document.js";

const approvalSchema = z.object({
  digest: z.string(),
  unsandboxed: z.boolean(),
  /** The approved terms with credentials masked, to show what a later change changed. */
  terms: z.array(z.string()),
});

const consentSchema = z.object({
  project: z.string(),
  approval: z.optional(approvalSchema),
  always: z.optional(z.object({ command: z.string(), answers: z.array(z.string()) })),
});

const listingSchema = z.object({
  instructions: z.optional(z.string()),
  tools: z.array(z.looseObject({ name: z.string(), inputSchema: z.looseObject({}) })),
}) as z.ZodMiniType<Listing>;

const pinsSchema = z.object({
  pinned: listingSchema,
  /** The last live listing, when it differed. */
  latest: z.optional(listingSchema),
});

const eraSchema = z.object({ legacyCommand: z.optional(z.string()) });

export type Approval = z.infer<typeof approvalSchema>;

const HOME_PREFIX = "home-";

export class ServerRecords {
  readonly consent: StateDocument<z.infer<typeof consentSchema>>;
  readonly pins: StateDocument<z.infer<typeof pinsSchema>>;
  readonly #era: StateDocument<z.infer<typeof eraSchema>>;
  readonly #root: string;
  readonly directory: string;

  constructor({ stateRoot, projectRoot }: Places, id: string) {
    this.#root = stateRoot;
    this.directory = join("servers", `${id}-${digestOf([projectRoot, id]).slice(0, 32)}`);
    const document = <T extends object>(name: string, schema: z.ZodMiniType<T>, recovery: string): StateDocument<T> =>
      new StateDocument(stateRoot, join(this.directory, name), { version: 1, schema, recovery });
    this.consent = document("consent.json", consentSchema, `Deleting it means approving "${id}" again.`);
    this.pins = document("pins.json", pinsSchema, `Deleting it pins whatever "${id}" offers next.`);
    this.#era = document("era.json", eraSchema, "Deleting it loses nothing.");
  }

  /** The era is only a shortcut, so a fault in its file costs a probe and nothing more. */
  knowsLegacy(command: string): boolean {
    try {
      return this.#era.read()?.legacyCommand === command;
    } catch {
      return false;
    }
  }

  async rememberEra(command: string, legacy: boolean): Promise<void> {
    if (this.knowsLegacy(command) === legacy) return;
    await this.#era.replace(legacy ? { legacyCommand: command } : {}).catch(() => {});
  }

  /** A home belongs to one command, so an entry that is edited to run something else cannot read it. */
  privateHome(command: string): string {
    return privateDirectory(this.#root, this.directory, HOME_PREFIX + command.slice(0, 32));
  }

  async removeHomes(): Promise<void> {
    const directory = join(this.#root, this.directory);
    try {
      const homes = (await readdir(directory)).filter((name) => name.startsWith(HOME_PREFIX));
      for (const home of homes) await rm(join(directory, home), { recursive: true, force: true, maxRetries: 3 });
    } catch (error) {
      if (errnoOf(error) !== "ENOENT") throw stateUnavailable(directory, error);
    }
  }
}
