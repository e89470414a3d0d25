/**
 * The small files by which processes tell each other things. They are news, not records: none is synced to disk.
 * Another process may remove any of them at any time, and a full disk must not fail a server's work.
 */
import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import * as z from "zod/mini";
import { attempt, type Failure } from "../../base/errors.js";

const VERSION = 1;

export const failureSchema = z.object({
  code: z.string(),
  message: z.string(),
  hint: z.string(),
}) as z.ZodMiniType<Failure>;

export function encodeNote(value: object): string {
  return `${JSON.stringify({ version: VERSION, ...value })}\n`;
}

/** Gateways of several releases can run side by side, so a note in another format is passed over. */
export function decodeNote<T>(text: string, schema: z.ZodMiniType<T>): T | undefined {
  const note = attempt(() => JSON.parse(text));
  return note?.version === VERSION ? z.safeParse(schema, note).data : undefined;
}

/** A reader finds all of it, or nothing. */
export function writeNote(path: string, value: object): void {
  const temporary = `${path}.${process.pid}.tmp`;
  writeFileSync(temporary, encodeNote(value), { mode: 0o600 });
  renameSync(temporary, path);
}

export function readNote<T>(path: string, schema: z.ZodMiniType<T>): T | undefined {
  return attempt(() => decodeNote(readFileSync(path, "utf8"), schema));
}

export function namesIn(directory: string, suffix = ""): string[] {
  return attempt(() => readdirSync(directory).filter((name) => name.endsWith(suffix)))?.sort() ?? [];
}
