/**
 * Socket files, for a server that may make unix sockets. The supervisor binds or connects a socket of its own, and puts that
 * in place of the server's. Abstract names are refused, since they are the whole machine's.
 */
import { fstatSync, readFileSync } from "node:fs";
import type { Caller } from "../../linux/caller.js";
import { AF_UNIX, call, F_SETFL, O_CLOEXEC, O_NONBLOCK, refusal, SOCK_STREAM } from "../../linux/libc.js";
import { tellAddress } from "../../linux/sockets.js";
import { cString, READ } from "../view.js";
import { AT_FDCWD, Lookup, type Named } from "./lookup.js";
import type { Rights } from "./rights.js";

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

export function bindUnix(caller: Caller, rights: Rights): void {
  replacing(caller, rights, (lookup, named, socket) => {
    const { directory, name } = rights.changeable(lookup.entry(rights.moved(named)));
    lookup.takeUmask();
    call("fchdir", directory);
    call("bind", socket, ...addressOf(name));
    call("listen", socket, BACKLOG);
    if (names.size >= MOST_NAMED) names.delete(names.keys().next().value as number);
    names.set(fstatSync(socket).ino, addressOf(cString(named[1]))[0]);
  });
}

export function connectUnix(caller: Caller, rights: Rights): void {
  replacing(caller, rights, (lookup, named, socket) => {
    const { path, handle } = lookup.file(rights.moved(named));
    rights.require(path, READ);
    call("connect", socket, ...addressOf(handle));
  });
}

function replacing(
  caller: Caller,
  rights: Rights,
  prepare: (lookup: Lookup, named: Named, socket: number) => void,
): void {
  if (!rights.unixSockets) throw refusal("EPERM");
  const [path] = caller
    .read(1, Math.min(caller.integer(2), LONGEST_ADDRESS))
    .toString("latin1", 2)
    .split("\0");
  if (!path) throw refusal("EPERM");
  const theirs = caller.integer(0);
  const info = readFileSync(`/proc/${caller.thread}/fdinfo/${theirs}`, "latin1");
  const flags = Number.parseInt(/^flags:\s*(\d+)/m.exec(info)?.[1] ?? "0", 8);
  Lookup.during(caller, (lookup) => {
    const socket = lookup.keep(call("socket", AF_UNIX, SOCK_STREAM | O_NONBLOCK | O_CLOEXEC, 0));
    prepare(lookup, [AT_FDCWD, path], socket);
    call("fcntl", socket, F_SETFL, flags);
    caller.replace(theirs, socket, flags);
    caller.answer();
  });
}

function addressOf(path: Buffer): [address: Buffer, length: number] {
  const address = Buffer.concat([Buffer.of(AF_UNIX, 0), path]);
  return [address, Math.min(address.length, LONGEST_ADDRESS)];
}
