/**
 * How a sandbox with no network reaches the gateway. Each `connect` waits here, and if the broker takes it, we connect
 * the server's own socket to a listener of ours inside the sandbox.
 *
 * Nothing here confines. No socket of the machine's network ever goes in, and a call that is left to the kernel stays
 * in the sandbox whatever its arguments become. A server that cheats in a race only loses its own connection.
 */
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import ipaddr from "ipaddr.js";
import { errnoOf } from "../../errors.js";
import type { Broker } from "../../net/broker.js";
import { isLoopback } from "../../policy/addresses.js";
import { Caller } from "./caller.js";
import { Descriptor, READABLE } from "./descriptor.js";
import {
  AF_INET,
  AF_INET6,
  call,
  ints,
  MSG_DONTWAIT,
  MSG_FASTOPEN,
  MSG_NOSIGNAL,
  O_CLOEXEC,
  SO_LINGER,
  SOL_SOCKET,
} from "./libc.js";
import { NOTIFIED, numberOf } from "./seccomp.js";
import { SocketStream } from "./socket-stream.js";

/** What the helper hands over: the filter's listener, and a TCP and a UDP socket that were made inside. */
export type Lines = readonly [calls: number, entrance: number, names: number];

interface Endpoint {
  readonly address: string;
  readonly port: number;
}

const [IPPROTO_TCP, TCP_NODELAY, TCP_INFO, TCP_CLOSE, IPPROTO_IPV6, IPV6_V6ONLY] = [6, 1, 11, 7, 41, 26];
const [DNS_PORT, FIRST_UNPRIVILEGED_PORT, BACKLOG, LONGEST_ADDRESS, LONGEST_QUERY] = [53, 1024, 512, 28, 1024];
const ARRIVES_WITHIN_MS = 5_000;
/** After this much work for one descriptor comes as much rest, so that a flood slows only its sender. */
const SHIFT_MS = 10;

export class Switchboard {
  readonly #broker: Broker;
  readonly #descriptors: readonly Descriptor[];
  readonly #port: number;
  /** By the port that they will come from. */
  readonly #expected = new Map<number, (fd: number | undefined) => void>();
  /** The address that each socket asked for, by its inode. */
  readonly #peers = new Map<number, Buffer>();
  /** Where the server has ever listened. Whether it still does takes the kernel milliseconds to tell. */
  readonly #ownPorts = new Set<number>();

