/** The parts of the project's git repository that lie outside the project. */
import { basename, dirname, join, resolve } from "node:path";
import { realDisk, realPath, upwards } from "../../base/disk.js";
import { mountsProject, opensCredentials } from "../../policy/derive.js";
import { isWithin, type Places } from "../../policy/paths.js";
import type { Permissions } from "../../policy/permissions.js";
import { couldBePath, readGitFile, valuesIn } from "./git-config.js";

export interface Repository {
  /** The top of the work tree: the project, or a folder above it. */
  readonly top: string;
  /** Holds the objects and the config. */
  readonly store: string;
  /** What git must read besides the project. */
  readonly outside: readonly string[];
}

/** Not one that holds HOME, as a repository of dotfiles does. */
export function repositoryOf(places: Places): Repository | undefined {
  const top = upwards(places.projectRoot).find((directory) => realDisk.kind(join(directory, ".git")));
  const store = top && mountsProject({ places }) && storeOf(top);
  if (!top || !store || [top, store].some((path) => opensCredentials(path, { places, realPath }))) return undefined;
  const outside = [...new Set([join(top, ".git"), store])].filter((path) => !isWithin(places.projectRoot, path));
  return { top, store, outside };
}

/**
 * The same object if nothing is added. A grant of the `.git` file means what it points to. From a subfolder the history holds
 * more than the project, so there it takes a grant.
 */
export function withRepository(permissions: Permissions, places: Places): Permissions {
  const { top = "", outside = [] } = repositoryOf(places) ?? {};
  const { read, write } = permissions;
  const entry = join(top, ".git");
  if (outside.length === 0 || ![...read, ...write].some((grant) => isWithin(grant, entry))) return permissions;
  return { ...permissions, read: [...read, ...outside], write: write.includes(entry) ? [...write, ...outside] : write };
}

export function seesRepository({ read, write }: Permissions): boolean {
  return [...read, ...write].some((path) => basename(path) === ".git" || realDisk.kind(join(path, ".git")));
}

/** A clone or a server can write a `.git` file that points anywhere, so what it points to must point back. */
export function storeOf(top: string): string | undefined {
  const entry = join(top, ".git");
  if (realDisk.kind(entry) === "directory") return isStore(entry) ? entry : undefined;
  const own = realDisk.kind(entry) === "file" ? pointerIn(entry) : undefined;
  if (!own || isWithin(top, own)) return undefined;
  const isWorktree = basename(dirname(own)) === "worktrees" && pointerIn(join(own, "gitdir")) === entry;
  const isSubmodule = (): boolean =>
    valuesIn(readGitFile(join(own, "config")) ?? "", "core.worktree").some(
      (path) => couldBePath(path) && realPath(resolve(own, path)) === top,
    );
  const store = isWorktree ? dirname(dirname(own)) : isSubmodule() ? own : undefined;
  return store && isStore(store) && !isWithin(store, top) ? store : undefined;
}

/** The config files of a store, its worktrees and its submodules. */
export function configFilesOf(store: string, depth = 0): string[] {
  const below = (directory: string): string[] =>
    realDisk.kind(directory) === "directory" ? realDisk.list(directory).map((name) => join(directory, name)) : [];
  // A submodule's name may have slashes in it.
  if (depth > 0 && !isStore(store))
    return depth < 8 ? below(store).flatMap((each) => configFilesOf(each, depth + 1)) : [];
  return [
    join(store, "config"),
    ...[store, ...below(join(store, "worktrees"))].map((each) => join(each, "config.worktree")),
    ...below(join(store, "modules")).flatMap((each) => (depth < 8 ? configFilesOf(each, depth + 1) : [])),
  ].filter(realDisk.kind);
}

function isStore(directory: string): boolean {
  return ["HEAD", "objects", "refs"].every((name) => realDisk.kind(join(directory, name)));
}

function pointerIn(file: string): string | undefined {
  const written = readGitFile(file)
    ?.replace(/^gitdir: /, "")
    .trim();
  return written && couldBePath(written) ? realPath(resolve(dirname(file), written)) : undefined;
}
