import { readFileSync, rmSync, statSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod/mini";
import { writeAtomically } from "./atomic.js";
import { errnoOf, GateError } from "./errors.js";
import { withLock } from "./lock.js";
import { withReserve } from "./reserve.js";
import { privateDirectory, stateUnavailable } from "./state-directory.js";

export interface DocumentFormat<T> {
  readonly version: number;
  readonly schema: z.ZodMiniType<T>;
  /** What the user loses by deleting a damaged file, and how to get it back. */
  readonly recovery: string;
}

/** One versioned JSON file under the state root. A file that cannot be understood is an error, never an empty one. */
export class StateDocument<T extends object> {
  readonly path: string;
  readonly #root: string;
  readonly #relativePath: string;
  readonly #format: DocumentFormat<T>;
  #last: { readonly stamp: string; readonly value?: T } = { stamp: "" };

  constructor(root: string, relativePath: string, format: DocumentFormat<T>) {
    this.path = `${root}/${relativePath}`;
    this.#root = root;
    this.#relativePath = relativePath;
    this.#format = format;
  }

  read(): T | undefined {
    let stored: { version?: unknown } | null;
    try {
      stored = JSON.parse(readFileSync(this.path, "utf8"));
    } catch (error) {
      if (errnoOf(error) === "ENOENT") return undefined;
      throw error instanceof SyntaxError ? this.#damaged() : stateUnavailable(this.path, error);
    }
    if (typeof stored?.version === "number" && stored.version > this.#format.version) {
      throw new GateError("state_unavailable", `${this.path} was written by a newer soba-gate.`, "Upgrade soba-gate.");
    }
    if (stored?.version !== this.#format.version || !z.safeParse(this.#format.schema, stored).success) {
      throw this.#damaged();
    }
    // The parsed copy would reorder keys and drop those that a later release added.
    return stored as T;
  }

  /** For what each call asks: the file is read again only once it has changed. */
  current(): T | undefined {
    const stamp = stampOf(this.path);
    if (stamp !== this.#last.stamp) this.#last = { stamp, value: this.read() };
    return this.#last.value;
  }

  /** Reads, changes and writes as one step among all processes. Returning the current value writes nothing. */
  async update(change: (current: T | undefined) => T | undefined): Promise<T | undefined> {
    return this.#locked(() => {
      const current = this.read();
      const next = change(current);
      if (next === undefined || next === current) return current;
      this.#write(next);
      return next;
    });
  }

  /** Writes without reading, so it also replaces a damaged file. */
  async replace(value: T): Promise<void> {
    await this.#locked(() => this.#write(value));
  }

  /** Takes no lock. For a value that every process merges with what it reads, so that a lost write is made again. */
  overwrite(value: T): void {
    this.#write(value);
  }

  remove(): void {
    try {
      rmSync(this.path, { force: true });
    } catch (error) {
      throw stateUnavailable(this.path, error);
    }
  }

  #locked<R>(work: () => R): Promise<R> {
    privateDirectory(this.#root, dirname(this.#relativePath));
    return withLock(this.path, work);
  }

  #write(value: T): void {
    try {
      const text = `${JSON.stringify({ version: this.#format.version, ...value })}\n`;
      withReserve(this.#root, () => writeAtomically(this.path, text));
    } catch (error) {
      throw stateUnavailable(this.path, error);
    }
  }

  #damaged(): GateError {
    return new GateError(
      "state_unavailable",
      `${this.path} is damaged.`,
      `Restore or delete it. ${this.#format.recovery}`,
    );
  }
}

/** Changes whenever the file is written or replaced. Cheap enough to take on every call. */
export function stampOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats ? `${stats.ino}:${stats.mtimeMs}:${stats.size}` : "";
  } catch {
    return "";
  }
}
