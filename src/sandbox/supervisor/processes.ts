/** Under Landlock there is no process namespace, so a call that names a process is checked. The tree is ended by hand. */

import { descendsFrom, everyProcess } from "../landlock/family.js";
import { GROUP_CALLS, PRIORITY_CALLS, PROCESS_CALLS } from "../landlock/filter.js";
import type { Caller } from "../linux/caller.js";
import { call, ints, refusal } from "../linux/libc.js";
import { numberOf } from "../linux/seccomp.js";

const ANY_CHILD = 0xffffffff;
const WNOHANG = 1;
const WALL = 0x40000000;
const SIGKILL = 9;

export function isInside(pid: number): boolean {
  return descendsFrom(process.pid, pid);
}

/** The argument is in a register, so the kernel acts on the number that was checked. */
export function processHandlers(): (readonly [number, (caller: Caller) => void])[] {
  const naming =
    (argument: number, isOurs: (id: number) => boolean) =>
    (caller: Caller): void => {
      const id = caller.integer(argument) | 0;
      if (id !== 0 && !isOurs(id)) throw refusal("ESRCH");
      caller.leaveToKernel();
    };
  return [
    ...Object.values(PROCESS_CALLS).map((numbers) => [numberOf(numbers), naming(0, isInside)] as const),
    ...Object.values(PRIORITY_CALLS).map((numbers) => [numberOf(numbers), naming(1, isInside)] as const),
    ...Object.values(GROUP_CALLS).map(
      (numbers) => [numberOf(numbers), (caller: Caller) => caller.leaveToKernel()] as const,
    ),
    [numberOf(PROCESS_CALLS.kill), naming(0, (id) => (id > 0 ? isInside(id) : isOwnGroup(-id)))],
  ];
}

/** A group lies within one session, and no session has processes both inside and outside. */
function isOwnGroup(id: number): boolean {
  return id > 1 && (isInside(id) || everyProcess().some(({ pid, group }) => group === id && isInside(pid)));
}

/** Collects the children that have ended. Gives the exit status of `server`, as a shell would, if it is among them. */
export function reap(server?: number): number | undefined {
  const status = ints(0);
  for (let pid = -1; pid !== 0; ) {
    pid = call("waitpid", ANY_CHILD, status, WNOHANG | WALL);
    const signal = status.readInt32LE() & 0x7f;
    if (pid === server) return signal ? 128 + signal : status.readUInt8(1);
  }
  return undefined;
}

/** Orphans become our children, so this goes on until there are none. A signal to a group cannot be outrun by forking. */
export function endAll(): void {
  const ownGroup = call("getpgid", 0);
  try {
    for (reap(); ; reap()) {
      for (const { pid, group } of everyProcess().filter(({ parent }) => parent === process.pid)) {
        signal(pid);
        if (group > 1 && group !== ownGroup) signal(-group);
      }
      call("usleep", 1_000);
    }
  } catch {
    // No child is left to wait for.
  }
}

function signal(target: number): void {
  try {
    process.kill(target, SIGKILL);
  } catch {
    // It has gone.
  }
}
