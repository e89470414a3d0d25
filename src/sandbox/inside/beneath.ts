/** Works in a tree that a server can change at any moment. Each step goes by descriptor, and follows no symlink. */
import { closeSync, constants, fstatSync, openSync, readSync, type Stats } from "node:fs";
import { basename, dirname } from "node:path";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;
const O_PATH = 0o10000000;

/**
 * Calls `work` with a path to `root`/`relative` in which only the last name can still be a symlink. `prepare` gets such
 * a path to each directory on the way, before it is entered.
 */
export function beneath<T>(
  root: string,
  relative: string,
  work: (path: string) => T,
  prepare?: (directory: string) => void,
): T {
  const names = dirname(relative).split("/");
  if ([...names, basename(relative)].includes("..")) throw new Error(`${relative} leads out of its directory.`);
  let descriptor = openSync(root, O_PATH | O_DIRECTORY);
  try {
    for (const name of names.filter((each) => each !== "" && each !== ".")) {
      const above = descriptor;
      const directory = `/proc/self/fd/${descriptor}/${name}`;
      prepare?.(directory);
      descriptor = openSync(directory, O_PATH | O_DIRECTORY | O_NOFOLLOW);
      closeSync(above);
    }
    return work(`/proc/self/fd/${descriptor}/${basename(relative)}`);
  } finally {
    closeSync(descriptor);
  }
}

/** A regular file that `wanted` accepts. Undefined for anything else, and for what cannot be reached. */
export function readBeneath(root: string, relative: string, wanted: (stats: Stats) => boolean): Buffer | undefined {
  let descriptor: number | undefined;
  try {
    descriptor = beneath(root, relative, (path) => openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    const stats = fstatSync(descriptor);
    if (!stats.isFile() || !wanted(stats)) return undefined;
    const content = Buffer.alloc(stats.size);
    return content.subarray(0, readSync(descriptor, content));
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
