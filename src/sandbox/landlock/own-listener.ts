/**
 * A server's listener, which takes no port of this machine. Its socket is connected to itself, and holds one byte for each
 * connection that waits, so `poll` works on it. `accept` is answered from here.
 */
import { closeSync, fstatSync, readlinkSync } from "node:fs";
import type { Caller } from "../linux/caller.js";
import { call, F_GETFL, F_SETFL, MSG_DONTWAIT, MSG_NOSIGNAL, O_NONBLOCK, refusal } from "../linux/libc.js";
import { connectTo, localAddress, localPort, loopback, tellAddress } from "../linux/sockets.js";
import { descendsFrom, everyProcess } from "./family.js";

const MOST_WAITING = 128;

export class OwnListener {
  readonly address: Buffer;
  readonly port: number;
  readonly #fd: number;
  readonly #supervisor: number;
  readonly #onAccept: (inode: number, peer: Buffer) => void;
  readonly #connections: number[] = [];
  readonly #acceptors: (readonly [caller: Caller, flags: number])[] = [];
  /** Where it was last seen open. */
  #holder: { process: number; fd: number };
  #closed = false;

  constructor(
    fd: number,
    address: Buffer,
    caller: Caller,
    supervisor: number,
    onAccept: (inode: number, peer: Buffer) => void,
  ) {
    this.#fd = fd;
    this.address = address;
    this.port = address.readUInt16BE(2);
    this.#supervisor = supervisor;
    this.#onAccept = onAccept;
    try {
      this.#holder = { process: caller.process, fd: caller.integer(0) };
      connectTo(fd, localAddress(fd));
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  /** Our own copy keeps the socket alive, so this looks for the server's. A child may have inherited it. */
  isOpen(): boolean {
    const name = `socket:[${fstatSync(this.#fd).ino}]`;
    const holds = (process: number): boolean => {
      try {
        return readlinkSync(`/proc/${process}/fd/${this.#holder.fd}`) === name;
      } catch {
        return false;
      }
    };
    if (holds(this.#holder.process)) return true;
    const heir = everyProcess().find(({ pid }) => holds(pid) && descendsFrom(this.#supervisor, pid));
    if (heir) this.#holder.process = heir.pid;
    return heir !== undefined;
  }

  /** Takes the end of a connection that is to be the server's. */
  offer(connection: number): void {
    if (this.#closed || this.#connections.length >= MOST_WAITING) return void closeSync(connection);
    this.#connections.push(connection);
    call("send", this.#fd, Buffer.alloc(1), 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    this.#match();
  }

  accept(caller: Caller, flags: number): void {
    this.#holder = { process: caller.process, fd: caller.integer(0) };
    const waits = (call("fcntl", this.#fd, F_GETFL) & O_NONBLOCK) === 0 && this.#acceptors.length < MOST_WAITING;
    if (this.#connections.length === 0 && !waits) throw refusal("EAGAIN");
    this.#acceptors.push([caller, flags]);
    this.#match();
  }

  close(): void {
    this.#closed = true;
    for (const [caller] of this.#acceptors.splice(0)) caller.fail(refusal("EINVAL"));
    for (const fd of [this.#fd, ...this.#connections.splice(0)]) closeSync(fd);
  }

  #match(): void {
    while (this.#connections.length > 0 && this.#acceptors.length > 0) {
      const connection = this.#connections[0] as number;
      const [caller, flags] = this.#acceptors.shift() as [Caller, number];
      try {
        const peer = loopback(this.address.readUInt16LE(0), localPort(connection));
        if (caller.pointer(1) !== 0n) tellAddress(caller, peer);
        call("fcntl", connection, F_SETFL, flags & O_NONBLOCK);
        this.#onAccept(fstatSync(connection).ino, peer);
        caller.answerWith(connection, flags);
        closeSync(this.#connections.shift() as number);
        call("recv", this.#fd, Buffer.alloc(1), 1, MSG_DONTWAIT);
      } catch (error) {
        caller.fail(error);
      }
    }
  }
}
