/**
 * Permissions to a sandbox plan: plain data that says what exists and what runs. Nothing else exists.
 *
 * Pure but for `Disk`. Mounts are in order, parents first. No mount is ever planned for a path that is missing below a
 * granted directory: making its mount point would leave a file in the project.
 */
import { basename, dirname, join, resolve } from "node:path";
import { type Disk, upwards } from "../base/disk.js";
import { GateError } from "../base/errors.js";
import type { Limits } from "../policy/config/entry.js";
import {
  CONFIG_DIRECTORY,
  isEnvFile,
  isWithin,
  outermost,
  type Places,
  PROTECTED_IN_PROJECT,
} from "../policy/paths.js";
import type { Permissions } from "../policy/permissions.js";
import {
  SANDBOX_DIRECTORY,
  SANDBOX_HOME,
  SYSTEM_DIRECTORIES,
  SYSTEM_SECRETS,
  SYSTEM_SETTINGS,
  syntheticFiles,
  type User,
  VERSIONED_SETTINGS,
} from "./system.js";

export type Mount = { readonly path: string } & (
  | { readonly kind: "system" | "scratch" | "hidden-directory" }
  /** A back end that can, shows `shown` in the file's place. */
  | { readonly kind: "hidden-file"; readonly shown?: string }
  | { readonly kind: "read" | "write"; readonly source: string }
  | { readonly kind: "link"; readonly target: string }
  | { readonly kind: "text"; readonly content: string; readonly executable?: boolean }
);

export interface Plan {
  readonly mounts: readonly Mount[];
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
  readonly user: User;
  readonly limits: Limits;
  readonly unixSockets: boolean;
  /** When `mounts` has a root of its own, an image: what the helper starts among, before it moves there. */
  readonly bootstrapRoot?: readonly Mount[];
}

export interface PlanRequest extends Pick<Plan, "argv" | "env" | "cwd" | "user"> {
  readonly permissions: Pick<Permissions, "read" | "write" | "limits" | "unixSockets">;
  readonly places: Places;
  /** Real paths that the program needs in order to run. */
  readonly toolchain: readonly string[];
  /** Paths as they were written, whose symlinks must lead to the same place inside. */
  readonly aliases: readonly string[];
  /** Paths to hide, and real paths to keep read-only, wherever a grant covers them. */
  readonly hide: readonly string[];
  readonly guard: readonly string[];
  /** More files to hide, each with what may be shown of it unless it is hidden for another reason too. */
  readonly censored?: ReadonlyMap<string, string | undefined>;
  /** Directories that show only these of their entries: those with too much to mask, and hidden ones that a grant reaches into. */
  readonly crowded?: Iterable<readonly [string, readonly string[]]>;
  /** Files to make, wherever no grant covers them. */
  readonly files?: Readonly<Record<string, string>>;
  /** What lives under `/sandbox`: a kept HOME, an installed package, certificates. */
  readonly own: readonly Mount[];
}

/** Each mount slows a start more than the last, and a server that may write can make any number of files. */
const MOST_ENV_FILES = 200;
const MOST_MOUNTED_ONE_BY_ONE = 1_000;

