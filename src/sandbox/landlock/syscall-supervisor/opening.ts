/** `open` and `access`. Landlock judges whatever is left to the kernel, so leaving a call to it grants nothing. */
import { fstatSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../../../base/errors.js";
import { call, F_SETFL, O_CLOEXEC, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_PATH, refusal } from "../../linux/libc.js";
import { isDevice } from "../layout.js";
import { type Access, cString, NONE, READ, WRITE } from "../view.js";
import { AT_FDCWD, type Found, type Lookup, type Named } from "./lookup.js";
import type { Rights } from "./rights.js";

export const O_WRONLY = 1;
export const O_CREAT = 0o100;
export const O_TRUNC = 0o1000;
const O_ACCMODE = 3;
const O_EXCL = 0o200;
const O_NOCTTY = 0o400;
const O_TMPFILE = 0o20000000;
const W_OK = 2;
const MFD_CLOEXEC = 1;
const MOST_LINKS = 40;
/** Pipes, and the running program, which only the kernel can open again. */
const KERNELS_OWN = /^\/(dev\/(std(in|out|err)|fd\/\d+)|proc\/self\/(exe|fd\/\d+))$/;

export function open(rights: Rights, lookup: Lookup, named: Named, flags: number, mode: number, hops = 0): void {
  const { caller } = lookup;
  const [, path] = named;
  const wanted = flags & (O_ACCMODE | O_TRUNC) ? WRITE : READ;
  if (flags & O_PATH || isDevice(path)) return void caller.leaveToKernel();
  if (rights.texts.has(path)) return void serveText(lookup, rights.texts.get(path), flags);
  // Most of what a program opens is the system's or its own package's. No lookup is spent on that.
  if (wanted === READ && !(flags & O_CREAT) && rights.isPlainlyRuled(path)) return void caller.leaveToKernel();

  const exclusive = (flags & (O_CREAT | O_EXCL)) === (O_CREAT | O_EXCL);
  const target = rights.moved(named);
  let found: Found;
  try {
    found = lookup.file(target, exclusive ? O_NOFOLLOW : flags);
  } catch (error) {
    if (KERNELS_OWN.test(path)) return void caller.leaveToKernel();
    if (!(flags & O_CREAT) || (error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
    const taken = create(rights, lookup, target, flags, mode);
    if (taken === undefined) return;
    if (hops > MOST_LINKS) throw refusal("ELOOP");
    return void open(rights, lookup, [AT_FDCWD, taken], flags, mode, hops + 1);
  }
  if (exclusive) throw refusal("EEXIST");
  if (rights.texts.has(found.path)) return void serveText(lookup, rights.texts.get(found.path), flags);
  const stats = fstatSync(found.fd);
  if (stats.isSymbolicLink()) throw refusal("ELOOP");
  // Opening anything else could keep the supervisor waiting.
  if (!stats.isFile() && !stats.isDirectory()) return void caller.leaveToKernel();
  if (KERNELS_OWN.test(path) && rights.at(found.path) === NONE) return void caller.leaveToKernel();
  rights.require(found.path, wanted);
  if (rights.view.ruledAt(found.path) >= wanted && target === named) return void caller.leaveToKernel();
  if (flags & O_TMPFILE) throw refusal("EOPNOTSUPP");
  hand(lookup, call("open", found.handle, own(flags & ~(O_CREAT | O_NOFOLLOW))), flags);
}

/** A courtesy, so that a program which asks first is told what `open` would say. `stat` still tells the truth. */
export function access(rights: Rights, lookup: Lookup, named: Named, mode: number, flags: number): void {
  const wanted: Access = mode & W_OK ? WRITE : READ;
  const [, path] = named;
  if (rights.texts.has(path) && wanted === READ) return void lookup.caller.answer();
  if (!isDevice(path) && !/^\/(proc|dev\/(fd|std))/.test(path)) {
    const found = lookup.file(rights.moved(named), flags & O_NOFOLLOW);
    if (wanted === WRITE || !rights.view.isKnown(found.path)) rights.require(found.path, wanted);
    if (rights.isMoved(path)) return void lookup.caller.answer();
  }
  lookup.caller.leaveToKernel();
}

/** If the name is taken after all, by a symlink to nothing or by another thread, gives the path to open instead. */
function create(rights: Rights, lookup: Lookup, named: Named, flags: number, mode: number): string | undefined {
  const { directory, name, path } = rights.changeable(lookup.entry(named));
  lookup.takeUmask();
  try {
    // Exclusive, so that it is this name and not where a symlink leads.
    hand(lookup, call("openat", directory, name, own(flags & ~O_DIRECTORY) | O_EXCL, mode), flags);
    return undefined;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EEXIST" || flags & O_EXCL) throw error;
    const target = attempt(() => readlinkSync(Buffer.from(path, "latin1"), "latin1"));
    return target === undefined ? path : target.startsWith("/") ? target : `${dirname(path)}/${target}`;
  }
}

function serveText(lookup: Lookup, content: string | undefined, flags: number): void {
  if (flags & O_ACCMODE) throw refusal("EROFS");
  const memory = lookup.keep(call("memfd_create", cString("soba-gate"), MFD_CLOEXEC));
  writeFileSync(memory, content ?? "");
  call("lseek", memory, 0, 0);
  lookup.caller.answerWith(memory, flags);
}

/** Somebody's lease on a file would keep a blocking `open` waiting. */
export function own(flags: number): number {
  return flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
}

function hand(lookup: Lookup, fd: number, flags: number): void {
  call("fcntl", lookup.keep(fd), F_SETFL, flags);
  lookup.caller.answerWith(fd, flags);
}
