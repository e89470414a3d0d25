/**
 * Copies the files that a result names out of a sandbox's own folders. Under mounts, TMPDIR has the same name inside and
 * out, so most such paths are right as they stand. A copy, since a host that opened the server's own file could be led anywhere.
 */
import { randomBytes } from "node:crypto";
import { lstatSync, mkdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { unescape as decoded } from "node:querystring";
import { writeAtomically } from "../../base/atomic.js";
import { digestOf } from "../../base/digest.js";
import { discard } from "../../base/discard.js";
import { realDisk } from "../../base/disk.js";
import { isWithin } from "../../policy/paths.js";
import type { Premises } from "../backend.js";
import { mountAt, type Plan } from "../plan.js";
import { beneath, readBeneath } from "./beneath.js";

/** A file that a result names. It has no copy if it holds a credential. */
export interface Named {
  /** As the result spells it. */
  readonly written: string;
  readonly path: string;
  readonly copy: string | undefined;
}

const MB = 1024 * 1024;
const MOST_NAMED = 32;
const MOST_COPIES = 2_000;
const LARGEST_FILE = 64 * MB;
const SEARCHED_CHARACTERS = 256 * 1024;
/** It runs to the end of the line or quotation, since a name may have spaces in it. */
const REST_OF_PATH = String.raw`\/[^\p{Cc}"'\x60<>\\]{1,500}`;
const END_OF_NAME = /[.,:;)\]]*(?: |$)|[)\]]/g;

/** Its name tells whose it is, so that it can end with the rest of that server's data. */
export function newTemporaryDirectory(serverDirectory: string): string {
  return join("/tmp", prefixFor(serverDirectory) + randomBytes(6).toString("hex"));
}

export async function discardCopies(serverDirectory: string): Promise<void> {
  const own = realDisk.list("/tmp").filter((name) => name.startsWith(prefixFor(serverDirectory)));
  for (const path of own.map((name) => join("/tmp", name))) if (isUsers(path)) await discard(path);
}

export class Outputs {
  readonly #plan: Plan;
  readonly #premises: Premises;
  readonly #directory: string;
  readonly #holdsCredential: (text: string) => boolean;
  readonly #pattern: RegExp;
  /** When each file had last changed, and whether it was fit to copy. */
  readonly #seen = new Map<string, { readonly changedAt: number; readonly isCopied: boolean }>();
  #bytesLeft: number;

  constructor(plan: Plan, premises: Premises, directory: string, holdsCredential: (text: string) => boolean) {
    this.#plan = plan;
    this.#premises = premises;
    this.#directory = directory;
    this.#holdsCredential = holdsCredential;
    this.#bytesLeft = plan.limits.tmpMb * MB;
    const folders = premises.ownFolders.flatMap(([named]) => [named, encodeURI(named)]);
    const starts = folders.map((folder) => folder.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("|");
    // Absolute, or leading up from the working directory.
    this.#pattern = new RegExp(String.raw`(?=((?:${starts}|(?<![./])\.\.)${REST_OF_PATH}))`, "gu");
  }

  copyNamed(texts: readonly string[]): Named[] {
    const found = texts.flatMap((text) => [...text.slice(0, SEARCHED_CHARACTERS).matchAll(this.#pattern)]);
    return [...new Set(found.map(([, rest = ""]) => rest))].slice(0, MOST_NAMED).flatMap((rest) => {
      for (const { index } of [...rest.matchAll(END_OF_NAME)].slice(0, 8)) {
        const written = rest.slice(0, index);
        // It may be part of a `file:` URI.
        for (const spelling of new Set([written, decoded(written)])) {
          const named = this.#copy(resolve(this.#plan.cwd, spelling));
          if (named) return { ...named, written };
        }
      }
      return [];
    });
  }

  /** Undefined if it is no regular file of the server's own, or there is no room for it. */
  #copy(path: string): Omit<Named, "written"> | undefined {
    const { root, ownFolders } = this.#premises;
    const [named = "", folder] = ownFolders.find(([each]) => isWithin(each, path)) ?? [];
    const planned = folder + path.slice(named.length);
    if (!folder || mountAt(this.#plan.mounts, planned)?.path !== folder) return undefined;
    const copy = isWithin(this.#directory, planned) ? planned : join(this.#directory, planned);
    let changedAt = 0;
    const content = readBeneath(root, path, ({ ctimeMs, size }) => {
      changedAt = ctimeMs;
      const fits = size <= Math.min(LARGEST_FILE, this.#bytesLeft) && this.#seen.size < MOST_COPIES;
      return fits && ctimeMs !== this.#seen.get(path)?.changedAt;
    });
    if (content) {
      const isCopied = !this.#holdsCredential(content.toString());
      this.#bytesLeft -= content.length;
      if (isCopied) beneath("/tmp", relative("/tmp", copy), (place) => writeAtomically(place, content), makeOwn);
      this.#seen.set(path, { changedAt, isCopied });
    }
    const seen = this.#seen.get(path);
    return seen?.changedAt === changedAt ? { path, copy: seen.isCopied ? copy : undefined } : undefined;
  }
}

function prefixFor(serverDirectory: string): string {
  return `soba-gate-${digestOf(serverDirectory).slice(0, 8)}`;
}

function isUsers(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false })?.uid === process.getuid?.();
}

function makeOwn(directory: string): void {
  if (!realDisk.kind(directory)) mkdirSync(directory, { mode: 0o700 });
  if (!isUsers(directory)) throw new Error("Its folder belongs to another user.");
}
