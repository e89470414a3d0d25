import { existsSync, lstatSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";

/** All that a plan needs to know of the file system. */
export interface Disk {
  kind(path: string): "file" | "directory" | "link" | undefined;
  linkTarget(path: string): string;
  realPath(path: string): string;
  list(directory: string): string[];
}

export const realDisk: Disk = {
  kind(path) {
    try {
      const stats = lstatSync(path, { throwIfNoEntry: false });
      return stats && (stats.isSymbolicLink() ? "link" : stats.isDirectory() ? "directory" : "file");
    } catch {
      return undefined;
    }
  },
  linkTarget: (path) => readlinkSync(path),
  realPath,
  list(directory) {
    try {
      return readdirSync(directory);
    } catch {
      return [];
    }
  },
};

/** Follows symlinks as far as the path exists. */
export function realPath(path: string): string {
  // Asking first is far cheaper than the exception, and most paths that the policy asks about are missing.
  try {
    if (existsSync(path)) return realpathSync.native(path);
  } catch {
    // It went away just now.
  }
  return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
}

/** The path itself, then each directory above it. */
export function upwards(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...upwards(dirname(path))];
}
