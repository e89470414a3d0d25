/** Socket addresses as the kernel writes them, and what the gateway does to a server's socket. */
import ipaddr from "ipaddr.js";
import { errnoOf } from "../../base/errors.js";
import type { Caller } from "./caller.js";
import { AF_INET, AF_INET6, call, ints, MSG_DONTWAIT, MSG_FASTOPEN, MSG_NOSIGNAL } from "./libc.js";

export interface Endpoint {
  readonly address: string;
  readonly port: number;
}

export const IPPROTO_TCP = 6;
export const DNS_PORT = 53;
export const LONGEST_ADDRESS = 28;
const TCP_INFO = 11;
const TCP_CLOSE = 7;
const IPPROTO_IPV6 = 41;
const IPV6_V6ONLY = 26;

/** Starts the connection. */
export function connectTo(fd: number, target: Buffer): void {
  try {
    if (target[0] === AF_INET6 && localPort(fd) === 0) allowIpv4(fd);
    // Whether `connect` blocks is a flag of the socket, which the server controls. This way of connecting never does.
    call("sendto", fd, 0, 0, MSG_FASTOPEN | MSG_DONTWAIT | MSG_NOSIGNAL, target, target.length);
  } catch (error) {
    if (errnoOf(error) !== "EINPROGRESS") throw error;
  }
}

export function allowIpv4(fd: number): void {
  call("setsockopt", fd, IPPROTO_IPV6, IPV6_V6ONLY, ints(0), 4);
}

export function isUnconnectedTcp(fd: number): boolean {
  const state = Buffer.alloc(1);
  try {
    call("getsockopt", fd, IPPROTO_TCP, TCP_INFO, state, ints(1));
  } catch {
    // It is not TCP.
  }
  return state[0] === TCP_CLOSE;
}

export function addressIn(caller: Caller): Buffer {
  const address = caller.read(1, Math.min(caller.integer(2), LONGEST_ADDRESS));
  return address[0] === AF_INET ? address.subarray(0, 16) : address;
}

export function endpointOf(address: Buffer): Endpoint | undefined {
  const [start, end] = address[0] === AF_INET ? [4, 8] : [8, 24];
  if (address.length < end || ![AF_INET, AF_INET6].includes(address.readUInt16LE(0))) return undefined;
  const text = ipaddr.process(ipaddr.fromByteArray([...address.subarray(start, end)]).toString()).toString();
  // To connect to no address in particular is to connect to this machine.
  return { address: { "0.0.0.0": "127.0.0.1", "::": "::1" }[text] ?? text, port: address.readUInt16BE(2) };
}

/** 127.0.0.1, as a socket of this family writes it. */
export function loopback(family: number, port: number): Buffer {
  const address = Buffer.alloc(family === AF_INET ? 16 : LONGEST_ADDRESS);
  address.writeUInt16LE(family);
  address.writeUInt16BE(port, 2);
  if (family === AF_INET) address.set([127, 0, 0, 1], 4);
  else address.set([255, 255, 127, 0, 0, 1], 18);
  return address;
}

export function localAddress(fd: number): Buffer {
  const address = Buffer.alloc(LONGEST_ADDRESS);
  const length = ints(LONGEST_ADDRESS);
  call("getsockname", fd, address, length);
  return address.subarray(0, length.readInt32LE());
}

export function localPort(fd: number): number {
  return localAddress(fd).readUInt16BE(2);
}

/** Fills in a call's second and third arguments, an address and its length. */
export function tellAddress(caller: Caller, address: Buffer): void {
  caller.write(1, address.subarray(0, caller.read(2, 4).readUInt32LE()));
  caller.write(2, ints(address.length));
}
