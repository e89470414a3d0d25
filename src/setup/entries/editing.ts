/** Changes many entries of one host's file, in time that grows with the file and not with the file for each entry. */
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { attempt } from "../../base/errors.js";
import type { KeyPath } from "../../policy/config/source.js";
import { ChangedMeanwhile, replaceText } from "../config/replace.js";
import { ForeignFile } from "../import/foreign.js";
import { cannotEdit } from "./rewrite.js";

export interface EntryEdit {
  readonly path: KeyPath;
  /** How much text the edit needs to see, from the start of the entry. */
  readonly reach?: number;
  /** Gets a small file that holds the entry at `path`, and returns it changed. */
  apply(piece: ForeignFile, path: KeyPath): ForeignFile;
}

const ATTEMPTS = 8;
const PAUSE_MS = 100;

/** The result is read back with the real parser, so a fault in the editing can only refuse. */
export function edited(foreign: ForeignFile, edits: readonly EntryEdit[]): ForeignFile {
  if (edits.length === 0) return foreign;
  const { file, text } = foreign;
  const cut = edits.map((edit) => {
    const piece = foreign.cut(edit.path, edit.reach);
    if (!piece) throw cannotEdit(file);
    return { edit, piece };
  });
  const parts: string[] = [];
  const expected: [KeyPath, unknown][] = [];
  const overlapping: EntryEdit[] = [];
  let position = 0;
  for (const { edit, piece } of cut.toSorted((a, b) => a.piece.range[0] - b.piece.range[0])) {
    const { range, before, after, path } = piece;
    if (range[0] < position) {
      overlapping.push(edit);
      continue;
    }
    const next = edit.apply(new ForeignFile(file, before + text.slice(...range) + after), path);
    parts.push(text.slice(position, range[0]), next.text.slice(before.length, next.text.length - after.length));
    expected.push([edit.path, next.at(path)]);
    position = range[1];
  }
  const whole = attempt(() => new ForeignFile(file, parts.join("") + text.slice(position)));
  if (!whole || expected.some(([path, value]) => !isDeepStrictEqual(whole.at(path), value))) throw cannotEdit(file);
  return edited(whole, overlapping);
}

/**
 * A running host saves its file at any moment, and may be caught half way. Then the change is made again, to what the
 * host wrote. A file that is absent is read as an empty one.
 */
export async function changeHostFile(file: string, change: (now: ForeignFile) => Promise<ForeignFile>): Promise<void> {
  for (let attempts = 1; ; attempts++) {
    let isRead = false;
    try {
      const found = ForeignFile.read(file);
      isRead = true;
      const first = found ?? new ForeignFile(file, "");
      const { text } = await change(first);
      if (text !== first.text) replaceText(file, found?.text, text);
      return;
    } catch (error) {
      if (attempts === ATTEMPTS || (isRead && !(error instanceof ChangedMeanwhile))) throw error;
      await sleep(PAUSE_MS * (0.5 + Math.random()));
    }
  }
}
