/** Which process is the host, so that all of its gateways agree on one name for it. */

import { readFileSync } from "node:fs";
import { launchesItself } from "../../policy/command-line.js";

/** A host may start us by way of a shell, a script or a package runner, and a new one each time. */
const GO_BETWEENS = [
  /^(\S*\/)?(ba|da|z|k|fi)?sh( -\S+)* [^-]/,
  /^(\S*\/)?(npm (exec|run)|npx |bunx |bun x |pnpm |yarn |volta-shim|env )/,
  /^\S+ \S*\/(npx|npm|pnpm|yarn)(-cli)?(\.c?js)? /,
];
/** Among the fields of `/proc/<pid>/stat` that follow the program's name. */
const STAT_FIELD = { parent: 1, startTime: 19 };

export function hostIdentity(isParent: boolean): string {
  return identityOf(isParent ? process.ppid : process.pid, isParent);
}

/** The process id, with the start time where there is a `/proc`, since ids are used again. */
function identityOf(pid: number, pastGoBetweens: boolean): string {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8")
      .replace(/^.*\) /s, "")
      .split(" ");
    const [command = "", ...args] = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
    // Any other wrapper, such as `op run --`, has our command line in its own.
    const line = [command, ...args].join(" ");
    const isGoBetween = GO_BETWEENS.some((pattern) => pattern.test(line)) || launchesItself({ command, args });
    return pastGoBetweens && isGoBetween
      ? identityOf(Number(stat[STAT_FIELD.parent]), true)
      : `${pid}-${stat[STAT_FIELD.startTime]}`;
  } catch {
    return String(pid);
  }
}
