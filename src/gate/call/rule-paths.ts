/** Where the paths in a call's arguments lead, for `under`. */

import { lstatSync, readlinkSync } from "node:fs";
import { dirname, isAbsolute, join, posix, relative, resolve, sep } from "node:path";
import { kindBehind, upwards } from "../../base/disk.js";
import type { StdioEntry } from "../../policy/config/entry.js";
import { expandHome } from "../../policy/config/placeholders.js";
import { startOfRun } from "../../policy/container/command-line.js";
import type { Paths } from "../../policy/limiting/arguments.js";
import type { Places } from "../../policy/paths.js";
import { isWithin } from "../../policy/paths.js";
import { hostPathOf } from "../../sandbox/image/host-path.js";
import { SANDBOX_HOME } from "../../sandbox/system.js";
import type { Proposal } from "../approval/proposal.js";

const LONGEST_PATH = 4096;
const MOST_LINKS = 40;
/** Servers differ on what these mean: a URL or drive, a variable, an escape, another user's HOME, a pattern. */
const AMBIGUOUS = /^[a-z][\w+.-]*:|^~[^/]|^\s|\s$|[\0\\$*{]|%[\da-f]{2}/i;

/** Stands for a remote server's root. No value can be spelled so as to re-enter it. */
const REMOTE_ROOT = "/\0";

export function pathsFor(proposal: Pick<Proposal, "program" | "entry" | "image">, places: Places): Paths {
  const { program, entry, image } = proposal;
  const { projectRoot, home } = places;
  if (entry.transport !== "stdio") return remotePaths();
  const folder = (written: string): string => followed(resolve(projectRoot, expandHome(written, home))) ?? "\0";
  const guesses = (value: string, under: string): string[] =>
    upwards(under).flatMap((root) =>
      (root === under ? [] : readingsFrom(root, `./${value}`, home)).map((path) => path ?? under),
    );
  if (startOfRun(entry.command, entry.args) !== undefined) {
    return {
      folder,
      guesses,
      readings(value) {
        const path = image?.container && isPlain(value) && hostPathOf(image.container, value, places);
        // In a container, a symlink leads somewhere else than it does here.
        return path && !value.startsWith("~") && followed(path) === path ? [path] : [];
      },
    };
  }
  const cwd = program?.search.cwd ?? projectRoot;
  return {
    folder,
    guesses,
    readings(value) {
      if (!isPlain(value)) return [];
      const path = expandHome(value, home);
      const roots = isAbsolute(path) ? [cwd] : [cwd, ...directoriesNamedBy(program?.entry ?? entry, cwd)];
      const readings = roots.flatMap((root) => readingsFrom(root, path, home));
      return readings.every((reading) => reading !== undefined) ? readings : [];
    },
  };
}

/** A remote server's files are not here, so only the spelling counts. */
function remotePaths(): Paths {
  const spelled = (path: string): string => posix.resolve(REMOTE_ROOT, `./${path}`);
  return {
    folder: spelled,
    // A server may stop ".." at its root, or follow it out and back in.
    readings: (value) => (isPlain(value) && isWithin(REMOTE_ROOT, spelled(value)) ? [spelled(value)] : []),
    guesses: (value, under) => upwards(dirname(under)).map((root) => posix.resolve(root, `./${value}`)),
  };
}

function isPlain(value: string): boolean {
  return value !== "" && value.length <= LONGEST_PATH && !AMBIGUOUS.test(value);
}

/** Many servers are given their root as an argument or a variable, and read a relative path from there. */
function directoriesNamedBy({ args, env }: StdioEntry, cwd: string): string[] {
  const values = [...args.map((word) => word.replace(/^--?[\w-]+=/, "")), ...Object.values(env)];
  return values
    .filter(Boolean)
    .map((value) => resolve(cwd, value))
    .filter((path) => kindBehind(path) === "directory");
}

/** Where `path` leads from `root`. An undefined reading cannot be told. */
function readingsFrom(root: string, path: string, home: string): (string | undefined)[] {
  // The kernel follows a link before it takes "..", and many programs drop ".." first.
  const asTheKernel = isAbsolute(path) ? path : root + sep + path;
  const plain = resolve(root, path);
  // What is granted in the user's HOME is at the same place in the sandbox's.
  if (isWithin(SANDBOX_HOME, plain))
    return [path.split(sep).includes("..") ? undefined : followed(join(home, relative(SANDBOX_HOME, plain)))];
  // A server may look a name up in another Unicode form, and find a symlink there.
  const otherForms = [plain.normalize("NFC"), plain.normalize("NFD")].filter(
    (form) => form !== plain && followed(form) !== form,
  );
  return [asTheKernel, plain, ...otherForms].map(followed);
}

/** Unlike `realpath`, it also follows a link whose target is missing: writing through that would create it. */
function followed(path: string): string | undefined {
  let here: string = sep;
  const ahead = path.split(sep).reverse();
  try {
    for (let links = 0; ahead.length > 0; ) {
      const name = ahead.pop() as string;
      here = join(here, name);
      if (!lstatSync(here, { throwIfNoEntry: false })?.isSymbolicLink()) continue;
      const target = readlinkSync(here);
      // What is in /proc depends on who looks.
      if (++links > MOST_LINKS || here.startsWith("/proc/")) return undefined;
      here = isAbsolute(target) ? sep : dirname(here);
      ahead.push(...target.split(sep).reverse());
    }
    return here;
  } catch {
    return undefined;
  }
}
