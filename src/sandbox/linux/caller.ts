/** A thread of a server, held by the kernel in a system call until the gateway answers. See seccomp_unotify(2). */
import { readFileSync, readlinkSync } from "node:fs";
import { constants } from "node:os";
import { type Descriptor, READABLE } from "./descriptor.js";
import { call, ints, O_CLOEXEC, refusal, words } from "./libc.js";

const RECEIVE = 0xc0502100;
const SEND = 0xc0182101;
const IS_VALID = 0x40082102;
const ADD_FD = 0x40182103;
const IN_PLACE = 1;
const AS_RESULT = 2;
const LONGEST_PATH = 4096;
const PIDFD_OPEN = 434;
const PIDFD_GETFD = 438;
/** Offsets in `struct seccomp_notif` and `struct pollfd`. */
const NOTIFICATION_AT = { pid: 8, nr: 16, args: 32 };
const POLLFD_AT = { revents: 6 };
const NOTIFICATION_BYTES = 80;
const CONTINUE = 1;

type Listener = Pick<Descriptor, "fd">;

export class Caller {
  readonly #listener: Listener;
  /** A `struct seccomp_notif`, which starts with its id. Whoever holds the listener can answer it. */
  readonly notification: Buffer;

  constructor(listener: Listener, notification: Buffer) {
    this.#listener = listener;
    this.notification = notification;
  }

  /** Throws if nobody is waiting. */
  static next(listener: Listener): Caller {
    // Receiving blocks unless there is something to receive.
    const polled = ints(listener.fd, READABLE);
    call("poll", polled, 1, 0);
    if ((polled.readUInt16LE(POLLFD_AT.revents) & READABLE) === 0) throw new Error("Nobody is waiting.");
    return Caller.receive(listener);
  }

  static receive(listener: Listener): Caller {
    const notification = Buffer.alloc(NOTIFICATION_BYTES);
    call("ioctl", listener.fd, RECEIVE, notification);
    return new Caller(listener, notification);
  }

  get thread(): number {
    return this.notification.readUInt32LE(NOTIFICATION_AT.pid);
  }

  get process(): number {
    return Number(/^Tgid:\s*(\d+)/m.exec(readFileSync(`/proc/${this.thread}/status`, "latin1"))?.[1]);
  }

  get systemCall(): number {
    return this.notification.readUInt32LE(NOTIFICATION_AT.nr);
  }

  pointer(argument: number): bigint {
    return this.notification.readBigUInt64LE(NOTIFICATION_AT.args + 8 * argument);
  }

  integer(argument: number): number {
    return this.notification.readUInt32LE(NOTIFICATION_AT.args + 8 * argument);
  }

  /** A copy, which the server's other threads cannot change after we have looked at it. */
  read(argument: number, length: number): Buffer {
    const bytes = Buffer.alloc(length);
    call("process_vm_readv", this.thread, words(bytes, length), 1, words(this.pointer(argument), length), 1, 0);
    return bytes;
  }

  /** A path, with one character for each byte. */
  string(argument: number): string {
    const bytes = this.read(argument, LONGEST_PATH);
    if (!bytes.includes(0)) throw refusal("ENAMETOOLONG");
    return bytes.toString("latin1", 0, bytes.indexOf(0));
  }

  write(argument: number, bytes: Buffer): void {
    this.confirm();
    const { length } = bytes;
    call("process_vm_writev", this.thread, words(bytes, length), 1, words(this.pointer(argument), length), 1, 0);
  }

  /** The inode of the socket in argument 0. */
  socketInode(): number {
    const [, inode] = /^socket:\[(\d+)\]$/.exec(readlinkSync(`/proc/${this.thread}/fd/${this.integer(0)}`)) ?? [];
    if (!inode) throw refusal("ENOTSOCK");
    return Number(inode);
  }

  /** Lends the socket that the call is about. */
  withSocket<T>(use: (fd: number) => T): T {
    const fd = borrow(this.process, this.integer(0), () => this.confirm());
    try {
      return use(fd);
    } finally {
      call("close", fd);
    }
  }

  /** Makes the call return `result`, or fail with `errno`. */
  answer(errno = 0, result = 0): void {
    this.#respond(-errno, 0, result);
  }

  /** Makes the call return a copy of our descriptor. Of `flags`, only O_CLOEXEC counts. */
  answerWith(fd: number, flags: number): void {
    this.#give(AS_RESULT, fd, 0, flags);
  }

  /** Puts a copy of our descriptor in place of the caller's. */
  replace(theirs: number, ours: number, flags: number): void {
    this.#give(IN_PLACE, ours, theirs, flags);
  }

  /** Makes the call fail as our own did. */
  fail(error: unknown, otherwise: number = constants.errno.EPERM): void {
    this.answer(Math.abs((error as NodeJS.ErrnoException).errno ?? otherwise));
  }

  /** Lets the kernel carry out the call, with whatever its arguments are by then. So this must never grant anything. */
  leaveToKernel(): void {
    this.#respond(0, CONTINUE);
  }

  #give(how: number, ours: number, theirs: number, flags: number): void {
    const request = Buffer.concat([this.notification.subarray(0, 8), ints(how, ours, theirs, flags & O_CLOEXEC)]);
    call("ioctl", this.#listener.fd, ADD_FD, request);
  }

  #respond(error: number, flags: number, result = 0): void {
    try {
      const response = Buffer.concat([this.notification.subarray(0, 8), ints(result, 0, error, flags)]);
      call("ioctl", this.#listener.fd, SEND, response);
    } catch {
      // It has been answered, or has died.
    }
  }

  /** Throws unless the call is still pending, which proves that the thread's id has not been reused. */
  confirm(): void {
    call("ioctl", this.#listener.fd, IS_VALID, this.notification);
  }
}

/** Our own descriptor for a file that another process has open. */
export function borrow(process: number, fd: number, confirm = (): void => {}): number {
  const handle = call("syscall", PIDFD_OPEN, process, 0);
  try {
    confirm();
    return call("syscall", PIDFD_GETFD, handle, fd, 0);
  } finally {
    call("close", handle);
  }
}
