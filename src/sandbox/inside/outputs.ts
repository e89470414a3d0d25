/**
 * Copies the files that a result names out of a sandbox's private folders. TMPDIR has the same name inside and out, so
 * most such paths are right as they stand. A copy, since a host that opened the server's own file could be led anywhere.
 */
import { randomBytes } from "node:crypto";
import { lstatSync, mkdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { realDisk } from "../../base/disk.js";
import { isWithin } from "../../policy/paths.js";
import { mountAt, type Plan } from "../plan.js";
import { SANDBOX_HOME } from "../system.js";
import { beneath, readBeneath } from "./beneath.js";

const MB = 1024 * 1024;
const MOST_NAMED = 32;
const MOST_COPIES = 2_000;
const LARGEST_FILE = 64 * MB;
const SEARCHED_CHARACTERS = 256 * 1024;
/** Absolute, or leading up from the working directory. It runs to the end of the line or quotation, since a name may have spaces in it. */
const PRIVATE_PATH = /(?=((?:\/tmp|\/sandbox\/home|(?<![./])\.\.)\/[^\p{Cc}"'`<>\\]{1,500}))/gu;
const END_OF_NAME = /[.,:;)\]]*(?: |$)|[)\]]/g;

export function newTemporaryDirectory(): string {
  return `/tmp/soba-gate-${randomBytes(6).toString("hex")}`;
}

export class Outputs {
  readonly #plan: Plan;
  readonly #directory: string;
  readonly #copied = new Map<string, number>();
  #bytesLeft: number;

  constructor(plan: Plan, directory: string) {
    this.#plan = plan;
    this.#directory = directory;
    this.#bytesLeft = plan.limits.tmpMb * MB;
  }

  /** `root` is the sandbox's `/`. Returns each file whose copy has another path, with that path. */
  copyNamed(texts: readonly string[], root: string): [named: string, copy: string][] {
    const found = texts.flatMap((text) => [...text.slice(0, SEARCHED_CHARACTERS).matchAll(PRIVATE_PATH)]);
    return [...new Set(found.map(([, rest = ""]) => rest))].slice(0, MOST_NAMED).flatMap((rest) => {
      const readings = [...rest.matchAll(END_OF_NAME)]
        .slice(0, 8)
        .map(({ index }) => resolve(this.#plan.cwd, rest.slice(0, index)));
      const path = readings.find((each) => this.#isPrivate(each) && this.#copy(each, root));
      return path && path !== this.#placeOf(path) ? [[path, this.#placeOf(path)]] : [];
    });
  }

  #isPrivate(path: string): boolean {
    return ["/tmp", SANDBOX_HOME].includes(mountAt(this.#plan.mounts, path)?.path ?? "");
  }

  #placeOf(path: string): string {
    return isWithin(this.#directory, path) ? path : join(this.#directory, path);
  }

  /** Whether there is a copy of it as it now is. */
  #copy(path: string, root: string): boolean {
    let changedAt: number | undefined;
    const content = readBeneath(root, path, ({ ctimeMs, size }) => {
      changedAt = ctimeMs;
      const fits = size <= Math.min(LARGEST_FILE, this.#bytesLeft) && this.#copied.size < MOST_COPIES;
      return fits && ctimeMs !== this.#copied.get(path);
    });
    if (!content) return changedAt !== undefined && changedAt === this.#copied.get(path);
    this.#bytesLeft -= content.length;
    beneath("/tmp", relative("/tmp", this.#placeOf(path)), (copy) => writeAtomically(copy, content), makeOwn);
    this.#copied.set(path, changedAt as number);
    return true;
  }
}

function makeOwn(directory: string): void {
  if (!realDisk.kind(directory)) mkdirSync(directory, { mode: 0o700 });
  if (lstatSync(directory).uid !== process.getuid?.()) throw new Error("Its folder belongs to another user.");
}
