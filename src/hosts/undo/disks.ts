/** The user's files as `undo` works on them: for real, or in a rehearsal that changes nothing. */
import {
  chmodSync,
  closeSync,
  constants,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmdirSync,
  statSync,
  symlinkSync,
  unlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { attempt } from "../../base/errors.js";
import { isWithin } from "../../policy/paths.js";
import { beneath } from "../../sandbox/inside/beneath.js";
import { inspect, isSame, type State } from "../../sandbox/undo/journal.js";
import type { Move } from "./journals.js";

export interface UndoDisk {
  stateOf(path: string): State;
  inodeOf(path: string): number | undefined;
  isEmpty(folder: string): boolean;
  /** `now` is what was found there. A file comes with its contents, unless only its mode is to change. */
  put(path: string, now: State, wanted: State, content?: Buffer): void;
  moveBack(move: Move): void;
}

const ABSENT: State = { kind: "absent" };
const O_PATH = 0o10000000;

/** The server may be running, and may have left a symlink where a folder was. None is followed. */
function at<T>(path: string, work: (place: string) => T): T {
  return beneath("/", path, work);
}

export const REAL_DISK: UndoDisk = {
  stateOf: (path) => attempt(() => at(path, (place) => inspect(place).state)) ?? ABSENT,
  inodeOf: (path) => attempt(() => at(path, (place) => lstatSync(place).ino)),
  isEmpty: (folder) => at(folder, (place) => readdirSync(place)).length === 0,
  put: (path, now, wanted, content) => at(path, (place) => put(place, now, wanted, content)),
  moveBack: ({ from, to }) => at(to, (source) => at(from, (target) => renameSync(source, target))),
};

export class Rehearsal implements UndoDisk {
  /** By where each path really is. */
  readonly #pretended = new Map<string, State>();
  /** The moves that would have been taken back, earliest first. */
  readonly #moves: Move[] = [];

  stateOf(path: string): State {
    return this.#pretended.get(this.#real(path)) ?? REAL_DISK.stateOf(this.#real(path));
  }

  inodeOf(path: string): number | undefined {
    return REAL_DISK.inodeOf(this.#real(path));
  }

  isEmpty(folder: string): boolean {
    const names = attempt(() => at(this.#real(folder), (place) => readdirSync(place))) ?? [];
    return names.every((name) => this.stateOf(join(folder, name)).kind === "absent");
  }

  put(path: string, _now: State, wanted: State): void {
    this.#pretended.set(this.#real(path), wanted);
  }

  moveBack(move: Move): void {
    this.#moves.unshift(move);
  }

  /** The two names change places, since nothing was at the one that is moved back to. */
  #real(path: string): string {
    return this.#moves.reduce((here, { from, to }) => {
      if (isWithin(from, here)) return to + here.slice(from.length);
      return isWithin(to, here) ? from + here.slice(to.length) : here;
    }, path);
  }
}

/** Each step is one system call, or ends in a rename, so a kill leaves the old thing or the new one. */
function put(place: string, now: State, wanted: State, content: Buffer | undefined): void {
  if (wanted.kind === "absent") return void (now.kind === "folder" ? rmdirSync(place) : unlinkSync(place));
  if (wanted.kind === "link") {
    if (now.kind !== "absent") unlinkSync(place);
    symlinkSync(wanted.target, place);
  } else if (wanted.kind === "file" && content) {
    const owner = now.kind === "absent" ? statSync(dirname(place)) : lstatSync(place);
    const lastCheck = (): void => {
      if (!isSame(inspect(place).state, now)) throw new Error("It has been changed just now.");
    };
    writeAtomically(place, content, wanted.mode, { owner, lastCheck });
  } else if (wanted.kind === "file" || wanted.kind === "folder") {
    if (now.kind === "absent") mkdirSync(place, wanted.mode);
    const fd = openSync(place, O_PATH | constants.O_NOFOLLOW);
    try {
      chmodSync(`/proc/self/fd/${fd}`, wanted.mode);
    } finally {
      closeSync(fd);
    }
  }
}
