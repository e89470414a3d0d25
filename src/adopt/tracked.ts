import { execFile } from "node:child_process";
import { basename, dirname } from "node:path";
import { realPath } from "../sandbox/disk.js";

const GIT_SECONDS = 10;

/** Whether git tracks the file, or the one that it is a link to. */
export function isTracked(file: string): Promise<boolean> {
  const real = realPath(file);
  // A repository's own config can name a program for git to run.
  const args = ["-c", "core.fsmonitor=false", "-C", dirname(real), "ls-files", "--error-unmatch", "--", basename(real)];
  return new Promise((resolve) => execFile("git", args, { timeout: GIT_SECONDS * 1000 }, (error) => resolve(!error)));
}
