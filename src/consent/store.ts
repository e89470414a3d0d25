/** What is stored for one server of one project. All of it is outside the project, where no server can see it. */
import { join } from "node:path";
import * as z from "zod/mini";
import type { CredentialStore } from "../auth/keychain.js";
import { Vault } from "../auth/vault.js";
import type { Project } from "../core/project.js";
import { PackageStore } from "../packages/store.js";
import { digestOf } from "../policy/digest.js";
import { TERMS_VERSIONS } from "../policy/permissions.js";
import type { Listing } from "../policy/pins.js";
import { StateDocument } from "../state/document.js";
import { Consent } from "./consent.js";
import { Homes } from "./homes.js";
import { Pins } from "./pins.js";

const approvalSchema = z.object({
  digest: z.string(),
  /** Absent for version 1. */
  termsVersion: z.optional(z.literal(TERMS_VERSIONS)),
  unsandboxed: z.boolean(),
  /** The approved terms with credentials masked, to show what a later change changed. */
  terms: z.array(z.string()),
  command: z.optional(z.string()),
  brings: z.optional(z.array(z.string())),
});

const consentSchema = z.object({
  project: z.string(),
  approval: z.optional(approvalSchema),
  previous: z.optional(approvalSchema),
  always: z.optional(z.object({ command: z.string(), answers: z.array(z.string()) })),
  revokedAt: z.optional(z.number()),
});

const listingSchema = z.object({
  instructions: z.optional(z.string()),
  tools: z.array(z.looseObject({ name: z.string(), inputSchema: z.looseObject({}) })),
  digests: z.optional(z.array(z.string())),
}) as z.ZodMiniType<Listing>;

const pinsSchema = z.object({
  pinned: listingSchema,
  /** The last live listing, when it differed. */
  latest: z.optional(listingSchema),
});

const eraSchema = z.object({ legacyCommand: z.optional(z.string()) });

export type Approval = z.infer<typeof approvalSchema>;

export interface ServerFiles {
  readonly consent: StateDocument<z.infer<typeof consentSchema>>;
  readonly pins: StateDocument<z.infer<typeof pinsSchema>>;
}

export class ServerStore {
  readonly consent: Consent;
  readonly pins: Pins;
  readonly homes: Homes;
  readonly vault: Vault;
  readonly packages: PackageStore;
  /** The files by which another process changes what this server offers. */
  readonly watched: readonly string[];
  readonly #era: StateDocument<z.infer<typeof eraSchema>>;

  constructor(project: Project, id: string, credentials: CredentialStore) {
    const { stateRoot, projectRoot } = project.places;
    const directory = join("servers", `${id}-${digestOf([projectRoot, id]).slice(0, 32)}`);
    const document = <T extends object>(name: string, schema: z.ZodMiniType<T>, recovery: string): StateDocument<T> =>
      new StateDocument(stateRoot, join(directory, name), { version: 1, schema, recovery });
    const consent = document("consent.json", consentSchema, `Deleting it means approving "${id}" again.`);
    const pins = document("pins.json", pinsSchema, `Deleting it pins whatever "${id}" offers next.`);
    this.consent = new Consent(consent, project);
    this.pins = new Pins(pins);
    this.homes = new Homes(stateRoot, directory);
    this.vault = new Vault(credentials, stateRoot, directory);
    this.packages = new PackageStore(stateRoot, directory);
    this.watched = [consent.path, pins.path, this.vault.note.path];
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
}
