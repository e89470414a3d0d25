/**
 * A lock between processes that survives SIGKILL and installs no signal handler.
 *
 * The lock is a directory holding one file, named for its owner. It is taken by renaming a prepared directory into
 * place, which fails while another is there. A dead owner's lock is broken by deleting that owner's file, so two
 * processes that break it at once cannot remove each other's fresh lock.
 */
import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, renameSync, rmdirSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { attempt, errnoOf, GateError } from "./errors.js";
import { stateUnavailable } from "./state-directory.js";

const HEARTBEAT_MS = 5_000;
/** Covers what a process id cannot: a reused id, or an owner on another machine. */
const ABANDONED_AFTER_MS = 60_000;

export async function withLock<T>(
  path: string,
  work: () => T | Promise<T>,
  waitMs = 90_000,
  signal?: AbortSignal,
): Promise<T> {
  const lock = `${path}.lock`;
  const owner = `${process.pid}.${randomBytes(6).toString("hex")}@${hostname()}`;
  const deadline = Date.now() + waitMs;
  while (!tryToTake(lock, owner)) {
    if (Date.now() > deadline || signal?.aborted) {
      throw new GateError(
        "state_unavailable",
        `Another soba-gate process holds ${lock}.`,
        "Try again when it is done.",
      );
    }
    breakIfAbandoned(lock);
    await sleep(5 + Math.random() * 25);
  }
  const heartbeat = setInterval(
    () => attempt(() => utimesSync(join(lock, owner), new Date(), new Date())),
    HEARTBEAT_MS,
  );
  try {
    return await work();
  } finally {
    clearInterval(heartbeat);
    release(lock, owner);
  }
}

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) === "EPERM";
  }
}

function tryToTake(lock: string, owner: string): boolean {
  const prepared = `${lock}.${owner}`;
  try {
    mkdirSync(prepared, { mode: 0o700 });
    writeFileSync(join(prepared, owner), "");
    renameSync(prepared, lock);
    return true;
  } catch (error) {
    attempt(() => rmSync(prepared, { recursive: true }));
    const held = process.platform === "win32" ? ["EPERM", "EEXIST"] : ["ENOTEMPTY", "EEXIST"];
    if (held.includes(errnoOf(error) ?? "")) return false;
    throw stateUnavailable(lock, error);
  }
}

/** This and `release` can lose a race to another process, which then has done the same job. */
function breakIfAbandoned(lock: string): void {
  attempt(() => {
    const [owner] = readdirSync(lock);
    if (owner === undefined) return rmdirSync(lock);
    const died = owner.endsWith(`@${hostname()}`) && !isRunning(Number.parseInt(owner, 10));
    if (died || Date.now() - statSync(join(lock, owner)).mtimeMs > ABANDONED_AFTER_MS) release(lock, owner);
  });
}

function release(lock: string, owner: string): void {
  attempt(() => {
    rmSync(join(lock, owner));
    rmdirSync(lock);
  });
}
