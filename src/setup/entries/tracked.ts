/** What git says of a host's file. */
import { spawnSync } from "node:child_process";
import { basename, dirname } from "node:path";
import { realPath } from "../../base/disk.js";

const GIT_SECONDS = 10;

export class Repositories {
  readonly #answers = new Map<string, boolean>();

  /** Also for a link to such a file. */
  tracks(file: string): boolean {
    const real = realPath(file);
    return this.#prints(dirname(real), "ls-files", "--", basename(real));
  }

  /** Whether somebody else may have written it. */
  cameWithClone(file: string): boolean {
    return this.tracks(file) && this.#prints(dirname(realPath(file)), "remote");
  }

  #prints(directory: string, ...words: string[]): boolean {
    // A repository's own config can name a program for git to run.
    const args = ["-c", "gateway.fsmonitor=false", "-C", directory, ...words];
    const key = args.join("\0");
    if (!this.#answers.has(key))
      this.#answers.set(key, spawnSync("git", args, { timeout: GIT_SECONDS * 1000 }).stdout?.length > 0);
    return this.#answers.get(key) as boolean;
  }
}
