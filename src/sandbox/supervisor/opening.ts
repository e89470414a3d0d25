/** `open`. Where the kernel could open a secret, the supervisor opens every file, and hands the descriptor in. */

import { fstatSync, readlinkSync, type Stats, writeFileSync } from "node:fs";
import { attempt, errnoOf } from "../../base/errors.js";
import {
  call,
  F_SETFL,
  O_ACCMODE,
  O_CLOEXEC,
  O_CREAT,
  O_DIRECTORY,
  O_NOFOLLOW,
  O_NONBLOCK,
  O_TRUNC,
  refusal,
} from "../linux/libc.js";
import { maybeSecret } from "../project/secrets.js";
import { type FileCall, TO_KERNEL } from "./file-call.js";
import { isPlainlyOpen } from "./looking.js";
import { AT_FDCWD, type Found, handleOf, isNameless, type Named } from "./lookup.js";
import { asBuffer, cString, GRANTED, NONE, OWN, parentOf } from "./view.js";

export const DEVICES = ["null", "zero", "full", "random", "urandom"].map((name) => `/dev/${name}`);

const O_EXCL = 0o200;
const O_NOCTTY = 0o400;
const O_TMPFILE = 0o20000000;
const MFD_CLOEXEC = 1;
const MOST_LINKS = 40;

export function open(it: FileCall, named: Named, flags: number, mode: number, hops = 0): void {
  const { rights, refusals } = it.desk;
  const [, path] = named;
  const writes = (flags & (O_ACCMODE | O_TRUNC)) !== 0;
  const creates = (flags & O_CREAT) !== 0;
  // The flags are in a register, and the user's files are mounted read-only, so an open that writes can reach no secret.
  it.mayLeave &&= writes || !rights.layout.opensFiles;
  if (rights.texts.has(path)) return void serveText(it, rights.texts.get(path), flags);
  if (it.mayLeave && !writes && !creates && isPlainlyOpen(path)) return void it.caller.leaveToKernel();

  const exclusive = creates && (flags & O_EXCL) !== 0;
  let found: Found;
  try {
    found = it.file(named, exclusive ? O_NOFOLLOW : flags);
  } catch (error) {
    if (!creates || errnoOf(error) !== "ENOENT") throw it.notFound(error, named, writes ? "change" : "read");
    const taken = create(it, named, flags, mode);
    if (taken === undefined) return;
    if (hops > MOST_LINKS) throw refusal("ELOOP");
    return void open(it, [AT_FDCWD, taken], flags, mode, hops + 1);
  }
  if (exclusive) throw refusal("EEXIST");
  if (rights.texts.has(found.path)) return void serveText(it, rights.texts.get(found.path), flags);
  const stats = fstatSync(found.fd);
  if (stats.isSymbolicLink()) throw refusal("ELOOP");
  if (flags & O_TMPFILE) throw it.mayLeave && rights.at(found.path) === OWN ? TO_KERNEL : refusal("EOPNOTSUPP");
  // Under mounts, a masked file is a device.
  if (writes && (stats.isFile() || rights.at(found.path) === NONE)) {
    if (stats.nlink > 0) refusals?.saving(found.path, false);
    return void reopen(it, it.toChange(found, stats), flags);
  }
  openToRead(it, found, stats, flags);
}

/** Somebody's lease on a file would keep a blocking `open` waiting, and so would a FIFO. */
export function ownFlags(flags: number): number {
  return flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
}

/** Also for writing to what is no regular file, which changes nothing on the disk. */
function openToRead(it: FileCall, { fd, path }: Found, stats: Stats, flags: number): void {
  const { rights, fifos } = it.desk;
  const why = rights.againstReading(path, stats.isDirectory());
  const error = why && it.refuse(flags & O_ACCMODE ? { ...why, action: "change" } : why, path);
  // A secret that has no mask yet is refused all the same, or the log would not be true.
  if (it.mayLeave && (!why || rights.at(path) === NONE)) return void it.caller.leaveToKernel();
  const shown = why && stats.isFile() ? rights.shownFor(why, path) : undefined;
  if (shown !== undefined) return void serveText(it, shown, flags);
  if (error) throw error;
  const { hasMounts } = rights.layout;
  if (stats.isFIFO() && !isNameless(path)) {
    if (flags & O_ACCMODE && rights.at(path) < GRANTED) throw refusal("EROFS");
    return void fifos.open(it.caller, fd, flags & ~(O_CREAT | O_NOFOLLOW));
  }
  // Mounts refuse a device among the user's files by themselves.
  const isDevice = stats.isCharacterDevice() || stats.isBlockDevice();
  if (isDevice && !hasMounts && !DEVICES.includes(path)) throw refusal("EACCES");
  reopen(it, fd, flags);
}

/** If the name is taken after all, by a symlink to nothing or by another process, gives the path to open instead. */
function create(it: FileCall, named: Named, flags: number, mode: number): string | undefined {
  const entry = it.findEntry(named, "create");
  if (entry.stats) {
    const link = asBuffer(`/proc/self/fd/${entry.directory}/${entry.path.slice(entry.path.lastIndexOf("/") + 1)}`);
    const target = attempt(() => readlinkSync(link, "latin1")) ?? entry.path;
    return target.startsWith("/") ? target : `${parentOf(entry.path)}/${target}`;
  }
  it.desk.refusals?.saving(entry.path, true);
  const directory = it.toChangeName(entry, "create");
  it.takeUmask();
  try {
    // Exclusive, so that it is this name and not where a symlink leads.
    const fd = call("openat", directory, entry.name, ownFlags(flags & ~O_DIRECTORY) | O_EXCL, mode);
    if (maybeSecret(entry.path)) it.desk.rights.made(fstatSync(fd));
    hand(it, fd, flags);
    return undefined;
  } catch (error) {
    if (errnoOf(error) !== "EEXIST" || flags & O_EXCL) throw error;
    return entry.path;
  }
}

function serveText(it: FileCall, content: string | undefined, flags: number): void {
  if (flags & (O_ACCMODE | O_TRUNC)) throw refusal("EROFS");
  const memory = it.keep(call("memfd_create", cString("soba-gate"), MFD_CLOEXEC));
  writeFileSync(memory, content ?? "");
  call("lseek", memory, 0, 0);
  it.caller.answerWith(memory, flags);
}

function reopen(it: FileCall, fd: number, flags: number): void {
  hand(it, call("open", handleOf(fd), ownFlags(flags & ~(O_CREAT | O_NOFOLLOW))), flags);
}

function hand(it: FileCall, fd: number, flags: number): void {
  let theirs: number;
  try {
    if (!(flags & O_NONBLOCK)) call("fcntl", fd, F_SETFL, flags);
    if (!(flags & O_ACCMODE)) return void it.caller.answerWith(fd, flags);
    theirs = it.caller.add(fd, flags);
  } finally {
    call("close", fd);
  }
  // Ours is closed before the caller goes on: a file that anybody has open for writing cannot be run.
  it.caller.answer(0, theirs);
}
