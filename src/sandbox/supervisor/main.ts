/**
 * The parent of every sandbox, and a program of its own. It judges the server's calls on files, makes its changes to the
 * user's files, passes calls on TCP sockets to the gateway, and leaves no process behind when the server or the gateway ends.
 *
 * It holds no capability and no secret but the sandbox's own, and does one thing at a time.
 */
import { readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../../base/errors.js";
import { SOCKET_CALLS } from "../landlock/filter.js";
import { Caller } from "../linux/caller.js";
import { READABLE } from "../linux/descriptor.js";
import { AF_UNIX, call, ints, MSG_NOSIGNAL, useKoffiAt, words } from "../linux/libc.js";
import { IOCTL, MMAP, numberOf } from "../linux/seccomp.js";
import { Keeper } from "../undo/keeper.js";
import { Fifos } from "./fifos.js";
import { type Desk, FileCall } from "./file-call.js";
import { fileHandlers } from "./files.js";
import { BRIEFING_FD, type Briefing, KOFFI_FD, LINE_FD } from "./layout.js";
import { Root } from "./lookup.js";
import { FINDINGS_FILE, REPORT, type Report, SEAL, SOCKET_CALL } from "./messages.js";
import { endAll, processHandlers, reap } from "./processes.js";
import { Refusals } from "./refusals.js";
import { Rights } from "./rights.js";
import { removeAll, ScratchLimit } from "./scratch.js";
import { bindUnix, connectUnix, listenUnix, makeUnix, nameUnix } from "./unix-sockets.js";

type Handler = (caller: Caller) => void;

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
const FIFO_EVERY_MS = 2;
const FOR_EVER = 0xffffffff;

const briefing: Briefing = JSON.parse(readFileSync(`/proc/self/fd/${BRIEFING_FD}`, "utf8"));
/** The helper, or the bubblewrap that runs it. */
const child = Number(process.argv.at(-1));
let keeper: Keeper | undefined;
let status = 1;
// Most lookups that fail are a program's own probing, and a stack trace would double their cost.
Error.stackTraceLimit = 0;
useKoffiAt(`/proc/self/fd/${KOFFI_FD}`);
try {
  call("prctl", PR_SET_CHILD_SUBREAPER, 1);
  call("capset", ints(CAPABILITIES_V3, 0), Buffer.alloc(CAPABILITY_SETS_BYTES));
  for (const signal of [SIGHUP, SIGINT, SIGTERM]) call("signal", signal, SIG_IGN);
  status = supervise();
} catch (error) {
  writeSync(2, `${(error as Error).message}\n`);
} finally {
  endAll();
  attempt(() => keeper?.seal());
  removeAll(briefing.directory);
  call("_exit", status);
}

/** Gives the server's exit status. */
function supervise(): number {
  const ended = call("syscall", PIDFD_OPEN, child, 0);
  const introduction = receiveIntroduction();
  if (!introduction) return KILLED;
  const { listener, server } = introduction;
  mustReach(server);
  const desk = deskFor(server);
  const handlers = handlersFor(desk);
  keeper = desk.keeper;
  tell({ type: "done" });

  const polled = ints(listener.fd, READABLE, LINE_FD, READABLE, ended, READABLE);
  const happened = (index: number): number => polled.readUInt16LE(8 * index + 6);
  const patience = briefing.layout.hasMounts ? FOR_EVER : LOOK_EVERY_MS;
  for (let nextLook = 0; ; ) {
    // A signal cuts it short.
    if (attempt(() => call("poll", polled, 3, desk.fifos.areWaiting ? FIFO_EVERY_MS : patience)) === undefined)
      continue;
    if (happened(1) && !obey(desk)) return KILLED;
    if (happened(2) || performance.now() > nextLook) {
      const exit = reap(child);
      if (exit !== undefined) return exit;
      desk.scratch.enforce();
      nextLook = performance.now() + LOOK_EVERY_MS;
    }
    if (desk.fifos.areWaiting) desk.fifos.tryAgain();
    let caller: Caller | undefined;
    try {
      if (happened(0) & READABLE) caller = Caller.receive(listener);
      if (caller) (handlers.get(caller.systemCall) as Handler)(caller);
    } catch (error) {
      caller?.fail(error);
    }
  }
}

function deskFor(server: number): Desk {
  const { layout, monitoring } = briefing;
  const rights = new Rights(briefing, new Root(server, layout));
  return {
    rights,
    fifos: new Fifos(),
    scratch: new ScratchLimit(layout),
    refusals: monitoring && new Refusals(rights, monitoring.subject.places, tell),
    keeper: monitoring && new Keeper(monitoring.undoDirectory, (path) => rights.rules?.runOnRequest(path), tell),
  };
}

function handlersFor(desk: Desk): Map<number, Handler> {
  const toGateway: Handler = ({ notification }) => send(SOCKET_CALL, notification);
  // In a namespace of its own, a TCP socket has the name that it asked for.
  const nameOther: Handler = desk.rights.layout.hasMounts ? (caller) => caller.leaveToKernel() : toGateway;
  // The gateway reads the address again, and makes no socket file.
  const unlessUnix =
    (handler: (it: FileCall) => void): Handler =>
    (caller) =>
      caller.read(1, 2).readUInt16LE() === AF_UNIX ? FileCall.handle(desk, caller, handler) : toGateway(caller);
  return new Map([
    ...fileHandlers(desk),
    ...processHandlers(),
    ...Object.values(SOCKET_CALLS).map((numbers) => [numberOf(numbers), toGateway] as const),
    [numberOf(IOCTL), toGateway],
    [numberOf(MMAP), noteMapping],
    [numberOf(SOCKET_CALLS.socket), (caller) => (caller.integer(0) === AF_UNIX ? makeUnix : toGateway)(caller)],
    [numberOf(SOCKET_CALLS.getsockname), (caller) => void (nameUnix(caller) || nameOther(caller))],
    [numberOf(SOCKET_CALLS.listen), (caller) => void (listenUnix(caller) || toGateway(caller))],
    [numberOf(SOCKET_CALLS.bind), unlessUnix(bindUnix)],
    [numberOf(SOCKET_CALLS.connect), unlessUnix(connectUnix)],
  ]);
}

function noteMapping(caller: Caller): void {
  tell({ type: "mapping", megabytes: Number(caller.pointer(1) >> 20n) });
  caller.leaveToKernel();
}

/** False once the gateway has closed the line. */
function obey({ rights }: Desk): boolean {
  const order = Buffer.alloc(1);
  if (!attempt(() => call("recv", LINE_FD, order, 1, 0))) return false;
  if (order[0] === SEAL) keeper?.seal();
  else rights.learn(JSON.parse(readFileSync(join(briefing.directory, FINDINGS_FILE), "utf8")));
  tell({ type: "done" });
  return true;
}

function tell(report: Report): void {
  send(REPORT, Buffer.from(JSON.stringify(report)));
}

function send(kind: number, body: Buffer): void {
  // If the gateway has gone, the next turn of the loop finds that out.
  attempt(() => call("send", LINE_FD, Buffer.concat([Buffer.of(kind), body]), body.length + 1, MSG_NOSIGNAL));
}

/** The filter's listener, and the id of the process that is to become the server. */
function receiveIntroduction(): { listener: { fd: number }; server: number } | undefined {
  const server = ints(0);
  const control = Buffer.alloc(CMSG_BYTES_FOR_ONE_FD);
  const vector = words(server, server.length);
  if (call("recvmsg", LINE_FD, words(0, 0, vector, 1, control, control.length, 0), 0) === 0) return undefined;
  const fd = control.readInt32LE(CMSG_HEADER_BYTES);
  // Before Linux 6.6 there is no such flag, and each call takes a little longer.
  attempt(() => call("ioctl", fd, SET_FLAGS, SYNC_WAKE_UP));
  return { listener: { fd }, server: server.readInt32LE() };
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
