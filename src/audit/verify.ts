/** Checks every chain against its MACs and its head. */
import { existsSync } from "node:fs";
import { errnoOf, GateError, messageOf } from "../base/errors.js";
import {
  ChainKey,
  chainsIn,
  HEAD_DIRECTORY,
  HEAD_SUFFIX,
  isBeingWritten,
  LOG_DIRECTORY,
  LOG_SUFFIX,
  logPath,
  macOf,
  PRUNED_SUFFIX,
  readHead,
} from "./chain.js";
import { LineCursor } from "./lines.js";
import { parseRecord } from "./read.js";

export interface ChainReport {
  readonly file: string;
  readonly records: number;
  /** `open`: still being written. `crashed`: intact as far as it goes, but its process never closed it. */
  readonly verdict: "intact" | "open" | "crashed" | "tampered";
  readonly detail?: string;
}

export function verifyChains(stateRoot: string): ChainReport[] {
  const logs = chainsIn(stateRoot, LOG_DIRECTORY, LOG_SUFFIX);
  const chains = [...new Set([...logs, ...chainsIn(stateRoot, HEAD_DIRECTORY, HEAD_SUFFIX)])].sort();
  if (chains.length === 0) return [];
  const key = keyOf(stateRoot);
  const kept = chains.filter((chain) => !existsSync(logPath(stateRoot, chain) + PRUNED_SUFFIX));
  return kept.map((chain) => verifyChain(stateRoot, chain, key));
}

function verifyChain(stateRoot: string, chain: string, key: ChainKey): ChainReport {
  const file = logPath(stateRoot, chain);
  // The head first: a chain that closes while we read must not look shorter than its head.
  const head = readHead(stateRoot, chain, key);
  const cursor = new LineCursor(file);
  let records = 0;
  const report = (verdict: ChainReport["verdict"], detail?: string): ChainReport => ({
    file,
    records,
    verdict,
    detail,
  });
  if (!existsSync(file)) return report("tampered", "the file was removed");

  let previous = chain;
  for (let line = cursor.next(); line !== undefined; line = cursor.next()) {
    if (!key.follows(previous, line)) return report("tampered", `line ${records + 1}: ${whatBroke(line, records)}`);
    previous = macOf(line);
    records++;
  }
  if (head === "missing" && records === 0 && !cursor.torn) return report("crashed", "it ended before its first record");
  if (typeof head === "string") return report("tampered", `its head is ${head}`);
  if (records < head.records) return report("tampered", `the last ${head.records - records} records were removed`);
  if (head.closed) return cursor.torn ? report("tampered", "text was added after its end") : report("intact");
  if (isBeingWritten(head)) return report("open");
  return report("crashed", `its process ended without closing it${cursor.torn ? ", in the middle of a record" : ""}`);
}

function whatBroke(line: string, expected: number): string {
  const seq = parseRecord(line)?.seq;
  if (typeof seq !== "number" || seq === expected) return "the record was edited";
  return seq > expected
    ? "a record before it was removed, or records were reordered"
    : "the record was moved or repeated";
}

function keyOf(stateRoot: string): ChainKey {
  try {
    return new ChainKey(stateRoot, false);
  } catch (error) {
    const cause = errnoOf(error) === "ENOENT" ? "its key is missing." : messageOf(error);
    throw new GateError(
      "check_failed",
      `The log cannot be verified: ${cause}`,
      "Restore audit-key.json from a backup.",
    );
  }
}
