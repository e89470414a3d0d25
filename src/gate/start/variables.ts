/** Resolves an approved entry's placeholders, and tells the redactor every credential before anything can print it. */

import type { CredentialStore } from "../../auth/keychain.js";
import { ProjectSecrets, type SecretListener } from "../../auth/secrets.js";
import { attempt, GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { credentialsOf } from "../../policy/config/credentials.js";
import type { Entry, RemoteEntry, StdioEntry } from "../../policy/config/entry.js";
import { expandEntry, variablesIn } from "../../policy/config/placeholders.js";
import { isCredential } from "../../redact/credentials.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import { Secret } from "../../redact/secret.js";
import type { Approved } from "../approval/approved.js";
import type { HostProgram } from "../host.js";
import type { Project } from "../project.js";

export interface Resolved<E extends Entry> {
  readonly written: E;
  readonly entry: E;
  /** The value of a variable that the entry names, such as `auth.env`. */
  variable(name: string): Secret;
}

export type ResolvedEntry = Resolved<StdioEntry> | Resolved<RemoteEntry>;

export class Variables {
  readonly #project: Project;
  readonly #secrets: ProjectSecrets;
  readonly #host: HostProgram;

  constructor(project: Project, secrets: ProjectSecrets, host: HostProgram) {
    this.#project = project;
    this.#secrets = secrets;
    this.#host = host;
  }

  isSet(name: string): boolean {
    return this.#exported(name) !== undefined || this.#secrets.list().includes(name);
  }

  /** Changes when a variable of the entry is no longer exported, or may have a new value in the keychain. */
  stampFor(entry: Entry): string {
    const stored = variablesIn(entry).filter((name) => this.#exported(name) === undefined);
    return stored.length > 0 ? `${stored.join()} ${this.#secrets.stamp}` : "";
  }

  /**
   * Tells the redactor the exported credentials that an entry names, as soon as the entry is read. Finding its program
   * fills them in, long before an approval. The entry's own literals are left out: they could mask what it runs.
   */
  registerExported(entry: Entry, { redactor }: Sanitizer): void {
    for (const name of variablesIn(entry)) {
      const secret = this.#exported(name);
      if (secret && isCredential(name, secret.reveal())) redactor.addFound(secret);
    }
  }

  /** Those of an entry's credentials that can be told without the keychain. */
  credentialsAtHand(entry: Entry): string[] {
    const lookUp = (name: string): string => this.#exported(name)?.reveal() ?? "";
    // An entry that is wrong once it is filled in is the start's error to report.
    const expanded = attempt(() => expandEntry(entry, lookUp, this.#project.places.home));
    return expanded ? credentialsOf(entry, expanded, lookUp) : [];
  }

  async resolve(approved: Approved, { redactor }: Sanitizer): Promise<ResolvedEntry> {
    const written = approved.proposal.entry;
    const values = new Map<string, Secret>();
    for (const name of variablesIn(written)) {
      // The keychain may keep each read waiting for minutes.
      approved.check();
      const exported = this.#exported(name);
      const value = exported ?? (await this.#secrets.get(name));
      if (!value) throw missingVariable(name, this.#host.toSetVariable?.(name));
      if (!exported) redactor.addFound(value);
      values.set(name, value);
    }
    const variable = (name: string): Secret => values.get(name) as Secret;
    const lookUp = (name: string): string => variable(name).reveal();
    const entry = expandEntry(written, lookUp, this.#project.places.home);
    for (const credential of credentialsOf(written, entry, lookUp)) redactor.addHeld(credential);
    if (entry.transport !== "stdio")
      for (const value of Object.values(entry.headers)) redactor.hideInDiagnostics(value);
    return { written, entry, variable } as ResolvedEntry;
  }

  #exported(name: string): Secret | undefined {
    const value = Object.hasOwn(this.#project.exported, name) ? this.#project.exported[name] : undefined;
    return value === undefined ? undefined : new Secret(value);
  }
}

export function secretsOf(
  { places: { stateRoot }, owner, mainWorktree }: Project,
  store: CredentialStore,
  onChange?: SecretListener,
): ProjectSecrets {
  const inherited = mainWorktree ? new ProjectSecrets(store, { stateRoot, projectRoot: mainWorktree }) : undefined;
  return new ProjectSecrets(store, { stateRoot, projectRoot: owner }, inherited, onChange);
}

export function isLocal(resolved: ResolvedEntry): resolved is Resolved<StdioEntry> {
  return resolved.entry.transport === "stdio";
}

export function missingVariable(
  name: string,
  hint = advise`Export it, or run ${cli(`secret set ${name}`)}`,
): GateError {
  const cause = `Required environment variable ${name} is not set.`;
  const origin = " If protect found no keychain, its value is in the server's entry in your agent's config file.";
  return new GateError("missing_variable", name.startsWith("STORED_") ? cause + origin : cause, hint);
}
