import { lstatSync, readdirSync, readlinkSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { attempt, errnoOf, GateError } from "./errors.js";

/** All that a plan needs to know of the file system. */
export interface Disk {
  kind(path: string): "file" | "directory" | "link" | undefined;
  linkTarget(path: string): string;
  realPath(path: string): string;
  list(directory: string): string[];
}

/** Nothing is there. A loop of symlinks leads nowhere for a server either. */
const MISSING = ["ENOENT", "ENOTDIR", "ELOOP"];

/** For finding things: what cannot be looked at is not found. */
export const realDisk = diskThat(() => {});

/** For hiding things: what cannot be looked at may well be there, and a server can take away the right to look. */
export const strictDisk = diskThat((path, code) => {
  if (MISSING.includes(code ?? "")) return;
  throw new GateError(
    "sandbox_unavailable",
    `Cannot look at ${path} (${code}), so the sandbox cannot tell what to hide there.`,
    "Give yourself read and search permission on it and the folders above it, as with chmod u+rx. A server that may write there could have taken it away.",
  );
});

/** Follows symlinks as far as the path exists. */
export const realPath = realDisk.realPath;

/** What a path is once its symlinks are followed. */
export function kindBehind(path: string): ReturnType<Disk["kind"]> {
  return realDisk.kind(realPath(path));
}

function diskThat(onFailure: (path: string, code: string | undefined) => void): Disk {
  const look = <T>(path: string, at: () => T): T | undefined => {
    try {
      return at();
    } catch (error) {
      return void onFailure(path, errnoOf(error));
    }
  };
  const kind: Disk["kind"] = (path) => {
    const stats = look(path, () => lstatSync(path, { throwIfNoEntry: false }));
    return stats && (stats.isSymbolicLink() ? "link" : stats.isDirectory() ? "directory" : "file");
  };
  const realPath = (path: string): string =>
    (kind(path) && look(path, () => realpathSync.native(path))) ??
    (dirname(path) === path ? path : join(realPath(dirname(path)), basename(path)));
  return {
    kind,
    realPath,
    linkTarget: (path) => readlinkSync(path),
    list: (path) => look(path, () => readdirSync(path)) ?? [],
  };
}

/** The path itself, then each directory above it. */
export function upwards(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...upwards(dirname(path))];
}

/** Every symlink that is followed on the way to a path, each at its real place. */
export function linksOnTheWay(path: string, disk: Disk, hopsLeft = 16): { path: string; target: string }[] {
  if (dirname(path) === path || hopsLeft === 0) return [];
  const above = linksOnTheWay(dirname(path), disk, hopsLeft);
  const here = join(disk.realPath(dirname(path)), basename(path));
  const target = disk.kind(here) === "link" ? attempt(() => disk.linkTarget(here)) : undefined;
  if (target === undefined) return above;
  return [...above, { path: here, target }, ...linksOnTheWay(resolve(dirname(here), target), disk, hopsLeft - 1)];
}
