/** Puts hosts' entries back. A file is written before its originals are forgotten, so a kill loses nothing. */
import { isDeepStrictEqual } from "node:util";
import { ForeignFile, type ForeignServer } from "../config/import/foreign.js";
import { replaceText } from "../config/replace.js";
import { asGateError, type GateError } from "../errors.js";
import type { Original, Originals } from "./entries/originals.js";
import { restored } from "./entries/rewrite.js";
import { commandLineIn, goesThroughUs } from "./entries/serving.js";

export interface Unprotected {
  readonly restored: Original[];
  /** Entries that the user has since deleted, or given something else to launch. */
  readonly gone: Original[];
  readonly failed: { file: string; failure: GateError }[];
}

export function unprotect(chosen: readonly Original[], originals: Originals): Promise<Unprotected> {
  return originals.alone(async () => {
    const outcome: Unprotected = { restored: [], gone: [], failed: [] };
    for (const file of new Set(chosen.map((original) => original.file))) {
      const own = chosen.filter((original) => original.file === file).reverse();
      try {
        const back = await restoreFile(file, own, originals);
        outcome.restored.push(...back);
        outcome.gone.push(...own.filter(({ path }) => !back.some((each) => isDeepStrictEqual(each.path, path))));
        for (const original of own) await originals.forget(original);
      } catch (error) {
        outcome.failed.push({ file, failure: asGateError(error) });
      }
    }
    return outcome;
  });
}

/** The entry that still starts what `protect` pointed it at: where it was, or under another name. */
function entryOf(original: Original, foreign: ForeignFile, others: readonly Original[]): ForeignServer | undefined {
  const ours = foreign.servers.filter(
    ({ fields }) => goesThroughUs(fields) && commandLineIn(fields).includes(original.id),
  );
  const isAt = ({ path }: ForeignServer, { path: place }: Original): boolean => isDeepStrictEqual(path, place);
  const unclaimed = ours.filter((server) => !others.some((other) => isAt(server, other)));
  const isSame = ({ fields }: ForeignServer): boolean => isDeepStrictEqual(commandLineIn(fields), original.line);
  return ours.find((server) => isAt(server, original)) ?? unclaimed.find(isSame) ?? ours.find(isSame);
}

async function restoreFile(file: string, newestFirst: readonly Original[], originals: Originals): Promise<Original[]> {
  const first = ForeignFile.read(file) ?? new ForeignFile(file, "");
  let current = first;
  const back: Original[] = [];
  for (const original of newestFirst) {
    const entry = entryOf(original, current, newestFirst);
    if (!entry) continue;
    current = restored(current, entry.path, await originals.undoOf(original));
    if (!back.some(({ path }) => isDeepStrictEqual(path, original.path))) back.unshift(original);
  }
  if (current !== first) replaceText(file, first.text, current.text);
  return back;
}
