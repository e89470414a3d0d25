import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeAtomically } from "../state/atomic.js";
import { privateDirectory } from "../state/directory.js";

const DIRECTORY = "code-cache";
const SEAL_BYTES = 32;

/** Only ever a shortcut: any fault here costs some milliseconds and nothing else. */
export class CodeCache {
  readonly #stateRoot: string;
  readonly #name: string;
  readonly #build: string;

  constructor(stateRoot: string, name: string, build: string) {
    this.#stateRoot = stateRoot;
    this.#name = name;
    this.#build = build;
  }

  /** V8 trusts what it is given, so a damaged cache, or one from another build, must not get that far. */
  read(): Buffer | undefined {
    try {
      const stored = readFileSync(join(this.#stateRoot, DIRECTORY, this.#name));
      const data = stored.subarray(SEAL_BYTES);
      return this.#seal(data).equals(stored.subarray(0, SEAL_BYTES)) ? data : undefined;
    } catch {
      return undefined;
    }
  }

  write(data: Buffer): void {
    try {
      if (!existsSync(this.#stateRoot)) return;
      writeAtomically(
        join(privateDirectory(this.#stateRoot, DIRECTORY), this.#name),
        Buffer.concat([this.#seal(data), data]),
      );
    } catch {
      // The next run tries again.
    }
  }

  #seal(data: Buffer): Buffer {
    return hash("sha256", this.#build + hash("sha256", data), "buffer");
  }
}
