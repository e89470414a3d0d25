/**
 * The parent of a Landlock sandbox, built as a program of its own. It carries out the calls that Landlock cannot judge,
 * passes those on TCP sockets to the gateway, and leaves no process behind when the server or the gateway ends.
 *
 * It holds no capability and no secret but the sandbox's own, and does one thing at a time.
 */
import { readFileSync, writeSync } from "node:fs";
import { Caller } from "../../linux/caller.js";
import { READABLE } from "../../linux/descriptor.js";
import { AF_UNIX, call, ints, MSG_NOSIGNAL, useKoffiAt, words } from "../../linux/libc.js";
import { numberOf } from "../../linux/seccomp.js";
import { SOCKET_CALLS } from "../filter.js";
import type { Layout } from "../layout.js";
import { fileHandlers } from "./files.js";
import { endAll, processHandlers, reap } from "./processes.js";
import { Rights } from "./rights.js";
import { removeAll, ScratchLimit } from "./scratch.js";
import { bindUnix, connectUnix, nameUnix } from "./unix-sockets.js";

type Handler = (caller: Caller) => void;

const KOFFI = 5;
const GATEWAY = 7;
const LAYOUT = 8;
const PR_SET_CHILD_SUBREAPER = 36;
const CAPABILITIES_V3 = 0x20080522;
const CAPABILITY_SETS_BYTES = 24;
const SIG_IGN = 1;
const PIDFD_OPEN = 434;
const CMSG_HEADER_BYTES = 16;
const CMSG_BYTES_FOR_ONE_FD = 24;
const SET_FLAGS = 0x40082104;
const SYNC_WAKE_UP = 1;
const SIGHUP = 1;
const SIGINT = 2;
const SIGTERM = 15;
const KILLED = 137;
const LOOK_EVERY_MS = 250;

const layout: Layout = JSON.parse(readFileSync(LAYOUT, "utf8"));
const server = Number(process.argv.at(-1));
let status = 1;
useKoffiAt(`/proc/self/fd/${KOFFI}`);
try {
  call("prctl", PR_SET_CHILD_SUBREAPER, 1);
  call("capset", ints(CAPABILITIES_V3, 0), Buffer.alloc(CAPABILITY_SETS_BYTES));
  for (const signal of [SIGHUP, SIGINT, SIGTERM]) call("signal", signal, SIG_IGN);
  status = keep();
} catch (error) {
  writeSync(2, `${(error as Error).message}\n`);
} finally {
  endAll();
  removeAll(layout.directory);
  call("_exit", status);
}

/** Gives the server's exit status. */
function keep(): number {
  const handlers = allHandlers();
  const ended = call("syscall", PIDFD_OPEN, server, 0);
  const listener = receiveListener();
  if (!listener) return KILLED;
  mustReach(server);
  call("send", GATEWAY, Buffer.alloc(1), 1, MSG_NOSIGNAL);

  const scratch = new ScratchLimit(layout);
  const polled = ints(listener.fd, READABLE, GATEWAY, READABLE, ended, READABLE);
  const happened = (index: number): number => polled.readUInt16LE(8 * index + 6);
  for (let nextLook = 0; ; ) {
    call("poll", polled, 3, LOOK_EVERY_MS);
    if (happened(1)) return KILLED;
    if (happened(2) || performance.now() > nextLook) {
      const exit = reap(server);
      if (exit !== undefined) return exit;
      scratch.enforce();
      nextLook = performance.now() + LOOK_EVERY_MS;
    }
    let caller: Caller | undefined;
    try {
      if (happened(0) & READABLE) caller = Caller.receive(listener);
      if (caller) (handlers.get(caller.systemCall) as Handler)(caller);
    } catch (error) {
      caller?.fail(error);
    }
  }
}

function allHandlers(): Map<number, Handler> {
  const rights = new Rights(layout);
  const toGateway: Handler = ({ notification }) =>
    void call("send", GATEWAY, notification, notification.length, MSG_NOSIGNAL);
  // The gateway reads the address again, and takes none of this family.
  const unlessUnix =
    (handle: typeof bindUnix): Handler =>
    (caller) =>
      caller.read(1, 2).readUInt16LE() === AF_UNIX ? handle(caller, rights) : toGateway(caller);
  return new Map([
    ...fileHandlers(rights),
    ...processHandlers(),
    ...Object.values(SOCKET_CALLS).map((numbers) => [numberOf(numbers), toGateway] as const),
    [numberOf(SOCKET_CALLS.getsockname), (caller) => void (nameUnix(caller) || toGateway(caller))],
    [numberOf(SOCKET_CALLS.bind), unlessUnix(bindUnix)],
    [numberOf(SOCKET_CALLS.connect), unlessUnix(connectUnix)],
  ]);
}

function receiveListener(): { fd: number } | undefined {
  const byte = Buffer.alloc(1);
  const control = Buffer.alloc(CMSG_BYTES_FOR_ONE_FD);
  const vector = words(byte, 1);
  if (call("recvmsg", GATEWAY, words(0, 0, vector, 1, control, control.length, 0), 0) === 0) return undefined;
  const fd = control.readInt32LE(CMSG_HEADER_BYTES);
  try {
    call("ioctl", fd, SET_FLAGS, SYNC_WAKE_UP);
  } catch {
    // Before Linux 6.6, each call takes a little longer.
  }
  return { fd };
}

/** A call's paths and addresses are in the caller's memory. Reading address 0 tests for access: EFAULT means that we have it. */
function mustReach(pid: number): void {
  const byte = Buffer.alloc(1);
  try {
    call("process_vm_readv", pid, words(byte, 1), 1, words(0, 1), 1, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EFAULT")
      throw new Error("The gateway may not read its children's memory. It needs kernel.yama.ptrace_scope below 2.");
  }
}
