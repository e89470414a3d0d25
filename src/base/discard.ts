import { execFile } from "node:child_process";
import { rm } from "node:fs/promises";
import { promisify } from "node:util";
import { realDisk } from "./disk.js";
import { stateUnavailable } from "./state-directory.js";

/** Removes a directory that other people's code has filled, and may have made read-only. */
export async function discard(path: string): Promise<void> {
  if (realDisk.kind(path) === "directory")
    await promisify(execFile)("/bin/chmod", ["-R", "u+rwX", path]).catch(() => {});
  await rm(path, { recursive: true, force: true, maxRetries: 3 }).catch((error) => {
    throw stateUnavailable(path, error);
  });
}
