/** One held call on a file: its arguments, and the steps that every kind of call shares. */
import type { Stats } from "node:fs";
import { errnoOf } from "../../base/errors.js";
import type { Caller } from "../linux/caller.js";
import { AT_EMPTY_PATH, call, refusal } from "../linux/libc.js";
import type { Keeper } from "../undo/keeper.js";
import type { Fifos } from "./fifos.js";
import { AT_FDCWD, type Entry, type Found, Lookup, type Named } from "./lookup.js";
import type { Action, FileRefusal } from "./messages.js";
import type { Refusals } from "./refusals.js";
import type { Change, Rights } from "./rights.js";
import type { ScratchLimit } from "./scratch.js";
import { OWN, parentOf } from "./view.js";

/** What a supervisor has once. An install has no `refusals` or `keeper`. */
export interface Desk {
  readonly rights: Rights;
  readonly fifos: Fifos;
  readonly scratch: ScratchLimit;
  readonly refusals: Refusals | undefined;
  readonly keeper: Keeper | undefined;
}

/** Thrown to end the handling of a call that the kernel is to carry out. */
export const TO_KERNEL = new Error("left to the kernel");

export class FileCall extends Lookup {
  readonly desk: Desk;
  /** Whether leaving this call to the kernel could open or change nothing, whatever its path has become by then. */
  mayLeave: boolean;

  private constructor(desk: Desk, caller: Caller) {
    super(caller, desk.rights.root);
    this.desk = desk;
    this.mayLeave = desk.rights.layout.hasMounts;
  }

  static handle(desk: Desk, caller: Caller, handler: (it: FileCall) => void): void {
    const it = new FileCall(desk, caller);
    try {
      handler(it);
    } catch (error) {
      if (error !== TO_KERNEL) throw error;
      caller.leaveToKernel();
    } finally {
      it.close();
    }
  }

  integer(argument: number): number {
    return this.caller.integer(argument);
  }

  path(argument: number, flags = 0): Named {
    const path = this.caller.string(argument);
    if (path === "" && !(flags & AT_EMPTY_PATH)) throw refusal("ENOENT");
    return this.desk.rights.moved([AT_FDCWD, path]);
  }

  /** A directory's descriptor, and the path that follows it. */
  pathAt(argument: number, flags = 0): Named {
    return [this.integer(argument) | 0, this.path(argument + 1, flags)[1]];
  }

  findFile(named: Named, flags: number, action: Action): Found {
    try {
      return this.file(named, flags);
    } catch (error) {
      throw this.notFound(error, named, action);
    }
  }

  findEntry(named: Named, action: Action, isFolder = false): Entry {
    try {
      return this.entry(named);
    } catch (error) {
      throw this.notFound(error, named, action, isFolder);
    }
  }

  /** What to throw when a lookup has failed. */
  notFound(error: unknown, named: Named, action: Action, isFolder = false): unknown {
    if (errnoOf(error) === "ENOENT" && named[1]) this.desk.refusals?.missed(this.absolute(named), action, isFolder);
    return this.mayLeave ? TO_KERNEL : error;
  }

  /** Reports it, and gives the error to throw. */
  refuse(why: FileRefusal, path: string): Error {
    this.desk.refusals?.refused(why);
    return this.desk.rights.errorFor(why, path);
  }

  /** Throws unless the supervisor is to make this change. Gives the user's path, or undefined for a file of the server's own. */
  allow(change: Change): string | undefined {
    const { rights } = this.desk;
    const isOwn = rights.at(change.path) === OWN;
    if (isOwn && this.mayLeave) throw TO_KERNEL;
    const why = rights.againstChanging(change);
    if (why) throw this.refuse(why, change.path);
    return isOwn ? undefined : rights.root.real(change.path);
  }

  /** Judges a change to the file itself, keeps its past, and gives the descriptor to act on. */
  toChange({ fd, path }: Found, stats: Stats, revealsNothing = false): number {
    const real = this.allow({ path, action: "change", stats, revealsNothing });
    // A file that has lost its name is nobody's but its holder's.
    if (real === undefined || stats.nlink === 0) return fd;
    for (const name of [real, this.desk.rights.firstNameOf(stats)]) if (name) this.desk.keeper?.touch(name);
    return this.desk.rights.layout.hasMounts ? this.outside(real) : fd;
  }

  /** The same for a name. It gives the directory to act in. */
  toChangeName(entry: Entry, action: Change["action"], makesFolder = false): number {
    const real = this.allow({ ...entry, action, makesFolder, movesName: !makesFolder, revealsNothing: true });
    if (real !== undefined) this.desk.keeper?.touch(real);
    return this.directoryOf(entry, real);
  }

  directoryOf({ directory }: Entry, real: string | undefined): number {
    return real !== undefined && this.desk.rights.layout.hasMounts ? this.outside(parentOf(real)) : directory;
  }

  /** Makes the call, and answers with its result. */
  perform(...args: Parameters<typeof call>): void {
    this.caller.answer(0, call(...args));
  }
}
