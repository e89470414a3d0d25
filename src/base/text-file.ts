/** Reads the files that a user or a cloned project supplies. */

import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { errnoOf, GateError, messageOf } from "./errors.js";

export const LARGEST_CONFIG_BYTES = 1024 * 1024;

/** The text of a file, or undefined if there is none. A byte order mark is kept, so that an edit can keep it. */
export function readText(file: string, largest = LARGEST_CONFIG_BYTES): string | undefined {
  let descriptor: number | undefined;
  try {
    // A cloned project can put a pipe or a link to a device here.
    descriptor = openSync(file, constants.O_RDONLY | (constants.O_NONBLOCK ?? 0));
    const stats = fstatSync(descriptor);
    if (!stats.isFile()) throw new Error("It is not a regular file.");
    if (stats.size > largest) throw new Error(`It is past the size limit of ${largest / 1024 / 1024} MiB.`);
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(readFileSync(descriptor));
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw new GateError(
      "config_invalid",
      `Cannot read ${file}: ${messageOf(error)}`,
      "It must be a readable file, saved as UTF-8.",
    );
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
