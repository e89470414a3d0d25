/**
 * Removes old logs. All processes share one setting in the state directory, since a host starts the gateway without
 * the variables of the user's shell. No config has a say: a cloned project must not erase history.
 */

import { renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { StateDocument } from "../base/document.js";
import { attempt, GateError } from "../base/errors.js";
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
  tagOf,
} from "./chain.js";

const DAY_MS = 24 * 3600 * 1000;
const MEGABYTE = 1024 * 1024;
const PRUNE_EVERY_MS = 10 * 60 * 1000;

export interface Retention {
  readonly days: number;
  readonly megabytes: number;
}

interface LogFile {
  readonly chain: string;
  readonly size: number;
  readonly isExpired: boolean;
}

const DEFAULTS: Retention = { days: 90, megabytes: 1024 };
const VARIABLES = { days: "SOBA_GATE_AUDIT_DAYS", megabytes: "SOBA_GATE_AUDIT_MB" } as const;
const positive = z.optional(z.number().check(z.positive()));
const FORMAT = {
  version: 1,
  schema: z.object({ days: positive, megabytes: positive }),
  recovery: "Deleting it forgets how long the audit log is to be kept.",
};

export const RETENTION_FILE = "audit-retention.json";

/** The largest value that any process was given for each variable. This process's own is stored if it is larger. */
export function retentionOf(stateRoot: string, env: NodeJS.ProcessEnv): Retention {
  const file = new StateDocument(stateRoot, RETENTION_FILE, FORMAT);
  const stored = file.read() ?? {};
  const largest = (key: keyof Retention): number | undefined =>
    Math.max(stored[key] ?? 0, settingIn(env, key) ?? 0) || undefined;
  const days = largest("days");
  const megabytes = largest("megabytes");
  if (days !== stored.days || megabytes !== stored.megabytes) attempt(() => file.overwrite({ days, megabytes }));
  return { days: days ?? DEFAULTS.days, megabytes: megabytes ?? DEFAULTS.megabytes };
}

function settingIn(env: NodeJS.ProcessEnv, key: keyof Retention): number | undefined {
  const name = VARIABLES[key];
  if (!env[name]) return undefined;
  const value = Number(env[name]);
  if (value > 0 && Number.isFinite(value)) return value;
  const hint = `Set it to a number such as ${DEFAULTS[key]}, or unset it.`;
  throw new GateError("usage", `${name} must be a positive number.`, hint);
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
  const files = chainsIn(stateRoot, LOG_DIRECTORY, LOG_SUFFIX).map((chain): LogFile => {
    const { size, mtimeMs } = statSync(logPath(stateRoot, chain));
    return { chain, size, isExpired: Date.now() - mtimeMs > days * DAY_MS };
  });
  const current = files.filter(({ isExpired }) => !isExpired);
  const ordinary = current.filter(({ chain }) => tagOf(chain) === "");
  const overflow = current.filter(({ chain }) => tagOf(chain) !== "");
  const unwanted = [
    ...files.filter(({ isExpired }) => isExpired),
    ...beyond(megabytes * MEGABYTE, ordinary),
    ...beyond(megabytes * MEGABYTE, overflow),
  ];
  for (const { chain } of unwanted) {
    const head = readHead(stateRoot, chain, key);
    const path = logPath(stateRoot, chain);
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

/** The files to remove so that the rest fit. The server whose files take the most loses its oldest first. */
function beyond(budget: number, oldestFirst: readonly LogFile[]): LogFile[] {
  const groups = new Map<string, { bytes: number; files: LogFile[] }>();
  let total = 0;
  for (const file of oldestFirst) {
    const group = groups.get(tagOf(file.chain)) ?? { bytes: 0, files: [] };
    groups.set(tagOf(file.chain), group);
    group.files.push(file);
    group.bytes += file.size;
    total += file.size;
  }
  const removed: LogFile[] = [];
  while (total > budget) {
    const largest = [...groups.values()].reduce((a, b) => (b.bytes > a.bytes ? b : a));
    const oldest = largest.files.shift() as LogFile;
    largest.bytes -= oldest.size;
    total -= oldest.size;
    removed.push(oldest);
  }
  return removed;
}
