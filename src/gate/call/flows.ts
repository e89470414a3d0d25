/** What one host has received so far. It is kept on disk, since a host runs a `serve` process for each entry. */

import { readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { StateDocument } from "../../base/document.js";
import { isRunning } from "../../base/lock.js";
import { launchesItself } from "../../policy/command-line.js";
import type { Label } from "../../policy/config/schema/limiting.js";
import type { Received } from "../../policy/limiting/flows.js";

const schema = z.object({ private: z.optional(z.string()), untrusted: z.optional(z.string()) });

/** A host may start us by way of a shell, a script or a package runner, and a new one each time. */
const GO_BETWEENS = [
  /^(\S*\/)?(ba|da|z|k|fi)?sh( -\S+)* [^-]/,
  /^(\S*\/)?(npm (exec|run)|npx |bunx |bun x |pnpm |yarn |volta-shim|env )/,
  /^\S+ \S*\/(npx|npm|pnpm|yarn)(-cli)?(\.c?js)? /,
];
/** Among the fields of `/proc/<pid>/stat` that follow the program's name. */
const STAT_FIELD = { parent: 1, startTime: 19 };

export class Flows {
  /** The config's `flows`. Nothing is kept while it is unset. */
  verdict: "ask" | "deny" | undefined;
  readonly #stateRoot: string;
  readonly #hostIsParent: boolean;
  #document: StateDocument<Received> | undefined;

  constructor(stateRoot: string, hostIsParent: boolean) {
    this.#stateRoot = stateRoot;
    this.#hostIsParent = hostIsParent;
  }

  received(): Received {
    return this.#file.read() ?? {};
  }

  /** Before the request is sent: an error or a progress report carries text just as a result does. */
  async markReceived(labels: readonly Label[], call: string): Promise<void> {
    const known = this.received();
    const fresh = labels.filter((label) => label !== "outward" && !known[label]);
    if (fresh.length === 0) return;
    const at = `${call} at ${new Date().toISOString().slice(11, 19)} UTC`;
    await this.#file.update((now) => ({ ...Object.fromEntries(fresh.map((label) => [label, at])), ...now }));
    const directory = dirname(this.#file.path);
    for (const name of readdirSync(directory))
      if (!isRunning(Number.parseInt(name, 10))) rmSync(join(directory, name), { recursive: true, force: true });
  }

  get #file(): StateDocument<Received> {
    const recovery = "Deleting it forgets what this host has received.";
    this.#document ??= new StateDocument(
      this.#stateRoot,
      `flows/${identityOf(this.#hostIsParent ? process.ppid : process.pid, this.#hostIsParent)}.json`,
      { version: 1, schema, recovery },
    );
    return this.#document;
  }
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
