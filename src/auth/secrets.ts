/** One project's stored secrets. Their names are kept outside the keychain, so a name that is not there never opens it. */
import * as z from "zod/mini";
import { digestOf } from "../base/digest.js";
import { StateDocument, stampOf } from "../base/document.js";
import { GateError } from "../base/errors.js";
import { VARIABLE_NAME } from "../policy/config/schema/schema.js";
import type { Places } from "../policy/paths.js";
import { Secret } from "../redact/secret.js";
import { type CredentialStore, readStored, writeStored } from "./keychain.js";

export const LONGEST_SECRET = 64 * 1024;

const indexSchema = z.object({ project: z.string(), names: z.array(z.string()) });

export type SecretListener = (action: "set" | "unset", name: string) => void;

export class ProjectSecrets {
  readonly #onChange: SecretListener | undefined;
  readonly #store: CredentialStore;
  /** Where a name that this project lacks is looked for. */
  readonly #inherited: ProjectSecrets | undefined;
  readonly #project: string;
  readonly #scope: string;
  readonly #index: StateDocument<z.infer<typeof indexSchema>>;

  constructor(
    store: CredentialStore,
    { stateRoot, projectRoot }: Pick<Places, "stateRoot" | "projectRoot">,
    inherited?: ProjectSecrets,
    onChange?: SecretListener,
  ) {
    this.#onChange = onChange;
    this.#inherited = inherited;
    this.#store = store;
    this.#project = projectRoot;
    this.#scope = digestOf(projectRoot).slice(0, 32);
    const recovery = "Deleting it means setting this project's secrets again.";
    this.#index = new StateDocument(stateRoot, `secret-names/${this.#scope}.json`, {
      version: 1,
      schema: indexSchema,
      recovery,
    });
  }

  /** Changes whenever a secret is set or unset. */
  get stamp(): string {
    return `${stampOf(this.#index.path)} ${this.#inherited?.stamp ?? ""}`;
  }

  list(): string[] {
    return [...new Set([...this.#own(), ...(this.#inherited?.list() ?? [])])].sort();
  }

  async get(name: string): Promise<Secret | undefined> {
    return this.#own().includes(name) ? this.lookUp(name) : this.#inherited?.get(name);
  }

  /** In the keychain itself, whether or not the name is listed. */
  async lookUp(name: string): Promise<Secret | undefined> {
    const stored = await readStored<{ value: string }>(this.#store, this.#key(name));
    return stored && new Secret(stored.value);
  }

  async set(name: string, secret: Secret): Promise<void> {
    const value = secret.reveal();
    checkName(name);
    if (value === "" || value.length > LONGEST_SECRET || value.includes("\0")) {
      throw new GateError(
        "usage",
        "The value is empty, holds a NUL or is past the limit of 64 KiB.",
        "Give the secret itself.",
      );
    }
    await writeStored(this.#store, this.#key(name), { value });
    await this.#list((names) => [...new Set([...names, name])].sort());
    this.#onChange?.("set", name);
  }

  /** Whether there was one. */
  async unset(name: string): Promise<boolean> {
    checkName(name);
    if (!this.#own().includes(name)) return false;
    await this.#store.delete(this.#key(name));
    await this.#list((names) => names.filter((each) => each !== name));
    this.#onChange?.("unset", name);
    return true;
  }

  #own(): string[] {
    return this.#index.read()?.names ?? [];
  }

  async #list(change: (names: string[]) => string[]): Promise<void> {
    await this.#index.update((index) => ({ project: this.#project, names: change(index?.names ?? []) }));
  }

  #key(name: string): string {
    return `secret/${this.#scope}/${name}`;
  }
}

/** Never quotes the name: `NAME=value` is the usual slip. */
export function checkName(name: string): void {
  if (VARIABLE_NAME.test(name)) return;
  throw new GateError(
    "usage",
    "A secret's name is letters, digits and underscores.",
    "Give the name alone, such as API_TOKEN.",
  );
}
