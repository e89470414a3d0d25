/** The system call filters, as classic BPF. One closes the ways round the namespaces; one hands calls to the gateway. */
import {
  AF_INET,
  AF_INET6,
  AF_NETLINK,
  AF_UNIX,
  MSG_FASTOPEN,
  SO_LINGER,
  SOCK_SEQPACKET,
  SOCK_STREAM,
  SOL_SOCKET,
} from "./libc.js";

export type Architecture = "x64" | "arm64";
export type Numbers = readonly [x64: number, arm64: number];

const AUDIT_ARCH: Readonly<Record<Architecture, number>> = { x64: 0xc000003e, arm64: 0xc00000b7 };

const REFUSED: Readonly<Record<string, Numbers>> = {
  add_key: [248, 217],
  request_key: [249, 218],
  keyctl: [250, 219],
  ptrace: [101, 117],
  process_vm_readv: [310, 270],
  process_vm_writev: [311, 271],
  pidfd_getfd: [438, 438],
  mount: [165, 40],
  umount2: [166, 39],
  pivot_root: [155, 41],
  open_tree: [428, 428],
  move_mount: [429, 429],
  fsopen: [430, 430],
  fsconfig: [431, 431],
  fsmount: [432, 432],
  fspick: [433, 433],
  mount_setattr: [442, 442],
  open_by_handle_at: [304, 265],
  unshare: [272, 97],
  setns: [308, 268],
  bpf: [321, 280],
  perf_event_open: [298, 241],
  userfaultfd: [323, 282],
  syslog: [103, 116],
  kexec_load: [246, 104],
  kexec_file_load: [320, 294],
  init_module: [175, 105],
  finit_module: [313, 273],
  delete_module: [176, 106],
};

/** A filter cannot see what these do. Programs fall back to older calls when told that they do not exist. */
const ABSENT: Readonly<Record<string, Numbers>> = {
  clone3: [435, 435],
  io_uring_setup: [425, 425],
  io_uring_enter: [426, 426],
  io_uring_register: [427, 427],
};

/** The helper enters an image with it. The second filter then refuses it. */
const CHROOT: Numbers = [161, 51];

const INSPECTED = { clone: [56, 220], ioctl: [16, 29], socket: [41, 198], socketpair: [53, 199] } as const;

/** Each can connect without `connect`. The second number says which argument holds the flags. */
const SENDING: readonly (readonly [Numbers, number])[] = [
  [[44, 206], 3],
  [[46, 211], 2],
  [[307, 269], 3],
];

/** The calls that wait for the gateway's answer. */
export const NOTIFIED = {
  connect: [42, 203],
  bind: [49, 200],
  listen: [50, 201],
  getpeername: [52, 205],
  setsockopt: [54, 208],
} as const;

export function numberOf(numbers: Numbers, architecture: string = process.arch): number {
  return numbers[architecture === "x64" ? 0 : 1];
}

const NEW_NAMESPACE_FLAGS = 0x7e020000;
const TIOCSTI = 0x5412;
const TIOCLINUX = 0x541c;
export const SOCKET_TYPE_MASK = 0xf;
const X32_BIT = 0x40000000;

export const LOAD = 0x20;
export const AND = 0x54;
export const IF_EQUAL = 0x15;
export const IF_AT_LEAST = 0x35;
export const IF_ANY_BIT = 0x45;
export const RETURN = 0x06;
export const ALLOW = 0x7fff0000;
export const NOTIFY = 0x7fc00000;
export const KILL = 0x80000000;
export const EPERM = 0x50001;
export const ENOSYS = 0x50026;
export const EOPNOTSUPP = 0x5005f;
/** Offsets in `struct seccomp_data`. Of an argument, the kernel uses only the low half here. */
export const NUMBER = 0;
export const ARCH = 4;
export const FIRST_ARGUMENT = 16;
export const SECOND_ARGUMENT = 24;
export const THIRD_ARGUMENT = 32;

