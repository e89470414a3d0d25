/** The system calls that Node has no binding for. The gateway never makes one in a way that can block. */
import { constants as fileConstants, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { constants } from "node:os";
import type Koffi from "koffi";
import { GateError, messageOf } from "../../base/errors.js";

/** On x64 and arm64, an integer and a pointer are passed alike. */
type Argument = number | bigint | Buffer;

type Bound = ReturnType<ReturnType<typeof Koffi.load>["func"]>;

export const AF_UNIX = 1;
export const AF_INET = 2;
export const AF_INET6 = 10;
export const AF_NETLINK = 16;
export const SOCK_STREAM = 1;
export const SOCK_DGRAM = 2;
export const SOCK_SEQPACKET = 5;
export const SOL_SOCKET = 1;
export const SO_LINGER = 13;
export const MSG_DONTWAIT = 0x40;
export const MSG_NOSIGNAL = 0x4000;
export const MSG_FASTOPEN = 0x20000000;
export const O_NONBLOCK = 0o4000;
export const O_CLOEXEC = 0o2000000;
export const O_PATH = 0o10000000;
export const O_WRONLY = 1;
export const O_ACCMODE = 3;
export const O_CREAT = 0o100;
export const O_TRUNC = 0o1000;
export const { O_DIRECTORY, O_NOFOLLOW } = fileConstants;
export const AT_EMPTY_PATH = 0x1000;
export const W_OK = 2;
export const F_GETFL = 3;
export const F_SETFL = 4;
export const F_DUPFD_CLOEXEC = 1030;

const FIONREAD = 0x541b;
const MOST_ARGUMENTS = 6;
const CODES = new Map(
  Object.entries(constants.errno)
    .map(([code, errno]) => [errno, code] as const)
    .reverse(),
);
const functions = new Map<string, Bound>();
const linkBytes = Buffer.alloc(64);
const targetBytes = Buffer.alloc(4096);
const waiting = Buffer.alloc(4);
let loaded: typeof Koffi | undefined;
let library: ReturnType<typeof Koffi.load> | undefined;

/** Loaded at the first sandboxed start, so that remote servers work where it is missing. */
export function koffi(): typeof Koffi {
  try {
    loaded ??= createRequire(import.meta.url)("koffi") as typeof Koffi;
    return loaded;
  } catch (error) {
    const cause = `The sandbox needs the koffi package, which did not load: ${messageOf(error)}`;
    throw new GateError("sandbox_unavailable", cause, "Install soba-gate again, with its optional dependencies.");
  }
}

/** For a process that has been handed koffi's native part, and has no time to look for the package. */
export function useKoffiAt(file: string): void {
  const native = { exports: {} };
  process.dlopen(native, file);
  loaded = native.exports as typeof Koffi;
}

/** koffi's native part, of which there is one for each C library. */
export function koffiFile(): string {
  koffi();
  return /\/.*koffi.*\.node$/m.exec(readFileSync("/proc/self/maps", "utf8"))?.[0] ?? "koffi.node";
}

/** What koffi makes is kept for good: Bun 1.3 crashes when it collects any of it. */
export function cFunction(name: string): Bound {
  library ??= koffi().load(null);
  const bound = functions.get(name) ?? library.func(name, "int", Array(MOST_ARGUMENTS).fill("uint64_t"));
  functions.set(name, bound);
  return bound;
}

/** Calls a C function that returns -1 on failure, and then throws as `node:fs` would. */
export function call(
  name: string,
  a: Argument = 0,
  b: Argument = 0,
  c: Argument = 0,
  d: Argument = 0,
  e: Argument = 0,
  f: Argument = 0,
): number {
  const result = cFunction(name)(passed(a), passed(b), passed(c), passed(d), passed(e), passed(f));
  if (result !== -1) return result;
  const errno = koffi().errno();
  const code = CODES.get(errno);
  throw Object.assign(new Error(`${name} failed with ${code}`), { code, errno });
}

/** What a server's call is to fail with. */
export function refusal(code: keyof typeof constants.errno): Error {
  return Object.assign(new Error(code), { code, errno: constants.errno[code] });
}

/** Where an open file is now, with one character for each byte. */
export function pathOf(fd: number): string {
  return targetOf(`/proc/self/fd/${fd}`);
}

/** For a link in /proc. The supervisor reads one for most calls, and `readlinkSync` is slower. */
export function targetOf(link: string): string {
  linkBytes[linkBytes.write(link, "latin1")] = 0;
  return targetBytes.toString("latin1", 0, call("readlink", linkBytes, targetBytes, targetBytes.length));
}

/** A C struct of 64-bit fields. The caller keeps the buffers that it points to alive. */
export function words(...fields: Argument[]): Buffer {
  return Buffer.from(BigUint64Array.from(fields, wordOf).buffer);
}

/** A C struct of 32-bit fields. */
export function ints(...fields: number[]): Buffer {
  return Buffer.from(Int32Array.from(fields).buffer);
}

/** How many bytes are waiting to be read. */
export function waitingOn(fd: number): number {
  call("ioctl", fd, FIONREAD, waiting);
  return waiting.readInt32LE();
}

/** A number is passed much faster than a BigInt. */
function passed(value: Argument): number | bigint {
  return typeof value === "number" && value >= 0 ? value : wordOf(value);
}

function wordOf(value: Argument): bigint {
  return typeof value === "object" ? koffi().address(value) : BigInt(value);
}
