/** Starts a plan under bubblewrap. It returns only once the sandbox is known to stand. */
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket as UdpSocket } from "node:dgram";
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import type { Server } from "node:net";
import type { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { GateError, messageOf } from "../errors.js";
import type { Entrances } from "../net/broker.js";
import { compile, INFO_FD, type Invocation, LOW_PORT_SETTING } from "./bwrap.js";
import { type Child, manage, signalGroup } from "./child.js";
import { hostFor, setUpFailed, systemProgram } from "./machine.js";
import type { Plan } from "./plan.js";
import { PROXY_PORT, proxyVariables, receiveListeners, type Wiring } from "./wiring.js";

export interface Confined extends Child {
  readonly listeners: Entrances;
}

const O_PATH = 0o10000000;
const O_CLOEXEC = 0o2000000;
const SET_UP_TIMEOUT_MS = 30_000;

export async function spawnConfined(plan: Plan, wiring: Wiring): Promise<Confined> {
  try {
    return await attempt(plan, wiring);
  } catch (error) {
    if (wiring.proxyPort || !messageOf(error).includes(LOW_PORT_SETTING)) throw error;
    return spawnBehindProxy(plan, wiring);
  }
}

/** As confined as ever, but only clients that honour proxy variables reach ports 80 and 443. */
export function spawnBehindProxy(plan: Plan, wiring: Wiring): Promise<Confined> {
  const env = { ...plan.env, ...proxyVariables(PROXY_PORT) };
  return attempt({ ...plan, env }, { ...wiring, anyAddress: false, proxyPort: PROXY_PORT });
}

async function attempt(plan: Plan, wiring: Wiring): Promise<Confined> {
  const bwrap = launch(compile(plan, wiring, hostFor(plan.limits)), wiring);
  let init: number | undefined;
  void text(bwrap.stdio[INFO_FD] as Readable).then(
    (info) => (init = Number(/"child-pid": *(\d+)/.exec(info)?.[1])),
    () => {},
  );
  const child = manage(bwrap, {
    // Killing bubblewrap kills the namespace's first process, and with it every other.
    signal: (name) => (name === "SIGKILL" ? bwrap.kill(name) : signalGroup(init, name)),
    isBusy: () => isServerBusy(init),
  });
  const received: (Server | UdpSocket)[] = [];
  void child.exited.then(() => {
    for (const listener of received) listener.close();
  });

  // Node discards unread output at exit, and this output is the only account of a failed set-up.
  let output = "";
  const collect = (chunk: Buffer): string => (output += chunk);
  child.stderr.on("data", collect);
  const watchdog = setTimeout(() => bwrap.kill("SIGKILL"), SET_UP_TIMEOUT_MS);
  const closed = new Promise<undefined>((resolve) => child.stderr.once("close", () => resolve(undefined)));
  const listeners = await Promise.race([receiveListeners(bwrap, wiring, received), closed]);
  clearTimeout(watchdog);
  child.stderr.off("data", collect);
  if (listeners) return { ...child, listeners };
  await child.stop();
  throw setUpFailed(output);
}

function launch({ argv, descriptors }: Invocation, wiring: Wiring): ChildProcess {
  const [program = "", ...args] = [
    ...(wiring.anyAddress ? routedNamespace() : []),
    systemProgram("bwrap", "bubblewrap"),
    ...argv,
  ];
  const nothing = openSync("/dev/null", "r");
  const opened = [nothing];
  try {
    const stdio: ("pipe" | "ipc" | "ignore" | number)[] = ["pipe", "pipe", "pipe", "ipc", "pipe"];
    for (const descriptor of descriptors)
      stdio.push("path" in descriptor ? openExactly(descriptor.path, opened) : "pipe");
    for (const inherited of inheritedDescriptors()) stdio[inherited] ??= nothing;
    // Whatever environment bubblewrap has can be read inside, in /proc/1/environ.
    const child = spawn(program, args, {
      cwd: "/",
      env: {},
      stdio: Array.from(stdio, (slot) => slot ?? "ignore"),
      detached: true,
    });
    for (const [index, descriptor] of descriptors.entries()) {
      const pipe = child.stdio[INFO_FD + 1 + index] as Writable;
      if ("data" in descriptor) pipe.on("error", () => {}).end(descriptor.data);
    }
    return child;
  } catch (error) {
    throw error instanceof GateError ? error : setUpFailed(messageOf(error));
  } finally {
    opened.forEach((descriptor) => void closeSync(descriptor));
  }
}

/** The server is the first child of the namespace's first process. It is busy unless all of its threads sleep. */
function isServerBusy(init: number | undefined): boolean {
  try {
    const threads = `/proc/${Number.parseInt(readFileSync(`/proc/${init}/task/${init}/children`, "utf8"), 10)}/task`;
    return readdirSync(threads).some(
      (thread) => !/\) S [^)]*$/.test(readFileSync(`${threads}/${thread}/stat`, "utf8")),
    );
  } catch {
    return true;
  }
}

function openExactly(path: string, opened: number[]): number {
  const descriptor = openSync(path, O_PATH);
  opened.push(descriptor);
  if (readlinkSync(`/proc/self/fd/${descriptor}`) !== path) throw new Error(`${path} was replaced by a symlink.`);
  return descriptor;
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

/** A network namespace in which every address is local, so that our listeners get the connection. */
function routedNamespace(): string[] {
  const ip = systemProgram("ip", "iproute2");
  const script = [
    `${ip} link set lo up`,
    `${ip} route add local default dev lo`,
    `{ ${ip} -6 route add local default dev lo 2>/dev/null || true; }`,
    `echo 0 >${LOW_PORT_SETTING}`,
    'exec "$@"',
  ].join(" && ");
  return [systemProgram("unshare", "util-linux"), "--map-root-user", "--net", "/bin/sh", "-c", script, "sandbox"];
}
