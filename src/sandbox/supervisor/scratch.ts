/** With no mounts, a sandbox's temporary directories are on the disk and have no size of their own, so they are measured. */

import { chmodSync, closeSync, fstatSync, lstatSync, opendirSync, rmSync, type Stats } from "node:fs";
import { attempt } from "../../base/errors.js";
import { isWithin } from "../../policy/paths.js";
import { isOpenElsewhere } from "../linux/lease.js";
import { call, O_CLOEXEC, O_NOFOLLOW, O_NONBLOCK, O_PATH, pathOf, refusal } from "../linux/libc.js";
import type { Layout } from "./layout.js";
import { type Entry, handleOf } from "./lookup.js";
import { asText } from "./view.js";

/** Measuring takes at most this share of the supervisor's time. */
const SHARE = 1 / 20;
/** An empty file counts too, which bounds the work. */
const BLOCK_BYTES = 512;
const LEAST_BYTES = 4096;
const OWNER_ONLY = 0o700;
const MOST_UNLINKED = 512;

export class ScratchLimit {
  readonly #layout: Layout;
  /** Files that have lost their name, and that the server may still hold and fill. */
  #unlinked: number[] = [];
  #due = 0;

  constructor(layout: Layout) {
    this.#layout = layout;
  }

  /** To be told before a name is removed or replaced. */
  unlinking({ directory, name, path, stats }: Entry): void {
    if (!stats?.isFile() || stats.nlink > 1 || !this.#layout.scratch.some((each) => isWithin(each, asText(path))))
      return;
    if (this.#unlinked.length >= MOST_UNLINKED) this.#forgetClosed();
    if (this.#unlinked.length >= MOST_UNLINKED) throw refusal("ENOSPC");
    this.#unlinked.push(call("openat", directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
  }

  /** Throws if one is over its limit. */
  enforce(): void {
    const began = performance.now();
    if (began < this.#due) return;
    const { scratch, scratchMb } = this.#layout;
    this.#forgetClosed();
    for (const directory of scratch) {
      let left = scratchMb * 1024 * 1024;
      const unlinked = this.#unlinked.filter((fd) => isWithin(directory, asText(pathOf(fd))));
      const count = ({ blocks, nlink }: Stats): void => {
        left -= Math.max(LEAST_BYTES, (blocks * BLOCK_BYTES) / Math.max(1, nlink));
        if (left < 0) throw new Error(`The server was stopped: its temporary files passed limits.tmpMb, ${scratchMb}.`);
      };
      for (const fd of unlinked) count(fstatSync(fd));
      for (const [, stats] of walk(Buffer.from(directory))) count(stats);
    }
    this.#due = began + (performance.now() - began) / SHARE;
  }

  #forgetClosed(): void {
    this.#unlinked = this.#unlinked.filter((fd) => {
      if (fstatSync(fd).nlink === 0 && isHeld(fd)) return true;
      closeSync(fd);
      return false;
    });
  }
}

function isHeld(file: number): boolean {
  const fd = attempt(() => call("open", handleOf(file), O_NONBLOCK | O_CLOEXEC));
  // The server has taken away the right to read it, or holds a lease of its own.
  if (fd === undefined) return true;
  try {
    return isOpenElsewhere(fd, "at all");
  } finally {
    closeSync(fd);
  }
}

/** Only once no process of the sandbox is left, since it follows paths that one could change. */
export function removeAll(directory: string): void {
  try {
    for (const [path, stats] of walk(Buffer.from(directory))) if (stats.isDirectory()) chmodSync(path, OWNER_ONLY);
    rmSync(directory, { recursive: true, force: true });
  } catch {
    // What is left is in the state directory, where no server sees it.
  }
}

/** A directory comes before what it holds. */
function* walk(path: Buffer): Generator<readonly [Buffer, Stats]> {
  try {
    const stats = lstatSync(path);
    yield [path, stats];
    if (!stats.isDirectory()) return;
    const directory = opendirSync(path, { encoding: "latin1" });
    try {
      for (let entry = directory.readSync(); entry; entry = directory.readSync())
        yield* walk(Buffer.concat([path, Buffer.from(`/${entry.name}`, "latin1")]));
    } finally {
      directory.closeSync();
    }
  } catch {
    // It has gone, or cannot be entered.
  }
}
