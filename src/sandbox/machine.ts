/** What this machine offers a sandbox, and what to do about what it lacks. */
import { existsSync, readFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import type { Limits } from "../config/entry.js";
import { GateError } from "../errors.js";
import type { Architecture } from "./linux/seccomp.js";
import type { User } from "./system.js";

/** Never PATH: `npm run` puts the project's own programs on it. */
const TRUSTED_DIRECTORIES = ["/usr/bin", "/usr/local/bin", "/usr/sbin", "/bin", "/sbin"];
const UNSANDBOXED = "To run a server with no sandbox at all, run soba-gate approve <id> --unsandboxed";

const [RLIMIT_DATA, RLIMIT_CORE, RLIMIT_NPROC] = [2, 4, 6];

export interface Host {
  readonly architecture: Architecture;
  /** The resource limits that this machine can enforce. */
  readonly limits: readonly (readonly [resource: number, most: number])[];
}

export function hostFor(limits: Limits): Host {
  const { platform, arch } = process;
  if (platform !== "linux" || (arch !== "x64" && arch !== "arm64")) {
    throw new GateError(
      "sandbox_unavailable",
      `The sandbox needs Linux on x64 or arm64; this is ${platform} on ${arch}.`,
      UNSANDBOXED,
    );
  }
  const ceilings = readFileSync("/proc/self/limits", "utf8");
  const within = (name: string, wanted: number): number =>
    Math.min(wanted, Number(new RegExp(`Max ${name} +\\S+ +(\\d+)`).exec(ceilings)?.[1] ?? wanted));
  return {
    architecture: arch,
    limits: [
      [RLIMIT_CORE, 0],
      // Not the address space: WebAssembly reserves far more of it than it uses.
      [RLIMIT_DATA, within("data size", limits.memoryMb * 1024 * 1024)],
      ...(whyProcessesAreUnlimited() ? [] : [[RLIMIT_NPROC, within("processes", limits.processes)] as const]),
    ],
  };
}

export function currentUser(): User {
  return { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
}

export function systemProgram(name: string, debianPackage: string): string {
  const path = TRUSTED_DIRECTORIES.map((directory) => join(directory, name)).find(existsSync);
  if (path) return path;
  const hint = `Install it, for example with: sudo apt install ${debianPackage}`;
  throw new GateError("sandbox_unavailable", `The sandbox needs ${debianPackage}, and ${name} is not installed.`, hint);
}

export function describeLimits({ memoryMb, processes, tmpMb }: Limits): string[] {
  const unlimited = whyProcessesAreUnlimited();
  return [
    `${memoryMb} MB of private memory for each process`,
    unlimited ? `processes are NOT limited: ${unlimited}` : `${processes} processes and threads`,
    `${tmpMb} MB each in /tmp and /dev/shm; a kept HOME has no limit`,
  ];
}

function whyProcessesAreUnlimited(): string | undefined {
  if (currentUser().uid === 0) return "the kernel exempts root";
  const [major = 0, minor = 0] = release().split(".").map(Number);
  return major * 100 + minor < 514 ? "before Linux 5.14 the limit counts all of yours" : undefined;
}
