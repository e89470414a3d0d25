/** Where the paths in a call's arguments lead, for `under`. */
import { lstatSync, readlinkSync } from "node:fs";
import { dirname, isAbsolute, join, posix, resolve, sep } from "node:path";
import { expandHome } from "../../policy/config/placeholders.js";
import { startOfRun } from "../../policy/container/command-line.js";
import type { Paths } from "../../policy/limiting/arguments.js";
import type { Places } from "../../policy/paths.js";
import { hostPathOf } from "../../sandbox/image/host-path.js";
import type { Proposal } from "../approval/proposal.js";

const LONGEST_PATH = 4096;
const MOST_LINKS = 40;
/** Servers differ on what these mean: a URL or drive, a variable, an escape, another user's HOME, a pattern. */
const AMBIGUOUS = /^[a-z][\w+.-]*:|^~[^/]|^\s|\s$|[\0\\$*{]|%[\da-f]{2}/i;

export function pathsFor({ program, entry, image }: Proposal, places: Places): Paths {
  const { projectRoot, home } = places;
  const isPlain = (value: string): boolean => value !== "" && value.length <= LONGEST_PATH && !AMBIGUOUS.test(value);
  // A remote server's files are not here, so there only the spelling counts. Nothing can be spelled to re-enter this root.
  const spelled = (path: string): string => posix.resolve("/\0", `./${path}`);
  if (entry.transport !== "stdio")
    return { folder: spelled, readings: (value) => (isPlain(value) ? [spelled(value)] : []) };
  const folder = (written: string): string => followed(resolve(projectRoot, expandHome(written, home))) ?? "\0";
  if (startOfRun(entry.command, entry.args) !== undefined) {
    return {
      folder,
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
    readings(value) {
      if (!isPlain(value)) return [];
      const path = expandHome(value, home);
      // The kernel follows a link before it takes "..", and many programs drop ".." first.
      const readings = [isAbsolute(path) ? path : cwd + sep + path, resolve(cwd, path)].map(followed);
      return readings.every((reading) => reading !== undefined) ? readings : [];
    },
  };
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
