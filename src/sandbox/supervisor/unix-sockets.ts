/**
 * Socket files, for a server that may make unix sockets. The supervisor binds or connects a socket of its own, and puts that
 * in place of the server's. Abstract names are refused, since they are the whole machine's.
 * Under mounts, all of this is needed only to bind among the user's files.
 */

import { fstatSync, readFileSync } from "node:fs";
import type { Caller } from "../linux/caller.js";
import { AF_UNIX, call, F_SETFL, O_CLOEXEC, O_NONBLOCK, refusal, SOCK_STREAM } from "../linux/libc.js";
import { tellAddress } from "../linux/sockets.js";
import { fresh } from "./changing.js";
import { type FileCall, TO_KERNEL } from "./file-call.js";
import { AT_FDCWD, handleOf, type Named } from "./lookup.js";
import { cString } from "./view.js";

const LONGEST_ADDRESS = 110;
const BACKLOG = 128;
const MOST_NAMED = 4_096;

/** By inode, the address that each bound socket was asked to have. The kernel knows only its last part. */
const names = new Map<number, Buffer>();

/** Answers `getsockname`, if it is about such a socket. */
export function nameUnix(caller: Caller): boolean {
  const address = names.get(caller.socketInode());
  if (!address) return false;
  tellAddress(caller, address);
  caller.answer();
  return true;
}

export function bindUnix(it: FileCall): void {
  const named = nameIn(it);
  const entry = it.findEntry(named, "create");
  if (entry.stats) throw refusal("EADDRINUSE");
  const directory = fresh(it, entry);
  replace(it, (socket) => {
    it.takeUmask();
    call("fchdir", directory);
    call("bind", socket, ...addressOf(entry.name));
    call("listen", socket, BACKLOG);
    if (names.size >= MOST_NAMED) names.delete(names.keys().next().value as number);
    names.set(fstatSync(socket).ino, addressOf(cString(named[1]))[0]);
  });
}

export function connectUnix(it: FileCall): void {
  if (it.mayLeave) throw TO_KERNEL;
  const { fd, path } = it.file(nameIn(it));
  const { rights } = it.desk;
  const why = rights.againstReading(path, false);
  if (why) throw rights.errorFor(why, path);
  replace(it, (socket) => call("connect", socket, ...addressOf(handleOf(fd))));
}

function nameIn({ caller, desk: { rights }, mayLeave }: FileCall): Named {
  const [path] = caller
    .read(1, Math.min(caller.integer(2), LONGEST_ADDRESS))
    .toString("latin1", 2)
    .split("\0");
  if (!path || !rights.layout.unixSockets) throw mayLeave ? TO_KERNEL : refusal("EPERM");
  return rights.moved([AT_FDCWD, path]);
}

function replace(it: FileCall, prepare: (socket: number) => void): void {
  const { caller } = it;
  const theirs = caller.integer(0);
  const info = readFileSync(`/proc/${caller.thread}/fdinfo/${theirs}`, "latin1");
  const flags = Number.parseInt(/^flags:\s*(\d+)/m.exec(info)?.[1] ?? "0", 8);
  const socket = it.keep(call("socket", AF_UNIX, SOCK_STREAM | O_NONBLOCK | O_CLOEXEC, 0));
  prepare(socket);
  call("fcntl", socket, F_SETFL, flags);
  caller.replace(theirs, socket, flags);
  caller.answer();
}

function addressOf(path: Buffer): [address: Buffer, length: number] {
  const address = Buffer.concat([Buffer.of(AF_UNIX, 0), path]);
  return [address, Math.min(address.length, LONGEST_ADDRESS)];
}
