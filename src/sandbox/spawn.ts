/** Starts a plan. It returns only once the sandbox is known to stand. */
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { GateError, messageOf } from "../base/errors.js";
import type { Broker } from "../net/sandbox/broker.js";
import type { Places } from "../policy/paths.js";
import type { Backend, BackendName, SandboxRequest, Setup } from "./backend.js";
import { type Child, manage, signalGroup } from "./child.js";
import { strongest } from "./choice.js";
import { HelperSocket, type Passed } from "./linux/helper.js";
import { call, O_CLOEXEC, O_PATH } from "./linux/libc.js";
import { machineFor } from "./machine.js";
import type { Plan } from "./plan.js";

const MFD_CLOEXEC = 1;
const SET_UP_TIMEOUT_MS = 30_000;

export interface Confined extends Child {
  readonly backend: BackendName;
}

/** The gateway's own variables and places. */
export interface Site {
  readonly env: NodeJS.ProcessEnv;
  readonly places: Pick<Places, "stateRoot">;
}

/** The broker gets all of the sandbox's connections and lookups, and is closed when the sandbox ends. */
export async function spawnConfined(plan: Plan, broker: Broker, { env, places }: Site): Promise<Confined> {
  const machine = machineFor(plan.limits);
  const words = [plan.cwd, ...plan.argv, ...Object.entries(plan.env).flat(), ...plan.mounts.map(({ path }) => path)];
  if (words.some((word) => word.includes("\0")))
    throw new GateError("config_invalid", "A path, argument or variable holds a NUL character.", "Remove it.");
  return start(strongest(env), { plan, machine, broker, stateRoot: places.stateRoot });
}

async function start(backend: Backend, request: SandboxRequest): Promise<Confined> {
  let server: number | undefined;
  let group: number | undefined;
  let setup: Setup | undefined;
  let channel: HelperSocket | undefined;
  let child: Child | undefined;
  const watchdog = setTimeout(() => {
    channel?.close();
    setup?.close();
  }, SET_UP_TIMEOUT_MS);
  // Node discards unread output at exit, and this output is the only account of a failed set-up.
  let output = "";
  const collect = (chunk: Buffer): string => (output += chunk);
  try {
    setup = backend.prepare(request);
    const { takeOver, kill, close } = setup;
    channel = new HelperSocket();
    const outermost = launch(setup, channel.theirs);
    child = manage(outermost, {
      signal: (name) => (name === "SIGKILL" ? kill(outermost) : signalGroup(group, name)),
      isBusy: () => isBusy(server),
    });
    child.stderr.on("data", collect);
    const handed = await channel.receive();
    if (!handed) throw new Error("It ended without a reason.");
    const taken = await takeOver(handed.lines, handed.pid, outermost.pid as number);
    void child.exited.then((exit) => {
      close(exit);
      request.broker.close();
    });
    server = handed.pid;
    group = call("getpgid", server);
    child.stderr.off("data", collect);
    channel.letStart();
    return { ...child, ...taken, backend: backend.name };
  } catch (error) {
    channel?.close();
    setup?.close();
    await child?.stop();
    if (error instanceof GateError) throw error;
    const cause = `The sandbox could not be set up: ${output.trim() || messageOf(error)}`;
    throw new GateError("sandbox_unavailable", cause, "Run soba-gate doctor");
  } finally {
    clearTimeout(watchdog);
    channel?.close();
  }
}

function launch({ argv: [program = "", ...args], env, files }: Setup, channel: number): ChildProcess {
  const opened = [channel, ...files.flatMap((file) => ("fd" in file ? file.fd : []))];
  try {
    const nothing = openSync("/dev/null", "r");
    opened.push(nothing);
    const stdio: ("pipe" | number)[] = ["pipe", "pipe", "pipe", channel, ...files.map((file) => open(file, opened))];
    for (const inherited of inheritedDescriptors()) stdio[inherited] ??= nothing;
    return spawn(program, args, {
      cwd: "/",
      env,
      stdio: Array.from(stdio, (slot) => slot ?? "ignore"),
      detached: true,
    });
  } finally {
    for (const fd of opened) closeSync(fd);
  }
}

/** A server is busy unless all of its threads sleep. */
function isBusy(server: number | undefined): boolean {
  try {
    const threads = `/proc/${server}/task`;
    return readdirSync(threads).some(
      (thread) => !/\) S [^)]*$/.test(readFileSync(`${threads}/${thread}/stat`, "utf8")),
    );
  } catch {
    return true;
  }
}

function open(file: Passed, opened: number[]): number {
  if ("fd" in file) return file.fd;
  const fd =
    "path" in file ? openSync(file.path, O_PATH) : call("memfd_create", Buffer.from("soba-gate\0"), MFD_CLOEXEC);
  opened.push(fd);
  if ("data" in file) {
    // Not a pipe, so that a gateway which dies cannot leave half of the options.
    writeFileSync(fd, file.data);
    call("lseek", fd, 0, 0);
  } else if (readlinkSync(`/proc/self/fd/${fd}`) !== file.path)
    throw new Error(`${file.path} was replaced by a symlink.`);
  return fd;
}

/** Descriptors that the gateway's own parent left open would pass through Node and bubblewrap to the server. */
function inheritedDescriptors(): number[] {
  return readdirSync("/proc/self/fdinfo")
    .map(Number)
    .filter((descriptor) => {
      try {
        const flags = /^flags:\s*(\d+)/m.exec(readFileSync(`/proc/self/fdinfo/${descriptor}`, "utf8"))?.[1] ?? "0";
        return (Number.parseInt(flags, 8) & O_CLOEXEC) === 0;
      } catch {
        return false;
      }
    });
}
