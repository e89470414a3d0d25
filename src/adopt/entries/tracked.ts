import { execFile } from "node:child_process";
import { basename, dirname } from "node:path";
import { realPath } from "../../sandbox/disk.js";

const GIT_SECONDS = 10;

/** Those that git tracks, or that are links to such a file. */
export async function trackedAmong(files: readonly string[]): Promise<string[]> {
  const distinct = [...new Set(files)];
  const answers = await Promise.all(distinct.map(isTracked));
  return distinct.filter((_, index) => answers[index]);
}

function isTracked(file: string): Promise<boolean> {
  const real = realPath(file);
  // A repository's own config can name a program for git to run.
  const args = ["-c", "core.fsmonitor=false", "-C", dirname(real), "ls-files", "--error-unmatch", "--", basename(real)];
  return new Promise((resolve) => execFile("git", args, { timeout: GIT_SECONDS * 1000 }, (error) => resolve(!error)));
}
