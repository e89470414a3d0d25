import { closeSync, openSync, readSync } from "node:fs";
import { errnoOf } from "../base/errors.js";

/** More than any record takes. A longer run of bytes is passed on in pieces, which no reader accepts. */
const BLOCK_BYTES = 256 * 1024;

const block = Buffer.allocUnsafe(BLOCK_BYTES);

/** Reads a file's whole lines a block at a time, and can go on later as the file grows. It holds no descriptor. */
export class LineCursor {
  /** Whether the last read ended in part of a line. */
  torn = false;
  readonly #path: string;
  #offset = 0;
  #lines: string[] = [];

  constructor(path: string) {
    this.#path = path;
  }

  next(): string | undefined {
    if (this.#lines.length === 0) this.#fill();
    return this.#lines.pop();
  }

  #fill(): void {
    const size = this.#read();
    const end = size === 0 ? 0 : block.lastIndexOf("\n", size - 1) + 1 || (size === BLOCK_BYTES ? size : 0);
    this.torn = end < size;
    this.#offset += end;
    if (end > 0)
      this.#lines = block
        .toString("utf8", 0, end - 1)
        .split("\n")
        .reverse();
  }

  #read(): number {
    let descriptor: number | undefined;
    try {
      descriptor = openSync(this.#path, "r");
      return readSync(descriptor, block, 0, BLOCK_BYTES, this.#offset);
    } catch (error) {
      // Retention may remove a file while it is being read.
      if (errnoOf(error) === "ENOENT") return 0;
      throw error;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
