/**
 * What a program needs to read in order to run: a recognised install layout, or else the one file.
 * Never HOME, a credential store or a parent of one, wherever a symlink, a shebang or PATH leads.
 */
import { constants, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { realDisk, realPath, upwards } from "../base/disk.js";
import { credentialStores, opensCredentials } from "../policy/derive.js";
import { KERNEL_DIRECTORIES, outermost, overlapsAny, type Places } from "../policy/paths.js";
import { isSystemPath } from "./system.js";

export interface Executable {
  readonly path: string;
  /** Real paths outside the system's directories that it must be able to read. */
  readonly mounts: readonly string[];
  /** It and its interpreters, as they are named: their directories make up PATH inside. */
  readonly chain: readonly string[];
}

/** Not `etc`, where npm and conda keep registry credentials. */
const PREFIX_PARTS = ["bin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"];
const PREFIX_MARKERS = ["pyvenv.cfg", "conda-meta", "include/node", "lib/node_modules"];
const HOMEBREW_PARTS = ["Cellar", "opt", "lib"];
const PACKAGE_MARKERS = ["package.json", "pyproject.toml"];
/** `dist/server/index.js` is as deep as an entry point lies in its package. */
const DEEPEST_ENTRY_POINT = 3;

export function toolchainOf(executable: string, places: Places): string[] {
  const real = realPath(executable);
  // A virtual environment is known by the path that it is run through; its interpreter lives elsewhere.
  const through = join(realPath(dirname(executable)), basename(executable));
  const environment = realDisk.kind(join(through, "../../pyvenv.cfg")) ? installLayout(through, places) : [];
  return mountable([...environment, ...installLayout(real, places), real], places);
}

/** For a script that the entry itself names: its package, if it is part of one. */
export function packageOf(script: string, places: Places): string[] {
  const real = realPath(script);
  return mountable([...rootsOf(real), real], places);
}

/** The `node_modules` and the package that a file belongs to, as far as there are any. */
export function rootsOf(file: string): string[] {
  const root = upwards(dirname(file))
    .slice(0, DEEPEST_ENTRY_POINT)
    .find((directory) => PACKAGE_MARKERS.some((marker) => realDisk.kind(join(directory, marker))));
  return [...modulesAround(file), ...(root ? [root] : [])];
}

/** Where Node also looks for what a file in `directory` imports. A workspace hoists its packages there. */
export function modulesAbove(directory: string, places: Places): string[] {
  // Anyone can leave one in a directory such as /tmp.
  const own = upwards(directory).filter(
    (each) => realDisk.kind(join(each, "node_modules")) && !(statSync(each).mode & constants.S_IWOTH),
  );
  return mountable(
    own.map((each) => join(each, "node_modules")),
    places,
  );
}

export function modulesAround(path: string): string[] {
  return upwards(path)
    .filter((directory) => basename(directory) === "node_modules")
    .slice(-1);
}

function installLayout(real: string, places: Places): string[] {
  if (isSystemPath(real)) return [];
  const cellar = upwards(real).find((directory) => basename(directory) === "Cellar");
  if (cellar) return HOMEBREW_PARTS.map((part) => join(dirname(cellar), part));
  const prefix = dirname(dirname(real));
  const recognised =
    basename(dirname(real)) === "bin" &&
    !opensCredentials(prefix, { places, realPath }) &&
    (PREFIX_MARKERS.some((marker) => realDisk.kind(join(prefix, marker))) ||
      realDisk.list(join(prefix, "lib")).some((name) => /^python3\.\d+t?$/.test(name)));
  return recognised ? PREFIX_PARTS.map((part) => join(prefix, part)) : modulesAround(real);
}

export function mountable(paths: readonly string[], places: Places): string[] {
  // A part that is a symlink could lead anywhere.
  const wanted = paths.filter((path) => !isSystemPath(path) && realDisk.kind(path) && realPath(path) === path);
  if (wanted.length === 0) return [];
  const forbidden = [places.stateRoot, ...KERNEL_DIRECTORIES, ...credentialStores({ places, realPath })];
  return outermost(wanted.filter((path) => !overlapsAny(forbidden, path)));
}
