/** The calls that change a name, a length, a mode, an owner or a time. */
import { fstatSync, readdirSync } from "node:fs";
import { resolve } from "node:path";
import { realPath } from "../../base/disk.js";
import { AT_EMPTY_PATH, call, O_NOFOLLOW, O_WRONLY, refusal } from "../linux/libc.js";
import { numberOf } from "../linux/seccomp.js";
import { maybeSecret } from "../project/secrets.js";
import { FILE_CALLS } from "./calls.js";
import { type FileCall, TO_KERNEL } from "./file-call.js";
import { AT_SYMLINK_NOFOLLOW, type Entry, handleOf, type Named } from "./lookup.js";
import { ownFlags } from "./opening.js";
import { asBuffer, asBytes, asText, cString, GRANTED, OWN, parentOf, READ } from "./view.js";

const AT_SYMLINK_FOLLOW = 0x400;
const RENAME_NOREPLACE = 1;
const RENAME_EXCHANGE = 2;
const SEARCHABLE = 0o500;
const S_IFMT = 0o170000;
const S_IFIFO = 0o10000;
const TWO_TIMES_BYTES = 32;
const UNCHANGED = 0xffffffff;

export function makeFolder(it: FileCall, named: Named, mode: number): void {
  const entry = it.findEntry(named, "create", true);
  if (entry.stats && isEmptyGrant(it, entry)) return void it.caller.answer();
  const directory = fresh(it, entry, true);
  it.takeUmask();
  it.perform("mkdirat", directory, entry.name, mode | SEARCHABLE);
}

export function makeFifo(it: FileCall, named: Named, mode: number): void {
  if ((mode & S_IFMT) !== S_IFIFO) throw it.mayLeave ? TO_KERNEL : refusal("EPERM");
  const entry = it.findEntry(named, "create");
  const directory = fresh(it, entry);
  it.takeUmask();
  it.perform("mkfifoat", directory, entry.name, mode & ~S_IFMT);
}

export function remove(it: FileCall, named: Named, flags: number): void {
  const entry = existing(it, named);
  const directory = it.toChangeName(entry, "delete");
  it.desk.scratch.unlinking(entry);
  it.perform("unlinkat", directory, entry.name, flags);
}

export function rename(it: FileCall, fromName: Named, toName: Named, flags: number): void {
  const { rights, keeper, refusals, scratch } = it.desk;
  const from = existing(it, fromName);
  const to = it.findEntry(toName, "create");
  const isOwn = rights.at(from.path) === OWN;
  // As between two disks. A program then copies, and each file is judged as it is made.
  if (isOwn !== (rights.at(to.path) === OWN)) throw refusal("EXDEV");
  refusals?.saving(to.path, !to.stats);
  const source = it.allow({ ...from, action: "delete", movesName: true });
  if (flags & ~(RENAME_NOREPLACE | (isOwn ? RENAME_EXCHANGE : 0))) throw refusal("EINVAL");
  if (flags & RENAME_NOREPLACE && to.stats) throw refusal("EEXIST");
  const makesFolder = from.stats?.isDirectory();
  const target = it.allow({ ...to, action: to.stats ? "change" : "create", makesFolder, movesName: true });
  const [a, b] = [it.directoryOf(from, source), it.directoryOf(to, target)];
  const move = (): void => void call("syscall", numberOf(FILE_CALLS.renameat2), a, from.name, b, to.name, flags);
  if (source !== undefined && target !== undefined && keeper) {
    const arrivals: string[] = [];
    const why = rights.againstMoving(source, target, (path) => arrivals.push(path));
    if (why) throw it.refuse(why, from.path);
    keeper.move(source, target, move, arrivals);
  } else {
    scratch.unlinking(to);
    move();
  }
  it.caller.answer();
}

/** A second name would open the file to whatever that name allows, so it must be open to that already. */
export function link(it: FileCall, from: Named, to: Named, flags: number): void {
  const { rights } = it.desk;
  const source = it.findFile(from, flags & AT_SYMLINK_FOLLOW ? 0 : O_NOFOLLOW, "read");
  const entry = it.findEntry(to, "create");
  const access = rights.at(source.path);
  if (access < GRANTED || (access === OWN) !== (rights.at(entry.path) === OWN)) throw refusal("EXDEV");
  const stats = fstatSync(source.fd);
  // The user may yet put a token in such a file, and a symlink is judged by where it is made.
  if (access === GRANTED && (maybeSecret(source.path) || stats.isSymbolicLink())) throw refusal("EXDEV");
  const file = it.toChange(source, stats);
  const directory = fresh(it, entry);
  if (access === GRANTED) rights.linked(stats, rights.root.real(source.path) ?? "");
  it.perform("linkat", 0, handleOf(file), directory, entry.name, AT_SYMLINK_FOLLOW);
}

