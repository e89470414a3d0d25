/** The filter that stands in for namespaces. It is stacked on `seccompFilter`, whose refusals win. */
import {
  AF_INET,
  AF_INET6,
  AF_NETLINK,
  AF_UNIX,
  SO_LINGER,
  SOCK_SEQPACKET,
  SOCK_STREAM,
  SOL_SOCKET,
} from "../linux/libc.js";
import {
  ALLOW,
  AND,
  type Architecture,
  assemble,
  ENOSYS,
  EOPNOTSUPP,
  EPERM,
  FIRST_ARGUMENT,
  IF_ANY_BIT,
  IF_AT_LEAST,
  IF_EQUAL,
  type Instruction,
  LOAD,
  NOTIFIED,
  NOTIFY,
  NUMBER,
  type Numbers,
  numberOf,
  oneOf,
  RETURN,
  SOCKET_TYPE_MASK,
  when,
} from "../linux/seccomp.js";

/** arm64 has only the newer form of many calls. */
const ONLY_X64 = -1;

export const FILE_CALLS = {
  open: [2, ONLY_X64],
  creat: [85, ONLY_X64],
  openat: [257, 56],
  access: [21, ONLY_X64],
  faccessat: [269, 48],
  faccessat2: [439, 439],
  mkdir: [83, ONLY_X64],
  mkdirat: [258, 34],
  mknod: [133, ONLY_X64],
  mknodat: [259, 33],
  unlink: [87, ONLY_X64],
  rmdir: [84, ONLY_X64],
  unlinkat: [263, 35],
  rename: [82, ONLY_X64],
  renameat: [264, 38],
  renameat2: [316, 276],
  link: [86, ONLY_X64],
  linkat: [265, 37],
  symlink: [88, ONLY_X64],
  symlinkat: [266, 36],
  truncate: [76, 45],
  chmod: [90, ONLY_X64],
  fchmod: [91, 52],
  fchmodat: [268, 53],
  chown: [92, ONLY_X64],
  fchown: [93, 55],
  lchown: [94, ONLY_X64],
  fchownat: [260, 54],
  utimensat: [280, 88],
  inotify_add_watch: [254, 27],
} as const;

/** The first argument names a process or a thread, and 0 is the caller's own. */
export const PROCESS_CALLS = {
  kill: [62, 129],
  tkill: [200, 130],
  tgkill: [234, 131],
  rt_sigqueueinfo: [129, 138],
  rt_tgsigqueueinfo: [297, 240],
  pidfd_open: [434, 434],
  prlimit64: [302, 261],
  sched_setparam: [142, 118],
  sched_getparam: [143, 121],
  sched_setscheduler: [144, 119],
  sched_getscheduler: [145, 120],
  sched_rr_get_interval: [148, 127],
  sched_setaffinity: [203, 122],
  sched_getaffinity: [204, 123],
  sched_setattr: [314, 274],
  sched_getattr: [315, 275],
  getpgid: [121, 155],
  getsid: [124, 156],
} as const;

/** The second argument names a process, if the first has this value. Otherwise it names a group or a user. */
export const PRIORITY_CALLS = {
  getpriority: [[140, 141], 0],
  setpriority: [[141, 140], 0],
  ioprio_set: [[251, 30], 1],
  ioprio_get: [[252, 31], 1],
} as const;

/** Always allowed, but only while the supervisor answers. So none can slip out of a group that it is killing. */
export const GROUP_CALLS = { setpgid: [109, 154], setsid: [112, 157] } as const;

export const SOCKET_CALLS = {
  ...NOTIFIED,
  socket: [41, 198],
  accept: [43, 202],
  accept4: [288, 242],
  getsockname: [51, 204],
} as const;

/** Each reaches past Landlock, and programs do without it. */
const ABSENT: Readonly<Record<string, Numbers>> = {
  openat2: [437, 437],
  uselib: [134, ONLY_X64],
  utime: [132, ONLY_X64],
  utimes: [235, ONLY_X64],
  futimesat: [261, ONLY_X64],
  fanotify_init: [300, 262],
  quotactl: [179, 60],
  quotactl_fd: [443, 443],
  pidfd_send_signal: [424, 424],
  shmget: [29, 194],
  shmat: [30, 196],
  shmctl: [31, 195],
  semget: [64, 190],
  semop: [65, 193],
  semctl: [66, 191],
  semtimedop: [220, 192],
  msgget: [68, 186],
  msgsnd: [69, 189],
  msgrcv: [70, 188],
  msgctl: [71, 187],
  mq_open: [240, 180],
  mq_unlink: [241, 181],
};
/** Newer calls, such as `fchmodat2` and `setxattrat`, and whatever a later kernel brings. */
const FIRST_UNKNOWN = 451;
/** The twelve calls for extended attributes are numbered in a row. */
const FIRST_XATTR: Numbers = [188, 5];
const XATTR_CALLS = 12;

