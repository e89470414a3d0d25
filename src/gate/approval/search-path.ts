/** A desktop host has another PATH than the terminal in which a server was approved, and must run the same program. */
import { delimiter } from "node:path";

/** The PATHs under which an approval may hold, best first. One whose program was not found has none of its own. */
export function searchPathsFor(approved: string | undefined, current = ""): string[] {
  return approved === undefined ? [current] : [...new Set([upgraded(approved, current.split(delimiter)), current])];
}

/** Where the user has moved on from `node/v20.1.0/bin` to `node/v22.3.0/bin`, so does the server. */
function upgraded(approved: string, current: readonly string[]): string {
  const unversioned = (directory: string): string => directory.replace(/\d+(\.\d+)*/g, "0");
  return approved
    .split(delimiter)
    .map((old) => (current.includes(old) ? old : (current.find((now) => unversioned(now) === unversioned(old)) ?? old)))
    .join(delimiter);
}
