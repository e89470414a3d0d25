/** Runs a program to its end in a sandbox that has no project: a package manager, or a check of the sandbox itself. */

import { finished } from "node:stream/promises";
import { realDisk, strictDisk } from "../base/disk.js";
import { Broker, type Gatekeeper } from "../net/sandbox/broker.js";
import { DEFAULT_LIMITS } from "../policy/derive.js";
import type { Places } from "../policy/paths.js";
import { confinedEnvironment } from "./environment.js";
import { currentUser } from "./machine.js";
import { ownRuntime } from "./own-code.js";
import { type Mount, planSandbox } from "./plan.js";
import { spawnConfined } from "./spawn.js";
import { SANDBOX_HOME } from "./system.js";
import type { Executable } from "./toolchain.js";

export interface Job {
  readonly program: Executable;
  readonly args: readonly string[];
  readonly places: Places;
  /** The gateway's own variables, which may force a back end. */
  readonly gatewayEnv?: NodeJS.ProcessEnv;
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
  readonly own?: readonly Mount[];
  /** Without one, it has no network. */
  readonly gatekeeper?: Gatekeeper;
  readonly signal: AbortSignal;
}

export interface JobResult {
  readonly succeeded: boolean;
  /** The start of what it printed, on both streams. */
  readonly output: string;
}

const KEPT_CHARACTERS = 64 * 1024;
const NO_NETWORK: Gatekeeper = { lookedUp: () => {}, refused: () => {}, open: async () => undefined };

export async function runJob(job: Job): Promise<JobResult> {
  const { program, args, places, gatewayEnv = process.env, cwd, env, own, gatekeeper = NO_NETWORK, signal } = job;
  const plan = planSandbox(
    {
      permissions: { read: [], write: [], unixSockets: false, limits: { ...DEFAULT_LIMITS, tmpMb: 4096 } },
      places,
      toolchain: [...program.mounts, ...ownRuntime(places)],
      aliases: [...program.chain, process.execPath],
      hide: [],
      guard: [],
      own: own ?? [],
      argv: [program.path, ...args],
      env: { ...confinedEnvironment({}, program.chain), ...env },
      cwd: cwd ?? SANDBOX_HOME,
      user: currentUser(),
    },
    realDisk,
    strictDisk,
  );
  const child = await spawnConfined(plan, new Broker(gatekeeper), { env: gatewayEnv, places });
  let output = "";
  const streams = [child.stdout, child.stderr];
  for (const stream of streams) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      if (output.length < KEPT_CHARACTERS) output += text;
    });
  }
  const stop = (): void => void child.stop();
  signal.addEventListener("abort", stop);
  if (signal.aborted) stop();
  child.stdin.end();
  const [{ code }] = await Promise.all([child.exited, Promise.allSettled(streams.map((stream) => finished(stream)))]);
  signal.removeEventListener("abort", stop);
  return { succeeded: code === 0 && !signal.aborted, output };
}
