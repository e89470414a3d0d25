/** Ends work that takes too much of a disk. It watches the disk itself, so no form of archive can understate its size. */
import { statfsSync } from "node:fs";

const MOST_BYTES = 16 * 1024 ** 3;
const MOST_FILES = 2_000_000;
const LOOK_EVERY_MS = 20;

export interface Allowance {
  /** Its reason is a sentence. */
  readonly signal: AbortSignal;
  end(): void;
}

export function allowanceIn(directory: string, mostBytes = MOST_BYTES): Allowance {
  const before = statfsSync(directory);
  // Volumes may start as a second copy of it.
  const bytes = Math.min(mostBytes, (before.bavail * before.bsize) / 3);
  const files = Math.min(MOST_FILES, before.ffree / 3);
  const exceeded = new AbortController();
  const look = (): void => {
    try {
      const now = statfsSync(directory);
      if ((before.bavail - now.bavail) * now.bsize > bytes)
        exceeded.abort(`It takes more than the ${Math.round(bytes / 1024 ** 2)} MiB of disk that one image may.`);
      if (before.ffree - now.ffree > files)
        exceeded.abort(`It has more than the ${Math.round(files)} files that one image may.`);
    } catch {
      exceeded.abort("The disk that it goes to cannot be watched.");
    }
  };
  const timer = setInterval(look, LOOK_EVERY_MS);
  return { signal: exceeded.signal, end: () => clearInterval(timer) };
}
