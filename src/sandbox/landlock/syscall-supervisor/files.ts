/** The calls on files. Those that change a name, a mode, an owner or a time are never left to the kernel. */
import { fstatSync, lstatSync } from "node:fs";
import { borrow, type Caller } from "../../linux/caller.js";
import { call, O_NOFOLLOW, refusal } from "../../linux/libc.js";
import { numberOf } from "../../linux/seccomp.js";
import { FILE_CALLS } from "../filter.js";
import { cString, READ, WRITE } from "../view.js";
import { AT_FDCWD, type Entry, type Found, Lookup, type Named } from "./lookup.js";
import { access, O_CREAT, O_TRUNC, O_WRONLY, open, own } from "./opening.js";
import type { Rights } from "./rights.js";

const AT_SYMLINK_NOFOLLOW = 0x100;
const AT_REMOVEDIR = 0x200;
const AT_SYMLINK_FOLLOW = 0x400;
const AT_EMPTY_PATH = 0x1000;
const IN_DONT_FOLLOW = 0x2000000;
const RENAME_WHITEOUT = 4;
const S_IFMT = 0o170000;
const S_IFIFO = 0o10000;
const TWO_TIMES_BYTES = 32;

const HANDLERS: Readonly<Record<keyof typeof FILE_CALLS, (it: FileCall) => void>> = {
  open: (it) => it.open(it.path(0), it.integer(1), it.integer(2)),
  creat: (it) => it.open(it.path(0), O_CREAT | O_WRONLY | O_TRUNC, it.integer(1)),
  openat: (it) => it.open(it.pathAt(0), it.integer(2), it.integer(3)),
  access: (it) => it.access(it.path(0), it.integer(1), 0),
  faccessat: (it) => it.access(it.pathAt(0), it.integer(2), 0),
  faccessat2: (it) => it.access(it.pathAt(0, it.integer(3)), it.integer(2), it.integer(3)),
  mkdir: (it) => it.make("mkdirat", it.path(0), it.integer(1)),
  mkdirat: (it) => it.make("mkdirat", it.pathAt(0), it.integer(2)),
  mknod: (it) => it.makeNode(it.path(0), it.integer(1)),
  mknodat: (it) => it.makeNode(it.pathAt(0), it.integer(2)),
  unlink: (it) => it.remove(it.path(0), 0),
  rmdir: (it) => it.remove(it.path(0), AT_REMOVEDIR),
  unlinkat: (it) => it.remove(it.pathAt(0), it.integer(2)),
  rename: (it) => it.rename(it.path(0), it.path(1), 0),
  renameat: (it) => it.rename(it.pathAt(0), it.pathAt(2), 0),
  renameat2: (it) => it.rename(it.pathAt(0), it.pathAt(2), it.integer(4)),
  link: (it) => it.link(it.path(0), it.path(1), 0),
  linkat: (it) => it.link(it.pathAt(0, it.integer(4)), it.pathAt(2), it.integer(4)),
  symlink: (it) => it.symlink(it.path(0), it.path(1)),
  symlinkat: (it) => it.symlink(it.path(0), it.pathAt(1)),
  truncate: (it) => it.truncate(it.path(0)),
  chmod: (it) => it.chmod(it.path(0), it.integer(1)),
  fchmod: (it) => it.chmod([it.integer(0), ""], it.integer(1)),
  fchmodat: (it) => it.chmod(it.pathAt(0), it.integer(2)),
  chown: (it) => it.chown(it.path(0), 1, 0),
  fchown: (it) => it.chown([it.integer(0), ""], 1, 0),
  lchown: (it) => it.chown(it.path(0), 1, AT_SYMLINK_NOFOLLOW),
  fchownat: (it) => it.chown(it.pathAt(0, it.integer(4)), 2, it.integer(4)),
  utimensat: (it) => it.setTimes(it.integer(3)),
  inotify_add_watch: (it) => it.watch(it.path(1), it.integer(2)),
};

export function fileHandlers(rights: Rights): (readonly [number, (caller: Caller) => void])[] {
  return Object.entries(HANDLERS).map(([name, handle]) => [
    numberOf(FILE_CALLS[name as keyof typeof FILE_CALLS]),
    (caller) => Lookup.during(caller, (lookup) => handle(new FileCall(rights, lookup))),
  ]);
}

class FileCall {
  readonly #rights: Rights;
  readonly #lookup: Lookup;
  readonly #caller: Caller;

  constructor(rights: Rights, lookup: Lookup) {
    this.#rights = rights;
    this.#lookup = lookup;
    this.#caller = lookup.caller;
  }

  integer(argument: number): number {
    return this.#caller.integer(argument);
  }