/** Masks come from `strict`, which throws where it cannot look. */
export function planSandbox(request: PlanRequest, disk: Disk, strict: Disk): Plan {
  const { permissions, own, aliases, argv, env, cwd, user } = request;
  const mounts = new Map<string, Mount>();
  const add = (more: readonly Mount[]): Mount[] => {
    for (const mount of more) mounts.set(mount.path, mount);
    return [...mounts.values()];
  };
  add(["/tmp", "/dev/shm", SANDBOX_HOME].map((path) => ({ kind: "scratch", path })));
  const visible = add([...systemMounts(disk), ...grantMounts(request, disk)]);
  const crowded = new Map<string, readonly string[]>();
  for (const [directory, kept] of request.crowded ?? [])
    crowded.set(directory, crowded.get(directory)?.filter((name) => kept.includes(name)) ?? kept);
  const envFiles = [request.places.projectRoot, ...request.toolchain].flatMap((directory) => {
    const names = strict.list(directory);
    // A directory named .env is a Python environment.
    const found = names
      .filter(isEnvFile)
      .map((name) => join(directory, name))
      .filter((path) => strict.kind(strict.realPath(path)) === "file");
    if (found.length > MOST_ENV_FILES) {
      const unnamed = new Set(found.filter((path) => !permissions.read.includes(path)));
      const kept = (crowded.get(directory) ?? names).filter((name) => !unnamed.has(join(directory, name)));
      crowded.set(directory, kept);
    }
    return found.map(strict.realPath);
  });
  for (const [directory, kept] of [...crowded].sort(([a], [b]) => a.length - b.length))
    add(remade(directory, kept, [...mounts.values()], strict));
  add(maskMounts(request, [...mounts.values()], envFiles, strict));
  const anchors = anchorsFor([...mounts.values()]);
  const files = Object.entries({ ...syntheticFiles(user), ...request.files });
  const texts = files.map(([path, content]): Mount => ({ kind: "text", path, content }));
  const links = aliases.flatMap((alias) => linksOnTheWay(alias, disk));
  const made = [...links, ...texts].filter(({ path }) => mayAppear(path) && !fromHost(visible, path));
  return {
    mounts: parentsFirst(add([...made, ...own])).flatMap((mount) => {
      const held = anchors.get(mount);
      // The grant is mounted again over its anchors. They still cannot be renamed, and a move between them stays on one mount.
      return held ? [mount, ...parentsFirst([...held].map((path) => bind("write", path))), mount] : mount;
    }),
    argv,
    env,
    cwd: fromHost(visible, cwd) || isWithin(SANDBOX_DIRECTORY, cwd) ? cwd : SANDBOX_HOME,
    user,
    limits: permissions.limits,
    unixSockets: permissions.unixSockets,
  };
}

/** The mount that decides what is at a path: the deepest one above it. */
export function mountAt(mounts: readonly Mount[], path: string): Mount | undefined {
  return mounts.filter((mount) => isWithin(mount.path, path)).sort((a, b) => b.path.length - a.path.length)[0];
}

function fromHost(mounts: readonly Mount[], path: string): boolean {
  return ["system", "read", "write"].includes(mountAt(mounts, path)?.kind ?? "");
}

function systemMounts(disk: Disk): Mount[] {
  const versioned = disk.list("/etc").filter((name) => VERSIONED_SETTINGS.test(name));
  const paths = [...SYSTEM_DIRECTORIES, ...SYSTEM_SETTINGS, ...versioned.map((name) => `/etc/${name}`)];
  return paths.flatMap((path): Mount[] => {
    const kind = disk.kind(path);
    if (kind === "link") return [{ kind, path, target: disk.linkTarget(path) }];
    return kind ? [{ kind: "system", path }] : [];
  });
}

function grantMounts({ permissions, toolchain }: PlanRequest, disk: Disk): Mount[] {
  const usable = (paths: readonly string[]): string[] => paths.filter((path) => mayAppear(path) && disk.kind(path));
  const write = outermost(usable(permissions.write));
  const read = outermost(usable([...permissions.read, ...toolchain])).filter((path) => !isBelowAny(write, path));
  return [...read.map((path) => bind("read", path)), ...write.map((path) => bind("write", path))];
}

/** For files that are too many to mask: the directory is made anew, read-only, from the entries that it keeps. */
function remade(directory: string, names: readonly string[], visible: readonly Mount[], disk: Disk): Mount[] {
  if (!fromHost(visible, directory)) return [];
  const kept = names
    .map((name) => join(directory, name))
    .filter(disk.kind)
    .slice(0, MOST_MOUNTED_ONE_BY_ONE)
    .map(
      (path): Mount =>
        disk.kind(path) === "link"
          ? { kind: "link", path, target: disk.linkTarget(path) }
          : bind(mountAt(visible, path)?.kind === "write" ? "write" : "read", path),
    );
  return [{ kind: "hidden-directory", path: directory }, ...kept];
}

/**
 * A mount point cannot be renamed, but a directory above one can, and then replaced. So such directories are made mount
 * points too. Returns them for each writable mount.
 */
