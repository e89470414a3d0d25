/** A server's process, confined or not, and the way to end it. */
import type { ChildProcess } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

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

export interface ProcessGroup {
  signal(name: "SIGTERM" | "SIGKILL"): void;
  /** Whether the server is at work, as far as can be told. */
  isBusy(): boolean;
}

/** How long a server gets after its input ends, and then after SIGTERM. */
const AFTER_EOF_MS = 500;
const AFTER_SIGTERM_MS = 1_000;
/** Many servers just sit there once their input has ended. One that is idle this many looks running is not waited for. */
const IDLE_LOOKS = 3;
const LOOK_EVERY_MS = 5;

export function manage(child: ChildProcess, tree: ProcessGroup): Child {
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
    const due = performance.now() + AFTER_EOF_MS;
    for (let idle = 0; running && idle < IDLE_LOOKS && performance.now() < due; ) {
      await sleep(LOOK_EVERY_MS);
      idle = tree.isBusy() ? 0 : idle + 1;
    }
    if (running) tree.signal("SIGTERM");
    const timer = setTimeout(() => tree.signal("SIGKILL"), AFTER_SIGTERM_MS);
    await exited;
    clearTimeout(timer);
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
