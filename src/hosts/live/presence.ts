/**
 * Which gateways and watchers are at work. Each has a directory under `live/`, and shows that it runs by touching it.
 * A watcher does so all the time. A gateway sleeps, and does so when a reader calls the roll.
 *
 * Plain files, because the state directory is what every sandbox hides. A socket there could still be connected to
 * where a sandbox has no mounts of its own.
 */
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, readlinkSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { digestOf } from "../../base/digest.js";
import { attempt } from "../../base/errors.js";
import { isRunning } from "../../base/lock.js";
import { privateDirectory } from "../../base/state-directory.js";
import { namesIn } from "./notes.js";

export type Role = "gateways" | "watchers";

export const HEARTBEAT_MS = 2_000;
/** Covers what a process id cannot: a reused id, a suspended process, or one in another container. */
const SILENT_MS = 20_000;
const FORGOTTEN_MS = 24 * 3600 * 1000;
const ANSWER_MS = 2_000;
const POLL_MS = 20;

export class Presence {
  readonly directory: string;

  constructor(stateRoot: string, role: Role) {
    const parent = privateDirectory(stateRoot, "live", role);
    // A gateway that nobody has called is silent, and may still run.
    const askedAt = role === "gateways" ? timeOf(rollCallFile(stateRoot)) : Date.now();
    for (const name of namesIn(parent)) {
      if (hasEnded(name) || askedAt - timeOf(join(parent, name)) > FORGOTTEN_MS) remove(join(parent, name));
    }
    this.directory = join(parent, `${process.pid}.${processSpace()}.${randomUUID()}`);
    mkdirSync(this.directory, { mode: 0o700 });
  }

  touch(): void {
    // After a day's silence, another process may have cleared it away.
    attempt(() => mkdirSync(this.directory, { mode: 0o700 }));
    attempt(() => utimesSync(this.directory, new Date(), new Date()));
  }

  end(): void {
    remove(this.directory);
  }
}

export function rollCallFile(stateRoot: string): string {
  return join(stateRoot, "live", "roll-call");
}

/** Wakes every gateway, and waits for those that have been silent. One that missed the last call too is not waited for. */
export async function callRoll(stateRoot: string): Promise<void> {
  const lastCall = timeOf(rollCallFile(stateRoot));
  const isOpen = Date.now() - lastCall < ANSWER_MS;
  const awaited = notEnded(stateRoot, "gateways").filter((directory) => isOpen || timeOf(directory) >= lastCall);
  attempt(() => writeFileSync(rollCallFile(stateRoot), "", { mode: 0o600 }));
  const deadline = performance.now() + ANSWER_MS;
  const isSilent = (directory: string): boolean => Date.now() - timeOf(directory) > SILENT_MS / 2;
  while (awaited.some(isSilent) && performance.now() < deadline) await sleep(POLL_MS);
}

/** The directories of those at work. For gateways, that is as of the last `callRoll`. */
export function present(stateRoot: string, role: Role): string[] {
  return notEnded(stateRoot, role).filter((directory) => Date.now() - timeOf(directory) < SILENT_MS);
}

function notEnded(stateRoot: string, role: Role): string[] {
  const parent = join(stateRoot, "live", role);
  return namesIn(parent).flatMap((name) => (hasEnded(name) ? [] : join(parent, name)));
}

function hasEnded(name: string): boolean {
  const [pid, space] = name.split(".");
  if (space !== processSpace()) return false;
  const isZombie = /\) Z [^)]*$/.test(attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8")) ?? "");
  return isZombie || !isRunning(Number(pid));
}

/** Where our process ids mean something. */
function processSpace(): string {
  return digestOf([hostname(), attempt(() => readlinkSync("/proc/self/ns/pid")) ?? ""]).slice(0, 8);
}

function timeOf(path: string): number {
  return attempt(() => statSync(path).mtimeMs) ?? 0;
}

function remove(directory: string): void {
  attempt(() => rmSync(directory, { recursive: true }));
}
