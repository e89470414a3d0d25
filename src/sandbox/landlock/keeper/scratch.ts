/** A sandbox's temporary directories are on the disk, with no size of their own, so they are measured. */
import { chmodSync, lstatSync, readdirSync, rmSync } from "node:fs";
import type { Layout } from "../layout.js";

/** Measuring takes at most this share of the keeper's time. */
const SHARE = 1 / 20;
const [BLOCK_BYTES, OWNER_ONLY] = [512, 0o700];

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
    if (scratch.some((path) => bytesIn(Buffer.from(path)) > scratchMb * 1024 * 1024))
      throw new Error(`The server was stopped: its temporary files passed limits.tmpMb, which is ${scratchMb}.`);
    this.#due = began + (performance.now() - began) / SHARE;
  }
}

/** Only once no process of the sandbox is left, since it follows paths that one could change. */
export function removeAll(directory: string): void {
  try {
    bytesIn(Buffer.from(directory), (path) => chmodSync(path, OWNER_ONLY));
    rmSync(directory, { recursive: true, force: true });
  } catch {
    // What is left is in the state directory, where no server sees it.
  }
}

function bytesIn(path: Buffer, onDirectory = (_path: Buffer): void => {}): number {
  try {
    const stats = lstatSync(path);
    if (!stats.isDirectory()) return (stats.blocks * BLOCK_BYTES) / stats.nlink;
    onDirectory(path);
    const children = readdirSync(path, "buffer").map((name) => Buffer.concat([path, Buffer.from("/"), name]));
    return children.reduce((sum, child) => sum + bytesIn(child, onDirectory), 0);
  } catch {
    return 0;
  }
}
