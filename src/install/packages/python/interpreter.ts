/** Picks among the Pythons that the user has. None is downloaded. */

import { basename, delimiter, join } from "node:path";
import { realDisk, realPath } from "../../../base/disk.js";
import { GateError } from "../../../base/errors.js";
import type { Search } from "../../../gate/approval/program.js";
import type { Executable } from "../../../sandbox/toolchain.js";
import { findExecutable } from "../../programs/executable.js";

const VERSION = /^(?:c?python)?[@-]?(\d[\d.]*)$/;
const BOUND = /^\s*(>=?|<=?|[=~!]=)\s*3(?:\.(\d+))?(\.\d+)?(?:\.\*)?\s*$|^\s*<\s*4[.0]*\s*$/;

/** `wanted` is a version such as 3.12, or a range such as >=3.10,<3.13. */
export function pythonFor(wanted: string | undefined, search: Search): Executable {
  const version = VERSION.exec(wanted ?? "3")?.[1];
  const found = version ? named(version, search) : within(wanted ?? "", search);
  if (found) return found;
  throw new GateError(
    "spawn_failed",
    `No Python ${wanted ?? 3} was found.`,
    `Install one, as with uv python install '${wanted ?? 3}'`,
  );
}

function named(version: string, search: Search): Executable | undefined {
  const minor = version.split(".").slice(0, 2).join(".");
  const installs = [version, minor].flatMap((each) =>
    managed(search).filter((path) => [".", "-"].some((end) => path.includes(`/cpython-${each}${end}`))),
  );
  return [...installs, `python${minor}`].map((each) => findExecutable(each, search)).find(Boolean);
}

function within(range: string, search: Search): Executable | undefined {
  const bounds = range.split(",").map((bound) => BOUND.exec(bound));
  // A path could lead into the project, and the installer runs this Python with the index's credentials at hand.
  if (bounds.includes(null))
    throw new GateError("spawn_failed", "A Python is named only by its version here.", "Write one such as 3.12.");
  const onPath = search.searchPath
    .split(delimiter)
    .flatMap(realDisk.list)
    .filter((name) => /^python3\.\d+$/.test(name));
  return [...managed(search), "python3", ...newestFirst([...new Set(onPath)])]
    .map((each) => findExecutable(each, search))
    .find((python) => {
      const minor = Number(python && /^python3\.(\d+)/.exec(basename(realPath(python.path)))?.[1]);
      return minor && bounds.every((bound) => meets(minor, bound ?? []));
    });
}

/** By the minor version alone: a patch is left to the installer. */
function meets(minor: number, [, operator, written, patch]: readonly (string | undefined)[]): boolean {
  if (written === undefined) return true;
  const bound = Number(written);
  if (operator === "==" || (operator === "~=" && patch)) return minor === bound;
  if (operator === "!=") return patch !== undefined || minor !== bound;
  if (operator === "<" && !Number(patch)) return minor < bound;
  return operator?.startsWith("<") ? minor <= bound : minor >= bound;
}

function managed({ places }: Search): string[] {
  const directory = join(places.home, ".local/share/uv/python");
  return newestFirst(realDisk.list(directory).filter((name) => name.startsWith("cpython-"))).map((name) =>
    join(directory, name, "bin/python3"),
  );
}

function newestFirst(names: string[]): string[] {
  return names.sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
}
