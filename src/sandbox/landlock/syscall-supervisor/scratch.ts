/** A sandbox's temporary directories are on the disk, with no size of their own, so they are measured. */
import { chmodSync, lstatSync, opendirSync, rmSync, type Stats } from "node:fs";
import type { Layout } from "../layout.js";

/** Measuring takes at most this share of the supervisor's time. */
const SHARE = 1 / 20;
/** An empty file counts too, which bounds the work. */
const BLOCK_BYTES = 512;
const LEAST_BYTES = 4096;
const OWNER_ONLY = 0o700;

export class ScratchLimit {
  readonly #layout: Layout;
  #due = 0;

  constructor(layout: Layout) {
    this.#layout = layout;
  }

  /** Throws if one is over its limit. */
  enforce(): void {
    const began = performance.now();
    if (began < this.#due) return;
    const { scratch, scratchMb } = this.#layout;
    for (const directory of scratch) {
      let left = scratchMb * 1024 * 1024;
      for (const [, { blocks, nlink }] of walk(Buffer.from(directory))) {
        left -= Math.max(LEAST_BYTES, (blocks * BLOCK_BYTES) / Math.max(1, nlink));
        if (left < 0) throw new Error(`The server was stopped: its temporary files passed limits.tmpMb, ${scratchMb}.`);
      }
    }
    this.#due = began + (performance.now() - began) / SHARE;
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
