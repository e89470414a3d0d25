/** What `protect` took out of hosts' files. An original that may hold a token is in the keychain, and never on disk. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import * as z from "zod/mini";
import { type CredentialStore, readStored, writeStored } from "../../auth/keychain.js";
import { GateError } from "../../errors.js";
import type { GatewayCore } from "../../manage/gateway.js";
import { privateDirectory } from "../../state/directory.js";
import { StateDocument } from "../../state/document.js";
import { withLock } from "../../state/lock.js";
import type { Undo } from "./rewrite.js";

const fields = z.record(z.string(), z.unknown());

const originalSchema = z.object({
  key: z.string(),
  host: z.string(),
  file: z.string(),
  name: z.string(),
  path: z.array(z.union([z.string(), z.number()])),
  /** The server that the entry now starts, and the command line that it was given for that. */
  id: z.string(),
  configFile: z.string(),
  line: z.array(z.string()),
  /** Absent when it is in the keychain. */
  undo: z.optional(z.object({ original: fields, written: fields, before: z.string(), after: z.string() })),
});

export type Original = z.infer<typeof originalSchema>;

export class Originals {
  readonly #stateRoot: string;
  readonly #keychain: CredentialStore;
  readonly #document: StateDocument<{ originals: Original[] }>;

  constructor({ project, credentials }: Pick<GatewayCore, "project" | "credentials">) {
    this.#stateRoot = project.places.stateRoot;
    this.#keychain = credentials;
    this.#document = new StateDocument(this.#stateRoot, "protected.json", {
      version: 1,
      schema: z.object({ originals: z.array(originalSchema) }),
      recovery: "Deleting it means that unprotect cannot put your hosts' entries back.",
    });
  }

  /** The oldest first. One is kept before its file is written, so the file may not show it. */
  list(): Original[] {
    return this.#document.read()?.originals ?? [];
  }

  /** One `protect` or `unprotect` at a time. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    return withLock(join(privateDirectory(this.#stateRoot, "locks"), "protect"), work);
  }

  async keep(about: Omit<Original, "key" | "undo">, undo: Undo, isSecret: boolean): Promise<void> {
    const key = `original/${randomUUID()}`;
    if (isSecret) await writeStored(this.#keychain, key, undo);
    await this.#change((all) => [...all, { key, ...about, ...(!isSecret && { undo }) }]);
  }

  async undoOf({ key, undo, name }: Original): Promise<Undo> {
    const found = undo ?? (await readStored<Undo>(this.#keychain, key));
    if (found) return found;
    const hint = "Unlock the keyring that protect used, or write the entry again by hand.";
    throw new GateError("keychain_unavailable", `The original of "${name}" is not in the keychain.`, hint);
  }

  async forget({ key, undo }: Original): Promise<void> {
    if (!undo) await this.#keychain.delete(key);
    await this.#change((all) => all.filter((each) => each.key !== key));
  }

  async #change(change: (all: Original[]) => Original[]): Promise<void> {
    await this.#document.update((stored) => ({ originals: change(stored?.originals ?? []) }));
  }
}
