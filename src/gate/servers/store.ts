/** What is stored for one server of one project. All of it is outside the project, where no server can see it. */

import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { Refusals } from "../../advice/needs/refusals.js";
import type { CredentialStore } from "../../auth/keychain.js";
import { Vault } from "../../auth/vault.js";
import { digestOf } from "../../base/digest.js";
import { StateDocument, stampOf } from "../../base/document.js";
import { privateDirectory } from "../../base/state-directory.js";
import { ImageStore } from "../../install/images/store.js";
import { PackageStore } from "../../install/packages/store.js";
import { TERMS_VERSIONS } from "../../policy/permissions.js";
import type { Listing } from "../../policy/pins.js";
import { Consent } from "../approval/approvals.js";
import { ceilingFiles } from "../approval/ceilings.js";
import { Pins } from "../approval/pins.js";
import type { Project } from "../project.js";
import { Homes } from "./homes.js";

const approvalSchema = z.object({
  digest: z.string(),
  /** Absent for version 1. */
  termsVersion: z.optional(z.literal(TERMS_VERSIONS)),
  unsandboxed: z.boolean(),
  underLandlock: z.optional(z.boolean()),
  /** The approved terms with credentials masked, to show what a later change changed. */
  terms: z.array(z.string()),
  command: z.optional(z.string()),
  brings: z.optional(z.array(z.string())),
  /** The PATH under which the program was found. */
  searchPath: z.optional(z.string()),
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
  /** Under the state directory. */
  readonly directory: string;
  readonly consent: Consent;
  readonly pins: Pins;
  readonly homes: Homes;
  readonly refusals: Refusals;
  readonly vault: Vault;
  readonly packages: PackageStore;
  readonly images: ImageStore;
  /** The files by which another process changes what this server offers. */
  readonly watched: readonly string[];
  readonly credentials: CredentialStore;
  readonly #stateRoot: string;
  readonly #era: StateDocument<z.infer<typeof eraSchema>>;

  constructor(project: Project, id: string, credentials: CredentialStore) {
    const { stateRoot } = project.places;
    const directoryOf = (owner: string): string => join("servers", `${id}-${digestOf([owner, id]).slice(0, 32)}`);
    const directory = directoryOf(project.owner);
    const document = <T extends object>(name: string, schema: z.ZodMiniType<T>, recovery: string): StateDocument<T> =>
      new StateDocument(stateRoot, join(directory, name), { version: 1, schema, recovery });
    const consent = document("consent.json", consentSchema, `Deleting it means approving "${id}" again.`);
    const pins = document("pins.json", pinsSchema, `Deleting it pins whatever "${id}" offers next.`);
    this.directory = directory;
    this.consent = new Consent(consent, project);
    this.pins = new Pins(pins);
    this.homes = new Homes(stateRoot, directory);
    // A refresh token may be good for one use, so a worktree shares a login and does not copy it.
    const vaults = [project.owner, project.mainWorktree ?? []]
      .flat()
      .map((owner) => new Vault(credentials, stateRoot, directoryOf(owner)));
    this.vault = vaults.find(({ note }) => stampOf(note.path)) ?? (vaults[0] as Vault);
    this.credentials = credentials;
    this.#stateRoot = stateRoot;
    this.refusals = new Refusals(stateRoot, directory);
    this.packages = new PackageStore(stateRoot, directory);
    this.images = new ImageStore(stateRoot, directory);
    this.watched = [consent.path, pins.path, this.vault.note.path, ...ceilingFiles(project)];
    this.#era = document("era.json", eraSchema, "Deleting it loses nothing.");
  }

  /** Starts from the other's pins and package version, unless it has its own. */
  takeOver(other: ServerStore): void {
    for (const name of ["pins.json", "package.json", "image.json"]) {
      const [from, to] = [other, this].map((store) =>
        join(privateDirectory(this.#stateRoot, store.directory), name),
      ) as [string, string];
      if (existsSync(from) && !existsSync(to)) copyFileSync(from, to);
    }
  }

  /** For a project that has moved: its data comes along too. */
  moveIn(other: ServerStore, command: string): void {
    this.takeOver(other);
    const home = other.homes.pathOf(command);
    if (existsSync(home) && !existsSync(this.homes.pathOf(command))) this.homes.carry(home, command);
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
