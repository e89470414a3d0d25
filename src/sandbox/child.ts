/** A server's process, confined or not, and the way to end it. */
import type { ChildProcess } from "node:child_process";
import type { Readable, Writable } from "node:stream";

export interface Exit {
  readonly code: number | null;
  readonly signal: string | null;
}

export interface Child {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  readonly exited: Promise<Exit>;
  stop(): Promise<void>;
}

/** How long a server gets after its input ends, and then after SIGTERM. */
const GRACE_MS = [250, 1_000] as const;

export function manage(child: ChildProcess, signalTree: (signal: "SIGTERM" | "SIGKILL") => void): Child {
  const { stdin, stdout, stderr } = child as ChildProcess & Pick<Child, "stdin" | "stdout" | "stderr">;
  let running = true;
  const exited = new Promise<Exit>((resolve) => {
    child.once("exit", (code, signal) => resolve({ code, signal }));
    child.on("error", () => child.pid === undefined && resolve({ code: 127, signal: null }));
  }).finally(() => {
    running = false;
  });
  stdin.on("error", () => {});
  const stop = async (): Promise<void> => {
    stdin.end();
    const timers = [
      setTimeout(() => running && signalTree("SIGTERM"), GRACE_MS[0]),
      setTimeout(() => running && signalTree("SIGKILL"), GRACE_MS[0] + GRACE_MS[1]),
    ];
    await exited;
    timers.forEach(clearTimeout);
    for (const stream of [stdin, stdout, stderr]) stream.destroy();
  };
  return { stdin, stdout, stderr, exited, stop };
}

export function signalGroup(leader: number | undefined, signal: NodeJS.Signals): void {
  try {
    if (leader !== undefined && leader > 1) process.kill(-leader, signal);
  } catch {
    // They have all gone already.
  }
}