  constructor(lines: Lines, broker: Broker) {
    this.#broker = broker;
    // The namespace's owner may bind a low port in it, which the helper may not.
    call("bind", lines[2], loopback(AF_INET, DNS_PORT), 16);
    call("bind", lines[1], loopback(AF_INET, 0), 16);
    call("listen", lines[1], BACKLOG);
    this.#port = localPort(lines[1]);
    const [calls, entrance, names] = lines.map((fd) => new Descriptor(fd)) as [Descriptor, Descriptor, Descriptor];
    this.#descriptors = [calls, entrance, names];
    void serve(calls, () => this.#handle(new Caller(calls)));
    void serve(entrance, () => this.#accept(entrance));
    void serve(names, () => this.#resolve(names));
  }

  close(): void {
    for (const descriptor of this.#descriptors) descriptor.close();
  }

  async #handle(caller: Caller): Promise<void> {
    try {
      if (caller.systemCall === numberOf(NOTIFIED.connect)) await this.#connect(caller);
      else if (caller.systemCall === numberOf(NOTIFIED.getpeername)) this.#namePeer(caller);
      else if (caller.systemCall === numberOf(NOTIFIED.bind)) bindLowPort(caller);
      else if (caller.systemCall === numberOf(NOTIFIED.listen)) this.#listen(caller);
      else lingerNever(caller);
    } catch (error) {
      caller.answer(Math.abs((error as NodeJS.ErrnoException).errno ?? constants.errno.ECONNREFUSED));
    }
  }

  async #connect(caller: Caller): Promise<void> {
    const asked = addressIn(caller);
    const wanted = endpointOf(asked);
    if (!wanted || !caller.withSocket(isUnconnectedTcp)) return void caller.leaveToKernel();
    const { address, port } = wanted;
    const local = isLoopback(address) && !this.#broker.knows(address) && this.#ownPorts.has(port);
    if (local && listensOn(caller.thread, port)) return void caller.leaveToKernel();
    if (!(await this.#broker.take(address, port, () => this.#putThrough(caller, asked))))
      caller.answer(constants.errno.ECONNREFUSED);
  }

  async #putThrough(caller: Caller, asked: Buffer): Promise<SocketStream> {
    const [from, inode] = caller.withSocket(
      (fd) => [connectTo(fd, asked.readUInt16LE(0), this.#port), fstatSync(fd).ino] as const,
    );
    const arrival = new Promise<number | undefined>((resolve) => this.#expected.set(from, resolve));
    const timer = setTimeout(this.#expected.get(from) as () => void, ARRIVES_WITHIN_MS).unref();
    const fd = await arrival;
    clearTimeout(timer);
    this.#expected.delete(from);
    if (fd === undefined) throw new Error("The connection never arrived.");
    this.#peers.set(inode, asked);
    caller.answer();
    return new SocketStream(fd).once("close", () => this.#peers.delete(inode));
  }

  #listen(caller: Caller): void {
    caller.withSocket((fd) => {
      if (!isUnconnectedTcp(fd)) return caller.leaveToKernel();
      call("listen", fd, caller.integer(1));
      this.#ownPorts.add(localPort(fd));
      caller.answer();
    });
  }

  #accept(entrance: Descriptor): void {
    const peer = Buffer.alloc(LONGEST_ADDRESS);
    const fd = call("accept4", entrance.fd, peer, ints(peer.length), O_CLOEXEC);
    const arrive = this.#expected.get(peer.readUInt16BE(2));
    if (!arrive) return void closeSync(fd);
    call("setsockopt", fd, IPPROTO_TCP, TCP_NODELAY, ints(1), 4);
    arrive(fd);
  }

  #namePeer(caller: Caller): void {
    const peer = this.#peers.get(caller.withSocket((fd) => fstatSync(fd).ino));
    if (!peer) return void caller.leaveToKernel();
    caller.write(1, peer.subarray(0, caller.read(2, 4).readUInt32LE()));
    caller.write(2, ints(peer.length));
    caller.answer();
  }

  #resolve(names: Descriptor): void {
    const [query, sender] = [Buffer.alloc(LONGEST_QUERY), Buffer.alloc(16)];
    const length = call("recvfrom", names.fd, query, query.length, MSG_DONTWAIT, sender, ints(sender.length));
    const reply = this.#broker.answer(query.subarray(0, length));
    if (reply) call("sendto", names.fd, reply, reply.length, MSG_DONTWAIT, sender, sender.length);
  }
}

async function serve(descriptor: Descriptor, handle: () => unknown): Promise<void> {
  for (let worked = 0; await descriptor.ready(READABLE); ) {
    const began = performance.now();
    try {
      handle();
    } catch {
      // Whoever was there has left.
    }
    worked += performance.now() - began;
    if (worked < SHIFT_MS) continue;
    await sleep(SHIFT_MS);
    worked = 0;
  }
}

/** Starts the connection, and gives the port that it comes from. */
function connectTo(fd: number, family: number, port: number): number {
  const target = loopback(family, port);
  try {
    if (family === AF_INET6 && localPort(fd) === 0) call("setsockopt", fd, IPPROTO_IPV6, IPV6_V6ONLY, ints(0), 4);
    // Whether `connect` blocks is a flag of the socket, which the server controls. This way of connecting never does.
    call("sendto", fd, 0, 0, MSG_FASTOPEN | MSG_DONTWAIT | MSG_NOSIGNAL, target, target.length);
  } catch (error) {
    if (errnoOf(error) !== "EINPROGRESS") throw error;
  }
  return localPort(fd);
}

/** Inside, a low port is nobody else's. */
function bindLowPort(caller: Caller): void {
  const address = addressIn(caller);
  const port = endpointOf(address)?.port;
  if (!port || port >= FIRST_UNPRIVILEGED_PORT) return void caller.leaveToKernel();
  caller.withSocket((fd) => call("bind", fd, address, address.length));
  caller.answer();
}

/** The last to close a lingering socket waits for it, and that could be us. A reset on close takes no time. */
function lingerNever(caller: Caller): void {
  const asked = caller.read(3, 8);
  const resets = asked.readInt32LE(0) !== 0 && asked.readInt32LE(4) === 0;
  caller.withSocket((fd) => call("setsockopt", fd, SOL_SOCKET, SO_LINGER, ints(Number(resets), 0), 8));
  caller.answer();
}

function isUnconnectedTcp(fd: number): boolean {
  const state = Buffer.alloc(1);
  try {
    call("getsockopt", fd, IPPROTO_TCP, TCP_INFO, state, ints(1));
  } catch {
    // It is not TCP.
  }
  return state[0] === TCP_CLOSE;
}

/** The kernel lists listeners first, so the rest of a table, which a server can make long, is never read. */
function listensOn(thread: number, port: number): boolean {
  const row = new RegExp(`:${port.toString(16).padStart(4, "0")} 0+:0000 0A `, "i");
  return ["tcp", "tcp6"].some((table) => {
    let [fd, text] = [-1, ""];
    try {
      fd = openSync(`/proc/${thread}/net/${table}`, "r");
      const page = Buffer.alloc(4096);
      for (let length = 1; length > 0 && text.length < 64 * 1024 && !/:(?!0000)\w{4} 0\w /.test(text); ) {
        length = readSync(fd, page);
        text += page.toString("latin1", 0, length);
      }
    } catch {
      // There is no IPv6.
    } finally {
      if (fd >= 0) closeSync(fd);
    }
    return row.test(text);
  });
}

function addressIn(caller: Caller): Buffer {
  const address = caller.read(1, Math.min(caller.integer(2), LONGEST_ADDRESS));
  return address[0] === AF_INET ? address.subarray(0, 16) : address;
}

function endpointOf(address: Buffer): Endpoint | undefined {
  const [start, end] = address[0] === AF_INET ? [4, 8] : [8, 24];
  if (address.length < end || ![AF_INET, AF_INET6].includes(address.readUInt16LE(0))) return undefined;
  const text = ipaddr.process(ipaddr.fromByteArray([...address.subarray(start, end)]).toString()).toString();
  // To connect to no address in particular is to connect to this machine.
  return { address: { "0.0.0.0": "127.0.0.1", "::": "::1" }[text] ?? text, port: address.readUInt16BE(2) };
}

/** 127.0.0.1, as a socket of this family writes it. */
function loopback(family: number, port: number): Buffer {
  const address = Buffer.alloc(family === AF_INET ? 16 : LONGEST_ADDRESS);
  address.writeUInt16LE(family);
  address.writeUInt16BE(port, 2);
  if (family === AF_INET) address.set([127, 0, 0, 1], 4);
  else address.set([255, 255, 127, 0, 0, 1], 18);
  return address;
}

function localPort(fd: number): number {
  const address = Buffer.alloc(LONGEST_ADDRESS);
  call("getsockname", fd, address, ints(address.length));
  return address.readUInt16BE(2);
}
