/**
 * What is granted in the user's HOME appears at the same place in the server's own, as a symlink to its real path.
 * The gateway makes these itself in a kept HOME: bubblewrap would follow a symlink that the server left there.
 */
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  closeSync,
  constants,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readlinkSync,
  renameSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { join, relative } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { kindBehind, realDisk, realPath } from "../../base/disk.js";
import { isWithin, outermost } from "../../policy/paths.js";
import { beneath, readBeneath } from "./beneath.js";

/** By its place in HOME, the real path that each link leads to. */
export type HomeLinks = ReadonlyMap<string, string>;

const { O_WRONLY, O_TRUNC, O_NOFOLLOW, O_NONBLOCK } = constants;

/** Lists the links of the last start. The server can edit it, and so have only symlinks of its own removed. */
const RECORD = ".soba-gate-links-1";
const LARGEST_RECORD = 1024 * 1024;
const LARGEST_SAVED_FILE = 64 * 1024 * 1024;

/** `granted` holds absolute paths, as they were written or as they really are. */
export function homeLinks(granted: readonly string[], home: string): HomeLinks {
  const paths = granted.flatMap((path) => {
    if (!isWithin(realPath(path), home)) return isWithin(home, path) ? path : [];
    // With all of HOME to read, a server still needs a cache that it can write.
    return realDisk.list(home).flatMap((name) => (name === ".cache" ? [] : join(home, name)));
  });
  const present = paths.filter((path) => kindBehind(path));
  return new Map(outermost(present).map((path) => [relative(home, path), realPath(path)]));
}

/** Returns the places where something of the server's own was in the way, and is now beside its link. */
export function furnish(keptHome: string, links: HomeLinks): string[] {
  const recorded = recordedIn(keptHome);
  if (recorded.length + links.size === 0) return [];
  const moved: string[] = [];
  chmodSync(keptHome, 0o700);
  for (const place of recorded.filter((each) => !links.has(each))) {
    try {
      beneath(keptHome, place, (path) => lstatSync(path).isSymbolicLink() && unlinkSync(path));
    } catch {
      // The server has removed it, or made the place its own.
    }
  }
  for (const [place, target] of links) {
    const clear = (path: string): void => {
      const kind = realDisk.kind(path);
      if (kind === "link") unlinkSync(path);
      if (kind === "link" || !kind) return;
      renameSync(path, `${path}.own-${randomBytes(3).toString("hex")}`);
      moved.push(place);
    };
    const enter = (directory: string): void => {
      if (realDisk.kind(directory) !== "directory") clear(directory);
      if (!realDisk.kind(directory)) mkdirSync(directory, { mode: 0o700 });
    };
    const link = (path: string): void => {
      if (realDisk.kind(path) === "link" && readlinkSync(path) === target) return;
      clear(path);
      symlinkSync(target, path);
    };
    try {
      beneath(keptHome, place, link, enter);
    } catch {
      // Another start of this server may be making the same link.
      beneath(keptHome, place, link, enter);
    }
  }
  const places = [...links.keys()].join("\0");
  if (places !== recorded.join("\0")) writeAtomically(join(keptHome, RECORD), places);
  return moved;
}

/** Whether it holds more than `furnish` put there. */
export function holdsData(keptHome: string): boolean {
  const recorded = recordedIn(keptHome);
  const isData = (place: string): boolean => {
    const kind = realDisk.kind(join(keptHome, place));
    if (kind === "link") return !recorded.includes(place);
    if (kind !== "directory" || !recorded.some((each) => isWithin(place, each))) return place !== RECORD;
    return realDisk.list(join(keptHome, place)).some((name) => isData(join(place, name)));
  };
  return readdirSync(keptHome).some(isData);
}

/** A program that saves a granted file by rename replaces only the link to it. This carries what it saved to the file. */
export class Saves {
  readonly #keptHome: string;
  readonly #files: HomeLinks;
  readonly #carried = new Map<string, number>();

  /** `files` are the links to files that the server may write. */
  constructor(keptHome: string, files: HomeLinks) {
    this.#keptHome = keptHome;
    this.#files = files;
  }

  /** `changing` is told of each file before it is written. */
  carry(changing: (path: string) => void): void {
    for (const [place, target] of this.#files) {
      let changedAt = 0;
      const saved = readBeneath(this.#keptHome, place, ({ ctimeMs, size }) => {
        changedAt = ctimeMs;
        return ctimeMs !== this.#carried.get(place) && size <= LARGEST_SAVED_FILE;
      });
      if (!saved) continue;
      changing(target);
      const descriptor = beneath("/", target, (path) => openSync(path, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK));
      try {
        writeFileSync(descriptor, saved);
      } finally {
        closeSync(descriptor);
      }
      this.#carried.set(place, changedAt);
    }
  }

  /** For when the server has ended: its copies give way to the links again. */
  finish(changing: (path: string) => void): void {
    this.carry(changing);
    for (const [place, changedAt] of this.#carried) {
      beneath(this.#keptHome, place, (path) => {
        if (lstatSync(path, { throwIfNoEntry: false })?.ctimeMs !== changedAt) return;
        unlinkSync(path);
        symlinkSync(this.#files.get(place) as string, path);
      });
    }
  }
}

function recordedIn(keptHome: string): string[] {
  const record = readBeneath(keptHome, RECORD, ({ size }) => size <= LARGEST_RECORD);
  return record?.toString().split("\0").filter(Boolean) ?? [];
}
