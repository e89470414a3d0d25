/** Some disk space that is held back, so that a server which fills the disk cannot stop records and revocations. */
import { existsSync, mkdirSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const RESERVE_BYTES = 1024 * 1024;
/** In several files, since a disk can also run out of those. */
const RESERVE_FILES = 32;
const FILES_AT_A_TIME = 4;

/**
 * They are given up a few at a time, and their loss tells each gateway that the disk is full. So most are still there
 * when the server that filled the disk has been stopped, even if that server takes whatever becomes free.
 */
export function reserveFiles(root: string): string[] {
  return Array.from({ length: RESERVE_FILES }, (_, index) => join(root, "reserve", String(index)));
}

export function keepReserve(root: string): void {
  const missing = reserveFiles(root).filter((path) => !existsSync(path));
  if (missing.length === 0 || freeBytes(root) < 4 * RESERVE_BYTES) return;
  mkdirSync(join(root, "reserve"), { recursive: true });
  const bytes = Buffer.alloc(RESERVE_BYTES / RESERVE_FILES, ".");
  for (const path of missing) writeFileSync(path, bytes);
}

/** Tries `write` again, with more of the reserve given up, for as long as it fails on a full disk. */
export function withReserve<T>(root: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    const left = reserveFiles(root).filter((path) => existsSync(path));
    if (left.length === 0 || !isFull(root)) throw error;
    for (const path of left.slice(0, FILES_AT_A_TIME)) rmSync(path, { force: true });
    return withReserve(root, write);
  }
}

/** What the reserve has given up does not count as room. */
export function isFull(root: string): boolean {
  return freeBytes(root) <= RESERVE_BYTES;
}

function freeBytes(root: string): number {
  const { bavail, bsize, files, ffree } = statfsSync(root);
  return files > 0 && ffree <= RESERVE_FILES ? 0 : bavail * bsize;
}