function anchorsFor(mounts: readonly Mount[]): Map<Mount, Set<string>> {
  const byPath = new Map(mounts.map((mount) => [mount.path, mount]));
  const anchors = new Map<Mount, Set<string>>();
  for (const { path } of mounts) {
    const above = upwards(dirname(path));
    const depth = above.findIndex((each) => byPath.has(each));
    const holder = byPath.get(above[depth] ?? "");
    if (holder?.kind !== "write" || depth === 0) continue;
    const held = anchors.get(holder) ?? new Set();
    for (const each of above.slice(0, depth)) held.add(each);
    anchors.set(holder, held);
  }
  return anchors;
}

function parentsFirst(mounts: Mount[]): Mount[] {
  return mounts.sort((a, b) => a.path.split("/").length - b.path.split("/").length);
}

function maskMounts(
  { permissions, places, hide, guard, censored }: PlanRequest,
  visible: Mount[],
  allEnvFiles: readonly string[],
  disk: Disk,
): Mount[] {
  const inProject = (name: string): string => disk.realPath(join(places.projectRoot, name));
  const shown = (path: string): boolean => fromHost(visible, path) && disk.kind(path) !== undefined;
  const writable = (path: string): boolean => mountAt(visible, path)?.kind === "write";
  const envFiles = [...new Set(allEnvFiles)].filter(shown);
  if (envFiles.length > MOST_MOUNTED_ONE_BY_ONE) {
    const cause = `Symlinks named .env lead to more than ${MOST_MOUNTED_ONE_BY_ONE} files, each of which must be hidden.`;
    throw new GateError("sandbox_unavailable", cause, "Remove some.");
  }
  // An install and an image's helper are not given the project, but would see one that lies in /usr/src.
  const ungiven = isWithin(places.projectRoot, process.execPath) ? [] : [places.projectRoot];
  const ownInSystem = [...new Set([places.home, ...ungiven])].filter(
    (path) => mountAt(visible, path)?.kind === "system",
  );

  const wholly = [
    ...[inProject(CONFIG_DIRECTORY), places.stateRoot, ...hide.map(disk.realPath), ...SYSTEM_SECRETS],
    ...envFiles.filter((path) => !permissions.read.includes(path)),
  ];
  const hidden = outermost([...wholly, ...(censored?.keys() ?? [])].filter(shown)).concat(ownInSystem);
  const protectedPaths = PROTECTED_IN_PROJECT.map(inProject).filter(
    (path) => path !== inProject(".git") || !permissions.write.includes(path),
  );
  const guarded = outermost(
    [...protectedPaths, ...envFiles, ...guard].filter((path) => shown(path) && writable(path)),
  ).filter((path) => !isBelowAny(hidden, path));
  return [
    ...guarded.map((path) => bind("read", path)),
    // A write grant on part of the gateway's own code loses to the guard on all of it.
    ...visible
      .filter(({ kind, path }) => kind === "write" && isBelowAny(guard, path))
      .map(({ path }) => bind("read", path)),
    ...hidden.map(
      (path): Mount =>
        disk.kind(path) === "directory"
          ? { kind: "hidden-directory", path }
          : { kind: "hidden-file", path, shown: wholly.includes(path) ? undefined : censored?.get(path) },
    ),
  ];
}

function linksOnTheWay(path: string, disk: Disk, hopsLeft = 16): Mount[] {
  if (dirname(path) === path || hopsLeft === 0) return [];
  const above = linksOnTheWay(dirname(path), disk, hopsLeft);
  const here = join(disk.realPath(dirname(path)), basename(path));
  if (disk.kind(here) !== "link") return above;
  const target = disk.linkTarget(here);
  return [
    ...above,
    { kind: "link", path: here, target },
    ...linksOnTheWay(resolve(dirname(here), target), disk, hopsLeft - 1),
  ];
}

function bind(kind: "read" | "write", path: string): Mount {
  return { kind, path, source: path };
}

function mayAppear(path: string): boolean {
  return ![SANDBOX_DIRECTORY, "/proc", "/dev"].some((directory) => isWithin(directory, path));
}

function isBelowAny(directories: readonly string[], path: string): boolean {
  return directories.some((directory) => isWithin(directory, path));
}