const INSPECTED = { ioctl: [16, 29], fcntl: [72, 25], socketpair: [53, 199], seccomp: [317, 277] } as const;
const F_SETOWN = 8;
const F_SETOWN_EX = 15;
const NEW_LISTENER = 8;
const NETLINK_ROUTE = 0;
const O_ACCMODE = 3;
const O_TRUNC = 0o1000;
const IPPROTO_TCP = 6;
const TCP_ULP = 31;
const SO_BINDTODEVICE = 25;
const SO_BINDTOIFINDEX = 62;
/** Only these are allowed. Many others change a file that is open for reading. */
const TERMINAL_IOCTLS = 0x5400;
const FICLONE = 0x40049409;
const FS_IOC_GETFLAGS = 0x80086601;
const SIOCATMARK = 0x8905;
const OTHER_IOCTLS = [FICLONE, FS_IOC_GETFLAGS, SIOCATMARK];
/** The call returns 0, and does nothing. */
const PRETEND = 0x50000;
const ENOTTY = 0x50019;

export function landlockFilter(architecture: Architecture): Buffer {
  const on = (numbers: Numbers, ...body: Instruction[]): Instruction[] =>
    numberOf(numbers, architecture) === ONLY_X64 ? [] : when(IF_EQUAL, numberOf(numbers, architecture), body);
  const argument = (index: number): Instruction => [LOAD, FIRST_ARGUMENT + 8 * index];
  // Before version 3, Landlock lets a file that may only be read be opened with O_TRUNC. Mode 3 it never checks.
  const opening = (flags: number): Instruction[] => [
    argument(flags),
    [AND, O_ACCMODE | O_TRUNC],
    ...oneOf([O_TRUNC, O_ACCMODE, O_ACCMODE | O_TRUNC], EPERM, NOTIFY),
  ];
  const { open, openat, ...otherFileCalls } = FILE_CALLS;
  const { socket, setsockopt, ...otherSocketCalls } = SOCKET_CALLS;
  const xattr = numberOf(FIRST_XATTR, architecture);
  return assemble([
    [LOAD, NUMBER],
    ...when(IF_AT_LEAST, FIRST_UNKNOWN, [[RETURN, ENOSYS]]),
    ...Object.values(ABSENT).flatMap((numbers) => on(numbers, [RETURN, ENOSYS])),
    ...Array.from({ length: XATTR_CALLS }, (_, index) => when(IF_EQUAL, xattr + index, [[RETURN, EOPNOTSUPP]])).flat(),
    ...on(open, ...opening(1)),
    ...on(openat, ...opening(2)),
    ...Object.values({ ...otherFileCalls, ...otherSocketCalls, ...GROUP_CALLS }).flatMap((numbers) =>
      on(numbers, [RETURN, NOTIFY]),
    ),
    ...Object.values(PROCESS_CALLS).flatMap((numbers) => on(numbers, argument(0), ...oneOf([0], ALLOW, NOTIFY))),
    ...Object.values(PRIORITY_CALLS).flatMap(([numbers, oneProcess]) =>
      on(numbers, argument(0), ...oneOf([oneProcess], NOTIFY, EPERM)),
    ),
    // A file's owner is sent signals.
    ...on(INSPECTED.fcntl, argument(1), ...oneOf([F_SETOWN, F_SETOWN_EX], EPERM, ALLOW)),
    // A later listener would be asked in place of ours, once ours has closed.
    ...on(INSPECTED.seccomp, argument(1), ...when(IF_ANY_BIT, NEW_LISTENER, [[RETURN, EPERM]]), [RETURN, ALLOW]),
    ...on(
      INSPECTED.ioctl,
      argument(1),
      ...OTHER_IOCTLS.flatMap((request) => when(IF_EQUAL, request, [[RETURN, ALLOW]])),
      [AND, 0xff00],
      ...oneOf([TERMINAL_IOCTLS], ALLOW, ENOTTY),
    ),
    // A datagram socket can send to any address or socket file, with no `connect`.
    ...on(
      INSPECTED.socketpair,
      argument(0),
      [IF_EQUAL, AF_UNIX, 1, 0],
      [RETURN, EPERM],
      argument(1),
      [AND, SOCKET_TYPE_MASK],
      ...oneOf([SOCK_STREAM, SOCK_SEQPACKET], ALLOW, EPERM),
    ),
    ...on(
      socket,
      argument(0),
      ...when(IF_EQUAL, AF_NETLINK, [argument(2), ...oneOf([NETLINK_ROUTE], NOTIFY, EPERM)]),
      argument(1),
      [AND, SOCKET_TYPE_MASK],
      ...when(IF_EQUAL, SOCK_STREAM, [argument(0), ...oneOf([AF_INET, AF_INET6], NOTIFY, ALLOW)]),
      [RETURN, EPERM],
    ),
    // Every connection is to the gateway, so options of the IP layer could only do harm, as by joining a multicast group.
    ...on(
      setsockopt,
      argument(1),
      ...when(IF_EQUAL, IPPROTO_TCP, [argument(2), ...oneOf([TCP_ULP], EPERM, ALLOW)]),
      ...when(IF_EQUAL, SOL_SOCKET, [
        argument(2),
        ...when(IF_EQUAL, SO_LINGER, [[RETURN, PRETEND]]),
        ...oneOf([SO_BINDTODEVICE, SO_BINDTOIFINDEX], EPERM, ALLOW),
      ]),
      [RETURN, PRETEND],
    ),
    [RETURN, ALLOW],
  ]);
}
