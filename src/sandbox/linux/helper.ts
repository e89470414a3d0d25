/**
 * The first program in every sandbox. It puts itself under the notifying filter, hands the gateway what the back end
 * needs, and on the gateway's word becomes the server. If the gateway has gone instead, the server never starts.
 *
 * The entry's arguments and variables take effect only in that last step, so `LD_PRELOAD` or `NODE_OPTIONS` reach only
 * the server.
 */
import type { Machine } from "../machine.js";
import type { Plan } from "../plan.js";
import { SANDBOX_IMAGE } from "../system.js";
import { Descriptor, READABLE } from "./descriptor.js";
import {
  AF_UNIX,
  call,
  ints,
  koffiFile,
  MSG_DONTWAIT,
  MSG_NOSIGNAL,
  O_CLOEXEC,
  SOCK_STREAM,
  SOL_SOCKET,
  words,
} from "./libc.js";
import { numberOf } from "./seccomp.js";

/** A file for a child to inherit: one with this content, the one at this real path, or this one, which is then closed. */
export type Passed = { readonly data: string | Buffer } | { readonly path: string } | { readonly fd: number };

export interface Helper {
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** It expects its channel as descriptor 3, and these after it. */
  readonly files: readonly Passed[];
}

/** The last filter is the one that notifies. */
export type Task =
  /** In namespaces, it makes sockets there for the gateway: two, and this many more. */
  | { readonly filters: readonly [Buffer]; readonly pooledSockets: number }
  /** Otherwise it gives up its capabilities, and takes on the Landlock ruleset that follows its own files. */
  | { readonly filters: readonly [Buffer, Buffer]; readonly confinesItself: true };

const SECCOMP = [317, 277] as const;
const SO_PASSCRED = 16;
const MSG_CTRUNC = 8;
const MSG_CMSG_CLOEXEC = 0x40000000;

const SCRIPT = `
const fs = require("fs"), [CHANNEL, ORDERS, KOFFI, RULESET] = [3, 4, 5, 6], native = { exports: {} };
const orders = JSON.parse(fs.readFileSync(ORDERS, "utf8"));
process.dlopen(native, "/proc/self/fd/" + KOFFI);
const koffi = native.exports, libc = koffi.load(null), kept = (globalThis.kept = [koffi, libc]);
const word = (value) => typeof value === "object" ? (kept.push(value), koffi.address(value)) : BigInt(value);
const words = (...fields) => BigUint64Array.from(fields, word);
const text = (string) => Buffer.from(string + "\\0");
const prepare = (name, ...args) => {
  const bound = libc.func(name, "int", args.map(() => "uint64_t")), values = args.map(word);
  kept.push(bound);
  return () => bound(...values);
};
const must = (result, what, status = 1) => {
  if (result >= 0) return result;
  const [code, meaning] = require("util").getSystemErrorMap().get(-koffi.errno()) ?? [];
  fs.writeSync(2, what + ": " + meaning + " (" + code + ")\\n");
  prepare("_exit", status)();
};
const call = (name, ...args) => must(prepare(name, ...args)(), name);

const SET_FILTER = 1;
const NEW_LISTENER = 8;
const UNINTERRUPTED = 32;
const installer = (flags, encoded = orders.filters.at(-1), filter = Buffer.from(encoded, "base64")) =>
  prepare("syscall", orders.seccomp, SET_FILTER, flags, words(filter.length / 8, filter));
const [AF_INET, AF_INET6, STREAM, DATAGRAM, NONBLOCK, CLOEXEC] = [2, 10, 1, 2, 0o4000, 0o2000000], sockets = [];
const CAPABILITIES_V3 = 0x20080522;
const dropCapabilities = () => call("capset", Int32Array.of(CAPABILITIES_V3, 0), new Int32Array(6));
if (orders.root) {
  call("chroot", text(orders.root));
  call("chdir", text("/"));
  dropCapabilities();
}
if (orders.confinesItself) {
  const PDEATHSIG = 1;
  const NO_NEW_PRIVS = 38;
  const SIGKILL = 9;
  const RESTRICT_SELF = 446;
  call("setsid");
  call("prctl", NO_NEW_PRIVS, 1, 0, 0, 0);
  dropCapabilities();
  call("prctl", PDEATHSIG, SIGKILL, 0, 0, 0);
  must(prepare("syscall", RESTRICT_SELF, RULESET, 0)(), "landlock");
  call("close", RULESET);
  must(installer(0, orders.filters[0])(), "seccomp");
} else {
  for (const type of [STREAM, DATAGRAM]) sockets.push(call("socket", AF_INET, type | NONBLOCK | CLOEXEC, 0));
  for (let count = 0; count < orders.pooledSockets; count++) {
    const dual = prepare("socket", AF_INET6, STREAM | NONBLOCK | CLOEXEC, 0)();
    sockets.push(dual < 0 ? call("socket", AF_INET, STREAM | NONBLOCK | CLOEXEC, 0) : dual);
  }
}
const [SOL_SOCKET, SCM_RIGHTS] = [1, 1], length = 20 + 4 * sockets.length;
const rights = Int32Array.of(length, 0, SOL_SOCKET, SCM_RIGHTS, -1, ...sockets);
// All is made ready first. If the runtime opened a file before the listener has left, it would wait for ever.
const send = prepare("sendmsg", CHANNEL, words(0, 0, words(text(""), 1), 1, rights, length, 0), 0);
const best = installer(NEW_LISTENER | UNINTERRUPTED), older = installer(NEW_LISTENER);
if ((rights[4] = best()) < 0) rights[4] = must(older(), "seccomp");
must(send(), "sendmsg");

const F_SETFD = 2;
const SIGINT = 2;
const SIGQUIT = 3;
const SIGPIPE = 13;
const SIGXFSZ = 25;
for (const fd of [0, 1, 2, CHANNEL, ORDERS, KOFFI]) call("fcntl", fd, F_SETFD, fd < CHANNEL ? 0 : 1);
must(prepare("chdir", text(orders.cwd))(), orders.cwd, 127);
call("setenv", text("PATH"), text(orders.path), 1);
const [argv, env] = [orders.argv, orders.env].map((list) => words(...list.map(text), 0));
const steps = [
  // What signal() returns is the old handler's address, which may look negative.
  ...[SIGINT, SIGQUIT, SIGPIPE, SIGXFSZ].map((signal) => prepare("signal", signal, 0)).map((reset) => () => (reset(), 0)),
  ...orders.limits.map(([resource, most]) => prepare("setrlimit", resource, words(most, most))),
];
const become = prepare("execvpe", text(orders.argv[0]), argv, env);
if (call("read", CHANNEL, text(""), 1) !== 1) call("_exit", 1);
for (const step of steps) must(step(), "setting a limit");
must(become(), orders.argv[0], 127);`;

