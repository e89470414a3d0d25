/** A desktop host has another PATH than the terminal in which a server was approved, and must run the same program. */
import { basename, delimiter } from "node:path";

/** The PATHs under which an approval may hold, best first. One that was given before PATH was kept has none. */
export function searchPathsFor(approved: string | undefined, current = ""): string[] {
  const directories = current.split(delimiter);
  // Such an approval may be for the program that lay behind a shim whose version file was not understood then.
  const unshimmed = directories.filter((directory) => basename(directory) !== "shims").join(delimiter);
  return [...new Set(approved === undefined ? [current, unshimmed] : [upgraded(approved, directories), current])];
}

/** Where the user has moved on from `node/v20.1.0/bin` to `node/v22.3.0/bin`, so does the server. */
function upgraded(approved: string, current: readonly string[]): string {
  const unversioned = (directory: string): string => directory.replace(/\d+(\.\d+)*/g, "0");
  return approved
    .split(delimiter)
    .map((old) => (current.includes(old) ? old : (current.find((now) => unversioned(now) === unversioned(old)) ?? old)))
    .join(delimiter);
}
