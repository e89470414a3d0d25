/**
 * Finds the entries of interest in a tree. A directory is listed again only if its change time has moved, which nobody
 * can set back, so a later look costs one `lstat` for each directory and nothing for each file.
 */

import { accessSync, constants, lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { digestOf } from "../../base/digest.js";
import { attempt, errnoOf } from "../../base/errors.js";
import { privateDirectory } from "../../base/state-directory.js";
import type { Steps } from "../../base/steps.js";

export type Kind = "file" | "directory" | "link";

/** Every symlink is of interest. */
export interface Interest {
  /** Differs whenever the two functions do. */
  readonly key: unknown;
  wants(path: string, name: string): boolean;
  enters(path: string, name: string): boolean;
}

export interface Visitor {
  /** Told before a directory is looked at. False leaves it out. */
  entering(directory: string): boolean;
  found(path: string, kind: Kind): void;
  /** A directory that cannot be looked into. */
  closed(directory: string): void;
  /** There is an entry that matters and that cannot be named, since its name is not UTF-8. */
  garbled(): void;
}

type Listing = [name: string, changedAt: number, inode: number, entries: [string, Kind][], directories: Listing[]];

const FORMAT = 1;
/** Trees this small are listed faster than a record of them is read. */
const FEWEST_WORTH_KEEPING = 500;
/** A mount's path must stay well below the kernel's limit. */
const LONGEST_PATH = 1024;
export const NOT_UTF8 = "\ufffd";

export class DirectoryIndex {
  readonly root: string;
  readonly #interest: Interest;
  readonly #stateRoot: string | undefined;
  readonly #name: string;
  #listing: Listing;
  #listed = 0;
  #isStored: boolean;

  /** With `stateRoot`, what it has learnt outlasts the process. */
  constructor(root: string, interest: Interest, stateRoot?: string) {
    this.root = root;
    this.#interest = interest;
    this.#stateRoot = stateRoot;
    this.#name = `${digestOf([FORMAT, root, interest.key]).slice(0, 32)}.json`;
    const stored = this.#stored();
    this.#listing = stored ?? unlisted("");
    this.#isStored = stored !== undefined;
  }

  *look(visitor: Visitor): Steps<void> {
    const ahead: [string, Listing][] = [[this.root, this.#listing]];
    // Shallowest first, so that what a visitor leaves out is the deepest.
    for (const [directory, listing] of ahead) {
      if (this.#visit(directory, listing, visitor))
        for (const below of listing[4]) ahead.push([`${directory}/${below[0]}`, below]);
      yield;
    }
    if (this.#listed >= (this.#isStored ? 1 : FEWEST_WORTH_KEEPING)) this.#store();
  }

  /** Whether it was looked into. */
  #visit(directory: string, listing: Listing, visitor: Visitor): boolean {
    if (!visitor.entering(directory)) return false;
    try {
      const stats = lstatSync(directory, { throwIfNoEntry: false });
      if (!stats?.isDirectory()) return false;
      if (directory.length > LONGEST_PATH) throw new Error("Its path is too long.");
      if (stats.ctimeMs !== listing[1] || stats.ino !== listing[2]) this.#list(directory, listing, stats);
    } catch (error) {
      if (errnoOf(error) !== "ENOENT") visitor.closed(directory);
      return false;
    }
    for (const [name, kind] of listing[3]) {
      const path = `${directory}/${name}`;
      if (name.includes(NOT_UTF8) && !lstatSync(path, { throwIfNoEntry: false })) visitor.garbled();
      else visitor.found(path, kind);
    }
    return true;
  }

  #list(directory: string, listing: Listing, { ctimeMs, ino }: { ctimeMs: number; ino: number }): void {
    // A change within the same tick of the file system's clock would not show.
    const settled = Date.now() - ctimeMs > (ctimeMs % 1_000 === 0 ? 2_000 : 50);
    accessSync(directory, constants.R_OK | constants.X_OK);
    const known = new Map(listing[4].map((below) => [below[0], below]));
    const entries: Listing[3] = [];
    const directories: Listing[4] = [];
    for (const entry of readdirSync(directory, { withFileTypes: true })) {
      const { name } = entry;
      const path = `${directory}/${name}`;
      const kind = entry.isDirectory() ? "directory" : entry.isSymbolicLink() ? "link" : "file";
      if (kind === "link" || this.#interest.wants(path, name) || (kind === "directory" && name.includes(NOT_UTF8)))
        entries.push([name, kind]);
      if (kind === "directory" && this.#interest.enters(path, name))
        directories.push(known.get(name) ?? unlisted(name));
      this.#listed++;
    }
    listing.splice(1, 4, settled ? ctimeMs : 0, ino, entries, directories);
  }

  #stored(): Listing | undefined {
    return attempt(() =>
      this.#stateRoot ? JSON.parse(readFileSync(join(this.#stateRoot, "trees", this.#name), "utf8")) : undefined,
    );
  }

  #store(): void {
    this.#listed = 0;
    this.#isStored = true;
    try {
      if (this.#stateRoot)
        writeAtomically(join(privateDirectory(this.#stateRoot, "trees"), this.#name), JSON.stringify(this.#listing));
    } catch {
      // The next start lists again.
    }
  }
}

function unlisted(name: string): Listing {
  return [name, 0, 0, [], []];
}
