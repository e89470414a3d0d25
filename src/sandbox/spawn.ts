/** Starts a plan. It returns only once the sandbox is known to stand. */
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { GateError, messageOf } from "../errors.js";
import type { Broker } from "../net/broker.js";
import type { Invocation } from "./backend.js";
import { bubblewrap } from "./bwrap.js";
import { type Child, manage, signalGroup } from "./child.js";
import { borrow } from "./linux/caller.js";
import { Channel, helperFor, type Passed } from "./linux/helper.js";
import { call, O_CLOEXEC } from "./linux/libc.js";
import { type Lines, Switchboard } from "./linux/switchboard.js";
import { hostFor } from "./machine.js";
import type { Plan } from "./plan.js";

const [O_PATH, MFD_CLOEXEC] = [0o10000000, 1];
const SET_UP_TIMEOUT_MS = 30_000;

/** The broker gets all of the sandbox's connections and lookups, and is closed when the sandbox ends. */
export async function spawnConfined(plan: Plan, broker: Broker, backend = bubblewrap): Promise<Child> {
  const host = hostFor(plan.limits);
  if (
    [plan.cwd, ...plan.argv, ...Object.entries(plan.env).flat(), ...plan.mounts.map(({ path }) => path)].some((word) =>
      word.includes("\0"),
    )
  )
    throw new GateError("config_invalid", "A path, argument or variable holds a NUL character.", "Remove it.");
  const invocation = backend.compile(plan, helperFor(plan, host, broker.doors.visitorsAtOnce), host);
  const channel = new Channel();
  const watchdog = setTimeout(() => channel.close(), SET_UP_TIMEOUT_MS);
  let [server, group]: (number | undefined)[] = [];
  let child: Child | undefined;
  // Node discards unread output at exit, and this output is the only account of a failed set-up.
  let output = "";
  const collect = (chunk: Buffer): string => (output += chunk);
  try {
    const outermost = launch(invocation, channel.theirs);
    child = manage(outermost, {
      // Killing bubblewrap kills the namespace's first process, and with it every other.
      signal: (name) => (name === "SIGKILL" ? outermost.kill(name) : signalGroup(group, name)),
      isBusy: () => isBusy(server),
    });
    child.stderr.on("data", collect);
    const handed = await channel.receive();
    if (!handed) throw new Error("It ended without a reason.");
    const switchboard = takeOver(handed.lines as unknown as Lines, handed.pid, broker);
    void child.exited.then(() => {
      switchboard.close();
      broker.close();
    });
    server = handed.pid;
    group = call("getpgid", server);
    child.stderr.off("data", collect);
    channel.letStart();
    return { ...child, root: `/proc/${server}/root` };
  } catch (error) {
    channel.close();
    await child?.stop();
    if (error instanceof GateError) throw error;
    const cause = `The sandbox could not be set up: ${output.trim() || messageOf(error)}`;
    throw new GateError("sandbox_unavailable", cause, backend.cureFor(output) ?? "Run soba-gate doctor");
  } finally {
    clearTimeout(watchdog);
    channel.close();
  }
}

function takeOver(lines: Lines, helper: number, broker: Broker): Switchboard {
  try {
    closeSync(borrow(helper, 0));
    return new Switchboard(lines, helper, broker);
  } catch (error) {
    for (const fd of lines) closeSync(fd);
    throw new GateError(
      "sandbox_unavailable",
      `The gateway cannot take over the sandbox's connections: ${messageOf(error)}.`,
      "It needs Linux 5.9 or later, with kernel.yama.ptrace_scope below 3. With Docker, add --security-opt seccomp=unconfined.",
    );
  }
}

function launch({ argv: [program = "", ...args], files }: Invocation, channel: number): ChildProcess {
  const opened = [channel];
  try {
    const nothing = openSync("/dev/null", "r");
    opened.push(nothing);
    const stdio: ("pipe" | number)[] = ["pipe", "pipe", "pipe", channel, ...files.map((file) => open(file, opened))];
    for (const inherited of inheritedDescriptors()) stdio[inherited] ??= nothing;
    // Whatever environment bubblewrap has can be read inside, in /proc/1/environ.
    return spawn(program, args, {
      cwd: "/",
      env: {},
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
