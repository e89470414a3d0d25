/** `.soba/mcp.lock.json`. It comes with a cloned project, so it is read as a stranger's. */

import * as z from "zod/mini";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { readText } from "../../base/text-file.js";
import { lockableTree } from "./tree.js";

const VERSION = 1;
const LARGEST_BYTES = 32 * 1024 * 1024;

const serverSchema = z.object({
  entry: z.string(),
  package: z.optional(
    z.object({ request: z.string(), name: z.string(), version: z.string(), tree: z.optional(lockableTree) }),
  ),
  instructions: z.optional(z.string()),
  tools: z.record(z.string(), z.string()),
});
const lockSchema = z.object({ version: z.literal(VERSION), servers: z.record(z.string(), serverSchema) });

/** All but the package's name, version and tree are digests. */
export type LockedServer = z.infer<typeof serverSchema>;
export type Lock = ReadonlyMap<string, LockedServer>;

export function lockFileOf(configFile: string): string {
  return `${configFile.replace(/\.json$/, "")}.lock.json`;
}

export function readLock(file: string): Lock | undefined {
  const text = readText(file, LARGEST_BYTES);
  if (text === undefined) return undefined;
  const damaged = (what: string): GateError =>
    new GateError("config_invalid", `${file} ${what}.`, advise`Restore it, or delete it and run ${cli("lock")}`);
  let written: { version?: unknown } | null;
  try {
    written = JSON.parse(text.trim());
  } catch {
    throw damaged("is not valid JSON");
  }
  if (typeof written?.version === "number" && written.version > VERSION)
    throw new GateError("config_invalid", `${file} was written by a newer soba-gate.`, "Upgrade soba-gate.");
  const { data, error } = z.safeParse(lockSchema, written);
  if (!data) throw damaged(`holds what no lock may, at ${error?.issues[0]?.path.join(".") || "its top"}`);
  return new Map(Object.entries(data.servers));
}

export function lockText(lock: Lock): string {
  const servers = Object.fromEntries([...lock].sort(([a], [b]) => (a < b ? -1 : 1)));
  return `${JSON.stringify(z.parse(lockSchema, { version: VERSION, servers }), null, 2)}\n`;
}
