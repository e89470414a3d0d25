/** What this machine offers a sandbox, and what to do about what it lacks. */

import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { GateError } from "../base/errors.js";
import { advise, cli } from "../base/hint.js";
import type { Limits } from "../policy/config/entry.js";
import type { Architecture } from "./linux/seccomp.js";
import type { User } from "./system.js";

/** Never PATH: `npm run` puts the project's own programs on it. */
const TRUSTED_DIRECTORIES = ["/usr/bin", "/usr/local/bin", "/usr/sbin", "/bin", "/sbin"];
const UNSANDBOXED = advise`To run a server with no sandbox at all, run ${cli("approve <id> --unsandboxed")}`;

const RLIMIT_DATA = 2;
const RLIMIT_CORE = 4;
const RLIMIT_NPROC = 6;

export interface Machine {
  readonly architecture: Architecture;
  /** The resource limits that this machine can enforce. */
  readonly limits: readonly (readonly [resource: number, most: number])[];
}

export function hasSandbox(): boolean {
  return process.platform === "linux" && ["x64", "arm64"].includes(process.arch);
}

export function kernelIsAtLeast(major: number, minor: number): boolean {
  const [first = 0, second = 0] = release().split(".").map(Number);
  return first > major || (first === major && second >= minor);
}

export function machineFor(limits: Limits): Machine {
  const { platform, arch } = process;
  if (!hasSandbox()) {
    throw new GateError(
      "sandbox_unavailable",
      `The sandbox needs Linux on x64 or arm64; this is ${platform} on ${arch}.`,
      UNSANDBOXED,
    );
  }
  // A sandbox is set up and supervised by that program, and a gateway may have waited for days.
  if (!existsSync(process.execPath)) {
    const cause = `soba-gate runs on ${process.execPath}, which has been removed since, as an upgrade does.`;
    throw new GateError("sandbox_unavailable", cause, "Restart the program that started soba-gate.");
  }
  return {
    architecture: arch as Architecture,
    limits: [
      [RLIMIT_CORE, 0],
      // Not the address space: WebAssembly reserves far more of it than it uses.
      [RLIMIT_DATA, within("data size", limits.memoryMb * 1024 * 1024)],
      ...(whyProcessesAreUnlimited() ? [] : [[RLIMIT_NPROC, within("processes", limits.processes)] as const]),
    ],
  };
}

/** Outside a user namespace, the limit on processes counts all of the user's, so those that exist are added to it. */
export function besideOthers(machine: Machine): Machine {
  const limits = machine.limits.map(
    ([resource, most]) =>
      [resource, resource === RLIMIT_NPROC ? within("processes", most + ownThreads()) : most] as const,
  );
  return { ...machine, limits };
}

/** The system's threads, less those that visibly belong to other users. In a container, some of the user's own are out of sight. */
function ownThreads(): number {
  const all = Number(/\/(\d+)/.exec(readFileSync("/proc/loadavg", "utf8"))?.[1] ?? 0);
  const others = readdirSync("/proc").map((name) => {
    try {
      const threads = /^\d+$/.test(name) ? statSync(`/proc/${name}/task`) : undefined;
      return threads && threads.uid !== currentUser().uid ? threads.nlink - 2 : 0;
    } catch {
      return 0;
    }
  });
  return Math.max(
    0,
    others.reduce((left, count) => left - count, all),
  );
}

function within(name: string, wanted: number): number {
  const ceiling = new RegExp(`Max ${name} +\\S+ +(\\d+)`).exec(readFileSync("/proc/self/limits", "utf8"))?.[1];
  return Math.min(wanted, Number(ceiling ?? wanted));
}

export function currentUser(): User {
  return { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
}

export function findSystemProgram(name: string): string | undefined {
  return TRUSTED_DIRECTORIES.map((directory) => join(directory, name)).find(existsSync);
}

export function systemProgram(name: string, debianPackage: string): string {
  const path = findSystemProgram(name);
  if (path) return path;
  const hint = `Install it, for example with: sudo apt install ${debianPackage}`;
  throw new GateError("sandbox_unavailable", `The sandbox needs ${debianPackage}, and ${name} is not installed.`, hint);
}

export function describeLimits({ memoryMb, processes, tmpMb }: Limits, backend?: string): string[] {
  const measured = backend === "landlock";
  const unlimited = whyProcessesAreUnlimited();
  return [
    `${memoryMb} MB of private memory for each process`,
    unlimited
      ? `processes are NOT limited: ${unlimited}`
      : `${processes} processes and threads${measured ? ", more than you had at its start" : ""}`,
    `${tmpMb} MB each in /tmp and /dev/shm${measured ? ", measured now and then" : ""}; a kept HOME has no limit`,
  ];
}

function whyProcessesAreUnlimited(): string | undefined {
  return currentUser().uid === 0 ? "the kernel exempts root" : undefined;
}