export type Instruction = readonly [code: number, operand: number, skipIfTrue?: number, skipIfFalse?: number];

export function seccompFilter(architecture: Architecture, unixSockets: boolean, image = false): Buffer {
  const call = (numbers: Numbers, body: Instruction[]): Instruction[] =>
    when(IF_EQUAL, numberOf(numbers, architecture), body);
  const families = [AF_INET, AF_INET6, AF_NETLINK, ...(unixSockets ? [AF_UNIX] : [])];
  return assemble([
    [LOAD, ARCH],
    [IF_EQUAL, AUDIT_ARCH[architecture], 1, 0],
    [RETURN, KILL],
    [LOAD, NUMBER],
    ...when(IF_AT_LEAST, X32_BIT, [[RETURN, ENOSYS]]),
    ...Object.values(REFUSED).flatMap((numbers) => call(numbers, [[RETURN, EPERM]])),
    ...(image ? [] : call(CHROOT, [[RETURN, EPERM]])),
    ...Object.values(ABSENT).flatMap((numbers) => call(numbers, [[RETURN, ENOSYS]])),
    ...call(INSPECTED.clone, [
      [LOAD, FIRST_ARGUMENT],
      ...when(IF_ANY_BIT, NEW_NAMESPACE_FLAGS, [[RETURN, EPERM]]),
      [RETURN, ALLOW],
    ]),
    ...call(INSPECTED.ioctl, [[LOAD, SECOND_ARGUMENT], ...oneOf([TIOCSTI, TIOCLINUX], EPERM, ALLOW)]),
    ...call(INSPECTED.socket, [[LOAD, FIRST_ARGUMENT], ...oneOf(families, ALLOW, EPERM)]),
    ...SENDING.flatMap(([numbers, flags]) =>
      call(numbers, [
        [LOAD, FIRST_ARGUMENT + 8 * flags],
        ...when(IF_ANY_BIT, MSG_FASTOPEN, [[RETURN, EOPNOTSUPP]]),
        [RETURN, ALLOW],
      ]),
    ),
    // Child processes need connected pairs. Half of a datagram pair could send to any socket file.
    ...(unixSockets
      ? []
      : call(INSPECTED.socketpair, [
          [LOAD, SECOND_ARGUMENT],
          [AND, SOCKET_TYPE_MASK],
          ...oneOf([SOCK_STREAM, SOCK_SEQPACKET], ALLOW, EPERM),
        ])),
    [RETURN, ALLOW],
  ]);
}

/** It is stacked on the other, which has already dealt with foreign architectures. */
export function notifyingFilter(architecture: Architecture): Buffer {
  const { setsockopt, ...always } = NOTIFIED;
  return assemble([
    [LOAD, NUMBER],
    ...when(IF_EQUAL, numberOf(CHROOT, architecture), [[RETURN, EPERM]]),
    ...Object.values(always).flatMap((numbers) => when(IF_EQUAL, numberOf(numbers, architecture), [[RETURN, NOTIFY]])),
    ...when(IF_EQUAL, numberOf(setsockopt, architecture), [
      [LOAD, SECOND_ARGUMENT],
      ...when(IF_EQUAL, SOL_SOCKET, [[LOAD, THIRD_ARGUMENT], ...oneOf([SO_LINGER], NOTIFY, ALLOW)]),
    ]),
    [RETURN, ALLOW],
  ]);
}

export function when(test: number, operand: number, body: Instruction[]): Instruction[] {
  return [[test, operand, 0, body.length], ...body];
}

export function oneOf(values: number[], then: number, otherwise: number): Instruction[] {
  return [...values.flatMap((value) => when(IF_EQUAL, value, [[RETURN, then]])), [RETURN, otherwise]];
}

export function assemble(program: Instruction[]): Buffer {
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, operand, skipIfTrue = 0, skipIfFalse = 0]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * index);
    bytes.set([skipIfTrue, skipIfFalse], 8 * index + 2);
    bytes.writeUInt32LE(operand, 8 * index + 4);
  }
  return bytes;
}
