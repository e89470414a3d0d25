/** Removes old logs. The settings come from the user's environment: a cloned project must not erase history. */
import { renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../base/errors.js";
import {
  type ChainKey,
  chainsIn,
  HEAD_DIRECTORY,
  headPath,
  isBeingWritten,
  LOG_DIRECTORY,
  LOG_SUFFIX,
  logPath,
  PRUNED_SUFFIX,
  readHead,
} from "./chain.js";

const DAY_MS = 24 * 3600 * 1000;
const PRUNE_EVERY_MS = 10 * 60 * 1000;

export interface Retention {
  readonly days: number;
  readonly megabytes: number;
}

export function retentionOf(env: NodeJS.ProcessEnv): Retention {
  const setting = (name: string, fallback: number): number => {
    const value = Number(env[name] || fallback);
    if (value > 0) return value;
    throw new GateError(
      "usage",
      `${name} must be a positive number.`,
      `Set it to a number such as ${fallback}, or unset it.`,
    );
  };
  return { days: setting("SOBA_GATE_AUDIT_DAYS", 90), megabytes: setting("SOBA_GATE_AUDIT_MB", 1024) };
}

/** Returns how many files it removed. A fault here must not stop a record from being written. */
export function pruneWhenDue(stateRoot: string, key: ChainKey, retention: Retention): number {
  const stamp = join(stateRoot, HEAD_DIRECTORY, "last-pruned");
  try {
    if (Date.now() - (statSync(stamp, { throwIfNoEntry: false })?.mtimeMs ?? 0) < PRUNE_EVERY_MS) return 0;
    writeFileSync(stamp, "", { mode: 0o600 });
    return prune(stateRoot, key, retention);
  } catch {
    return 0;
  }
}

export function prune(stateRoot: string, key: ChainKey, { days, megabytes }: Retention): number {
  let bytes = 0;
  for (const chain of chainsIn(stateRoot, LOG_DIRECTORY, LOG_SUFFIX).reverse()) {
    const path = logPath(stateRoot, chain);
    const { size, mtimeMs } = statSync(path);
    bytes += size;
    if (bytes <= megabytes * 1024 * 1024 && Date.now() - mtimeMs <= days * DAY_MS) continue;
    const head = readHead(stateRoot, chain, key);
    if (typeof head === "string" || !isBeingWritten(head)) renameSync(path, path + PRUNED_SUFFIX);
  }
  // In this order, a crash never leaves a head without its log, which would read as tampering.
  const doomed = chainsIn(stateRoot, LOG_DIRECTORY, LOG_SUFFIX + PRUNED_SUFFIX);
  for (const chain of doomed) {
    rmSync(headPath(stateRoot, chain), { force: true });
    rmSync(logPath(stateRoot, chain) + PRUNED_SUFFIX, { force: true });
  }
  return doomed.length;
}