export function helperFor(
  { argv, env, cwd, bootstrapRoot }: Plan,
  { architecture, limits }: Machine,
  task: Task,
): Helper {
  const orders = {
    argv,
    env: Object.entries(env).map(([name, value]) => `${name}=${value}`),
    path: env.PATH ?? "",
    cwd,
    root: bootstrapRoot && SANDBOX_IMAGE,
    limits,
    ...task,
    seccomp: numberOf(SECCOMP, architecture),
    filters: task.filters.map((filter) => filter.toString("base64")),
  };
  return {
    argv: [process.execPath, "-e", SCRIPT],
    env: { OPENSSL_CONF: "/dev/null", BUN_BE_BUN: "1" },
    files: [{ data: JSON.stringify(orders) }, { path: koffiFile() }],
  };
}

/** The gateway's line to one helper. */
export class Channel {
  readonly #ours: Descriptor;
  /** For the child to inherit, and for the caller to close then. */
  readonly theirs: number;

  constructor() {
    const pair = ints(0, 0);
    call("socketpair", AF_UNIX, SOCK_STREAM | O_CLOEXEC, 0, pair);
    this.#ours = new Descriptor(pair.readInt32LE(0));
    this.theirs = pair.readInt32LE(4);
    call("setsockopt", this.#ours.fd, SOL_SOCKET, SO_PASSCRED, ints(1), 4);
  }

  /** What the helper hands over, and its process id as the kernel tells it. Undefined if it ended first. */
  async receive(): Promise<{ lines: number[]; pid: number } | undefined> {
    if (!(await this.#ours.ready(READABLE))) return undefined;
    // The sender's credentials take 32 bytes. Then come 16 bytes of header, and the descriptors.
    const byte = Buffer.alloc(1);
    const control = Buffer.alloc(512);
    const vector = words(byte, 1);
    const message = words(0, 0, vector, 1, control, control.length, 0);
    if (call("recvmsg", this.#ours.fd, message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) === 0) return undefined;
    if (message.readInt32LE(48) & MSG_CTRUNC) throw new Error("The gateway has too many open files.");
    const at = (offset: number): number => control.readInt32LE(offset);
    return { pid: at(16), lines: Array.from({ length: (at(32) - 16) / 4 }, (_, index) => at(48 + 4 * index)) };
  }

  letStart(): void {
    call("send", this.#ours.fd, Buffer.alloc(1), 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  close(): void {
    this.#ours.close();
  }
}