  path(argument: number, flags = 0): Named {
    const path = this.#caller.string(argument);
    if (path === "" && !(flags & AT_EMPTY_PATH)) throw refusal("ENOENT");
    return [AT_FDCWD, path];
  }

  /** A directory's descriptor, and the path that follows it. */
  pathAt(argument: number, flags = 0): Named {
    return [this.integer(argument) | 0, this.path(argument + 1, flags)[1]];
  }

  open(named: Named, flags: number, mode: number): void {
    open(this.#rights, this.#lookup, named, flags, mode);
  }

  access(named: Named, mode: number, flags: number): void {
    access(this.#rights, this.#lookup, named, mode, flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
  }

  make(how: "mkdirat" | "mkfifoat", named: Named, mode: number): void {
    const { directory, name } = this.#fresh(named);
    this.#lookup.takeUmask();
    this.#perform(how, directory, name, mode);
  }

  makeNode(named: Named, mode: number): void {
    if ((mode & S_IFMT) !== S_IFIFO) throw refusal("EPERM");
    this.make("mkfifoat", named, mode & ~S_IFMT);
  }

  remove(named: Named, flags: number): void {
    const { directory, name } = this.#changeable(named);
    this.#perform("unlinkat", directory, name, flags);
  }

  rename(from: Named, to: Named, flags: number): void {
    if (flags & RENAME_WHITEOUT) throw refusal("EPERM");
    const a = this.#changeable(from);
    const b = this.#changeable(to);
    this.#perform("syscall", numberOf(FILE_CALLS.renameat2), a.directory, a.name, b.directory, b.name, flags);
  }

  /** A hard link would make the file writable, so only a file that is already writable may get one. */
  link(from: Named, to: Named, flags: number): void {
    const source = this.#lookup.file(this.#rights.moved(from), flags & AT_SYMLINK_FOLLOW ? 0 : O_NOFOLLOW);
    if (this.#rights.at(source.path) !== WRITE) throw refusal("EXDEV");
    const { directory, name } = this.#fresh(to);
    this.#perform("linkat", 0, source.handle, directory, name, AT_SYMLINK_FOLLOW);
  }

  symlink([, target]: Named, named: Named): void {
    const { directory, name } = this.#fresh(named);
    this.#perform("symlinkat", cString(target), directory, name);
  }

  truncate(named: Named): void {
    const { fd, handle } = this.#writable(named, 0);
    const stats = fstatSync(fd);
    if (!stats.isFile()) throw refusal(stats.isDirectory() ? "EISDIR" : "EINVAL");
    this.#perform("ftruncate", this.#lookup.keep(call("open", handle, own(O_WRONLY))), this.#caller.pointer(1));
  }

  chmod(named: Named, mode: number): void {
    this.#perform("chmod", this.#writable(named, 0).handle, mode);
  }

  /** The owner and the group are the arguments from `first` on. */
  chown(named: Named, first: number, flags: number): void {
    const { fd } = this.#writable(named, flags);
    this.#perform("fchownat", fd, cString(""), this.integer(first), this.integer(first + 1), AT_EMPTY_PATH);
  }

  setTimes(flags: number): void {
    const named: Named = this.#caller.pointer(1) === 0n ? [this.integer(0), ""] : this.pathAt(0, flags);
    const times = this.#caller.pointer(2) === 0n ? 0 : this.#caller.read(2, TWO_TIMES_BYTES);
    this.#perform("utimensat", 0, this.#writable(named, flags).handle, times, 0);
  }

  /** A watch tells the names of files, and Landlock does not check it. */
  watch(named: Named, mask: number): void {
    const { path, handle } = this.#lookup.file(named, mask & IN_DONT_FOLLOW ? O_NOFOLLOW : 0);
    this.#rights.require(path, READ);
    const watcher = this.#lookup.keep(borrow(this.#caller.process, this.integer(0), () => this.#caller.confirm()));
    this.#perform("inotify_add_watch", watcher, handle, (mask & ~IN_DONT_FOLLOW) >>> 0);
  }

  #perform(...args: Parameters<typeof call>): void {
    this.#caller.answer(0, call(...args));
  }

  #writable(named: Named, flags: number): Found {
    const found = this.#lookup.file(this.#rights.moved(named), flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0);
    this.#rights.require(found.path, WRITE);
    return found;
  }

  #changeable(named: Named): Entry {
    return this.#rights.changeable(this.#lookup.entry(this.#rights.moved(named)));
  }

  /** `mkdir -p` goes through every directory on the way, and must hear that each exists. */
  #fresh(named: Named): Entry {
    const entry = this.#lookup.entry(this.#rights.moved(named));
    if (lstatSync(Buffer.from(entry.path, "latin1"), { throwIfNoEntry: false })) throw refusal("EEXIST");
    return this.#rights.changeable(entry);
  }
}
