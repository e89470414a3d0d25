/**
 * Which gateways and watchers are at work. Each has a directory under `live/`, which it touches while it runs.
 *
 * Plain files, because the state directory is what every sandbox hides. A socket there could still be connected to
 * where a sandbox has no mounts of its own.
 */
import { randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, readlinkSync, rmSync, statSync, utimesSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { digestOf } from "../../base/digest.js";
import { attempt } from "../../base/errors.js";
import { isRunning } from "../../base/lock.js";
import { privateDirectory } from "../../base/state-directory.js";
import { namesIn } from "./notes.js";

export type Role = "gateways" | "watchers";

const HEARTBEAT_MS = 2_000;
/** Covers what a process id cannot: a reused id, a suspended process, or one in another container. */
const SILENT_MS = 20_000;
const FORGOTTEN_MS = 24 * 3600 * 1000;

export class Presence {
  readonly directory: string;
  readonly #heartbeat: NodeJS.Timeout;

  constructor(stateRoot: string, role: Role) {
    const parent = privateDirectory(stateRoot, "live", role);
    for (const name of namesIn(parent)) {
      if (hasEnded(name) || silenceOf(join(parent, name)) > FORGOTTEN_MS) remove(join(parent, name));
    }
    this.directory = join(parent, `${process.pid}.${processSpace()}.${randomUUID()}`);
    mkdirSync(this.directory, { mode: 0o700 });
    this.#heartbeat = setInterval(() => attempt(() => this.#touch()), HEARTBEAT_MS).unref();
  }

  end(): void {
    clearInterval(this.#heartbeat);
    remove(this.directory);
  }

  #touch(): void {
    // After a day's sleep, another process may have cleared it away.
    attempt(() => mkdirSync(this.directory, { mode: 0o700 }));
    utimesSync(this.directory, new Date(), new Date());
  }
}

/** The directories of those at work. */
export function present(stateRoot: string, role: Role): string[] {
  const parent = join(stateRoot, "live", role);
  return namesIn(parent)
    .filter((name) => !hasEnded(name) && silenceOf(join(parent, name)) < SILENT_MS)
    .map((name) => join(parent, name));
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

function silenceOf(directory: string): number {
  return Date.now() - (attempt(() => statSync(directory).mtimeMs) ?? 0);
}

function remove(directory: string): void {
  attempt(() => rmSync(directory, { recursive: true }));
}
