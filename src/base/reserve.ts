/** Some disk space that is held back, so that a server which fills the disk cannot stop records and revocations. */
import { existsSync, mkdirSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const RESERVE_BYTES = 1024 * 1024;
const RESERVE_FILES = 32;

export function keepReserve(root: string): void {
  const path = join(root, "reserve");
  if (existsSync(path) || freeBytes(root) < 4 * RESERVE_BYTES) return;
  mkdirSync(path, { recursive: true });
  // In several files, since a disk can also run out of those.
  const part = Buffer.alloc(RESERVE_BYTES / RESERVE_FILES, ".");
  for (let index = 0; index < RESERVE_FILES; index++) writeFileSync(join(path, String(index)), part);
}

/** Tries `write` once more, with the reserve given up, if it failed on a full disk. */
export function withReserve<T>(root: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    if (!existsSync(join(root, "reserve")) || !isFull(root)) throw error;
    rmSync(join(root, "reserve"), { recursive: true, force: true });
    return write();
  }
}

export function isFull(root: string): boolean {
  return freeBytes(root) < RESERVE_BYTES / 8;
}

function freeBytes(root: string): number {
  const { bavail, bsize, files, ffree } = statfsSync(root);
  return files > 0 && ffree < 4 ? 0 : bavail * bsize;
}