export function symlink(it: FileCall, [, target]: Named, named: Named): void {
  const { rights, keeper } = it.desk;
  const entry = it.findEntry(named, "create");
  const real = !entry.stats && rights.at(entry.path) === GRANTED && rights.root.real(entry.path);
  const why = real && rights.againstLinking(asText(real), asText(target));
  if (why) throw it.refuse(why, entry.path);
  const directory = fresh(it, entry);
  const isOnTheDisk = keeper && rights.at(entry.path) === OWN;
  it.perform("symlinkat", cString(isOnTheDisk ? harmless(it, target, entry) : target), directory, entry.name);
}

export function truncate(it: FileCall, named: Named): void {
  const found = it.findFile(named, 0, "change");
  const stats = fstatSync(found.fd);
  if (!stats.isFile()) throw refusal(stats.isDirectory() ? "EISDIR" : "EINVAL");
  const file = it.keep(call("open", handleOf(it.toChange(found, stats)), ownFlags(O_WRONLY)));
  it.perform("ftruncate", file, it.caller.pointer(1));
}

export function chmod(it: FileCall, named: Named, mode: number): void {
  const found = it.findFile(named, 0, "change");
  const stats = fstatSync(found.fd);
  const file = it.toChange(found, stats, true);
  // The gateway could no longer tell what the folder holds, or what its symlinks protect.
  const closes = stats.isDirectory() && (mode & SEARCHABLE) !== SEARCHABLE && it.desk.rights.at(found.path) === GRANTED;
  if (closes) throw refusal("EPERM");
  it.perform("chmod", handleOf(file), mode);
}

/** The owner and the group are the arguments from `first` on. */
export function chown(it: FileCall, named: Named, first: number, flags: number): void {
  const file = changeable(it, named, flags);
  // A namespace has one user and one group, and every file of the user's is theirs already.
  const [owner, group] = [first, first + 1].map((each) => (it.mayLeave ? UNCHANGED : it.integer(each)));
  it.perform("fchownat", file, cString(""), owner, group, AT_EMPTY_PATH);
}

export function setTimes(it: FileCall, flags: number): void {
  const named: Named = it.caller.pointer(1) === 0n ? [it.integer(0), ""] : it.pathAt(0, flags);
  const times = it.caller.pointer(2) === 0n ? 0 : it.caller.read(2, TWO_TIMES_BYTES);
  it.perform("utimensat", 0, handleOf(changeable(it, named, flags)), times, 0);
}

/** `mkdir -p` goes through every directory on the way, and must hear that each exists. */
export function fresh(it: FileCall, entry: Entry, makesFolder = false): number {
  if (entry.stats) throw refusal("EEXIST");
  return it.toChangeName(entry, "create", makesFolder);
}

function existing(it: FileCall, named: Named): Entry {
  const entry = it.findEntry(named, "delete");
  if (entry.stats) return entry;
  it.desk.refusals?.missed(entry.path, "delete");
  // The kernel would speak of the read-only mount instead.
  throw refusal("ENOENT");
}

function changeable(it: FileCall, named: Named, flags: number): number {
  const found = it.findFile(named, flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0, "change");
  return it.toChange(found, fstatSync(found.fd), true);
}

/** The gateway makes a granted folder that is missing, and a server that means to make it must not fail for that. */
function isEmptyGrant({ desk: { rights } }: FileCall, { path, stats }: Entry): boolean {
  const real = rights.view.isRegion(path) && rights.at(path) === GRANTED && rights.root.real(path);
  return Boolean(real && stats?.isDirectory() && readdirSync(asBuffer(real)).length === 0);
}

/**
 * With no mounts, a server's own files have paths that the host can open, and a result may name one. So a link among them
 * may not lead to the user's files. One that climbs is made absolute, or it could be moved until it did.
 */
function harmless({ desk: { rights } }: FileCall, target: string, { path }: Entry): string {
  const absolute = resolve(parentOf(path), target);
  const real = realPath(asText(absolute));
  const access = rights.at(asBytes(real));
  if (access !== OWN && (access < READ || rights.rules?.isGranted(real))) throw refusal("EPERM");
  return target.split("/").includes("..") ? absolute : target;
}
