/** Replaces what one entry of a host's file launches, and takes that back. The host's other keys stay where they are. */
import { isDeepStrictEqual } from "node:util";
import { GateError } from "../../base/errors.js";
import type { KeyPath } from "../../policy/config/source.js";
import { JSON_SYNTAX } from "../config/text/json.js";
import { leadsTo, replaceMembers, type Syntax } from "../config/text/members.js";
import { TOML_SYNTAX } from "../config/text/toml.js";
import { LAUNCH_KEYS } from "../import/convert.js";
import { type Fields, ForeignFile, record } from "../import/foreign.js";
import { goesThroughUs } from "./serving.js";

/** It holds whatever tokens the entry held. */
export interface Undo {
  /** The launching keys, as they were and as they became. */
  readonly original: Fields;
  readonly written: Fields;
  /** The text likewise, from the start of the entry to the last change. */
  readonly before: string;
  readonly after: string;
}

const ENVIRONMENTS = ["env", "environment"];

export function rewritten(foreign: ForeignFile, path: KeyPath, written: Fields): { next: ForeignFile; undo: Undo } {
  const next = withLaunch(foreign, path, written);
  const start = startOf(foreign, path);
  const before = foreign.text.slice(start);
  const after = next.text.slice(start);
  let shared = 0;
  while (shared < Math.min(before.length, after.length) && before.at(-shared - 1) === after.at(-shared - 1)) shared++;
  const changed = (text: string): string => text.slice(0, text.length - shared);
  const original = launchOf(foreign.at(path));
  return { next, undo: { original, written, before: changed(before), after: changed(after) } };
}

/** The very bytes where the entry is as we left it; else the same values, among the later edits. */
export function restored(foreign: ForeignFile, path: KeyPath, { original, written, before, after }: Undo): ForeignFile {
  const launch = { ...original };
  for (const key of ENVIRONMENTS) {
    const added = Object.entries(record(foreign.at([...path, key]))).filter(
      ([name]) => !(name in record(written[key])),
    );
    if (added.length > 0) launch[key] = { ...record(original[key]), ...Object.fromEntries(added) };
  }
  const byValue = withLaunch(foreign, path, launch);
  const { text, file } = foreign;
  const start = startOf(foreign, path);
  if (!text.startsWith(after, start)) return byValue;
  return reading(file, text.slice(0, start) + before + text.slice(start + after.length), byValue.root) ?? byValue;
}

/** An entry can have several originals, the newest first. The first that no longer starts soba-gate is the one. */
export function restoredThrough(foreign: ForeignFile, path: KeyPath, undos: readonly Undo[]): ForeignFile {
  return undos.reduce((now, undo) => (goesThroughUs(record(now.at(path))) ? restored(now, path, undo) : now), foreign);
}

export function launchOf(entry: unknown): Fields {
  return structuredClone(
    Object.fromEntries(Object.entries(record(entry)).filter(([key]) => LAUNCH_KEYS.includes(key))),
  );
}

/** The result is read back with the real parser, so a fault in the editing can only refuse. */
function withLaunch(foreign: ForeignFile, path: KeyPath, launch: Fields): ForeignFile {
  const expected = structuredClone(foreign.root);
  const entry = path.reduce((value, key) => value[key] as Fields, expected);
  for (const key of LAUNCH_KEYS) delete entry[key];
  Object.assign(entry, launch);
  const text = replaceMembers(syntaxOf(foreign), foreign.text, path, LAUNCH_KEYS, launch);
  const next = reading(foreign.file, text, expected);
  if (next) return next;
  throw cannotEdit(foreign.file);
}

export function cannotEdit(file: string): GateError {
  const cause = `${file} is laid out in a way that soba-gate cannot edit safely.`;
  return new GateError("config_invalid", cause, "Write the entry as one object or table.");
}

/** The text as a file, if it reads as `expected`. */
function reading(file: string, text: string, expected: Fields): ForeignFile | undefined {
  try {
    const foreign = new ForeignFile(file, text);
    return isDeepStrictEqual(structuredClone(foreign.root), structuredClone(expected)) ? foreign : undefined;
  } catch {
    return undefined;
  }
}

function startOf(foreign: ForeignFile, path: KeyPath): number {
  const members = syntaxOf(foreign).members(foreign.text, path);
  return members.find((member) => leadsTo(path, member.path))?.statement ?? 0;
}

function syntaxOf({ isToml }: ForeignFile): Syntax {
  return isToml ? TOML_SYNTAX : JSON_SYNTAX;
}
