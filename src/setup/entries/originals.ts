/** What `protect` took out of hosts' files. An original that may hold a token is in the keychain, and never on disk. */
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { isAbsolute, join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import { type CredentialStore, readStored, writeStored } from "../../auth/keychain.js";
import { kindBehind } from "../../base/disk.js";
import { StateDocument } from "../../base/document.js";
import { attempt, GateError } from "../../base/errors.js";
import { withLock } from "../../base/lock.js";
import { privateDirectory } from "../../base/state-directory.js";
import type { FullGateway } from "../../hosts/gateway.js";
import type { Found } from "../hosts/found.js";
import { gateLineOf } from "./gate-line.js";
import type { Undo } from "./rewrite.js";

/** The other run may be installing many servers. */
const LONGEST_WAIT_MS = 15 * 60_000;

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
  /** That server's entry in our config, for the day when the file is deleted. It holds no token. */
  entry: z.optional(fields),
  /** The project's folder, and what it stays known by when it is renamed. */
  project: z.optional(z.object({ root: z.string(), identity: z.string() })),
  /** For an entry that was added in the place of a plugin's server: the digest of that server. */
  plugin: z.optional(z.string()),
  /** The variables of the host's entry in which tokens were left. `undo` has a blank for each. */
  left: z.optional(z.array(z.string())),
  /** Absent when it is in the keychain. */
  undo: z.optional(z.object({ original: fields, written: fields, before: z.string(), after: z.string() })),
});

export type Original = z.infer<typeof originalSchema>;

export interface Keeping {
  readonly about: Omit<Original, "key" | "undo">;
  readonly undo: Undo;
  readonly isSecret: boolean;
}

export class Originals {
  readonly #stateRoot: string;
  readonly #keychain: CredentialStore;
  readonly #document: StateDocument<{ originals: Original[] }>;

  constructor({ project, credentials }: Pick<FullGateway, "project" | "credentials">) {
    this.#stateRoot = project.places.stateRoot;
    this.#keychain = credentials;
    this.#document = new StateDocument(this.#stateRoot, "protected.json", {
      version: 1,
      schema: z.object({ originals: z.array(originalSchema) }),
      recovery: "Deleting it means that unprotect cannot put your agents' entries back.",
    });
  }

  /** The oldest first. One is kept before its file is written, so the file may not show it. */
  list(): Original[] {
    return this.#document.read()?.originals ?? [];
  }

  /** One `protect` or `unprotect` at a time. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    return withLock(join(privateDirectory(this.#stateRoot, "locks"), "protect"), work, LONGEST_WAIT_MS);
  }

  async keep(keepings: readonly Keeping[]): Promise<Original[]> {
    const kept: Original[] = [];
    for (const { about, undo, isSecret } of keepings) {
      const key = `original/${randomUUID()}`;
      if (isSecret) await writeStored(this.#keychain, key, undo);
      kept.push({ key, ...about, ...(!isSecret && { undo }) });
    }
    if (kept.length > 0) await this.#change((all) => [...all, ...kept]);
    return kept;
  }

  async undoOf({ key, undo, name }: Original): Promise<Undo> {
    const found = undo ?? (await readStored<Undo>(this.#keychain, key));
    if (found) return found;
    const hint = "Unlock the keyring that protect used, or write the entry again by hand.";
    throw new GateError("keychain_unavailable", `The original of "${name}" is not in the keychain.`, hint);
  }

  async forget(originals: readonly Original[]): Promise<void> {
    const keys = new Set(originals.map(({ key }) => key));
    if (keys.size === 0) return;
    await this.#change((all) => all.filter(({ key }) => !keys.has(key)));
    for (const { key, undo } of originals) if (!undo) await this.#keychain.delete(key);
  }

  async #change(change: (all: Original[]) => Original[]): Promise<void> {
    await this.#document.update((stored) => ({ originals: change(stored?.originals ?? []) }));
  }
}

/** The originals of an entry that goes through soba-gate, the newest first: where it was, or under another name. */
export function originalsOf(found: Found, all: readonly Original[]): Original[] {
  const ids = gateLineOf(found.server.fields)?.ids ?? [];
  const own = all.filter(
    (original) => ids.includes(original.id) && (original.file === found.file || hasMoved(original, found)),
  );
  const at = (path: Original["path"]): Original[] => own.filter((original) => isDeepStrictEqual(original.path, path));
  const here = at([...found.server.path]);
  const sameList = own.find(({ path }) => isDeepStrictEqual(path.slice(0, -1), found.server.path.slice(0, -1)));
  return (here.length > 0 || !sameList ? here : at(sameList.path)).toReversed();
}

export function rootOf({ project, line: [command, ...args] }: Original): string | undefined {
  const root = project?.root ?? gateLineOf({ command, args })?.project;
  return root && isAbsolute(root) ? root : undefined;
}

/** A renamed folder keeps both. A new one may get the number of a deleted one, but not its time of birth. */
export function identityOf(folder: string): string {
  const stats = attempt(() => statSync(folder, { bigint: true }));
  return stats && stats.birthtimeNs > 0 ? `${stats.ino} ${stats.birthtimeNs}` : "";
}

/** Whether the entry's project is the original's, which has left its place. */
function hasMoved(original: Original, { projectRoot, file, server }: Found): boolean {
  const earlier = rootOf(original);
  if (!earlier || !projectRoot || relative(earlier, original.file) !== relative(projectRoot, file)) return false;
  const identity = original.project?.identity;
  const isSame = gateLineOf(server.fields)?.project === earlier || (!!identity && identity === identityOf(projectRoot));
  return isSame && !kindBehind(earlier);
}
