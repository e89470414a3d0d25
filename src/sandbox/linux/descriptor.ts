/** Waits on raw descriptors from the event loop. All of them, in all sandboxes, share one epoll instance. */

import { setTimeout as sleep } from "node:timers/promises";
import { IS_BUN } from "../../base/bun.js";
import { call, cFunction, ints, koffi, O_CLOEXEC } from "./libc.js";

export const READABLE = 1;
export const WRITABLE = 4;

const ADD = 1;
const REMOVE = 2;
const CHANGE = 3;
const ONE_SHOT = 1 << 30;
/** The size of `struct epoll_event`, whose last eight bytes are ours. */
const EVENT_BYTES = process.arch === "x64" ? 12 : 16;
const EVENTS_AT_ONCE = 64;
const YIELD_THREAD_MS = 1_000;
/** After this much work for one descriptor comes as much rest, so that a flood slows only its sender. */
const SHIFT_MS = 10;

const open = new Map<number, Descriptor>();
let epoll: number | undefined;
let stopWatching: (() => void) | undefined;

export class Descriptor {
  readonly #number: number;
  readonly #waiting = new Map<number, (open: boolean) => void>();

  constructor(number: number) {
    this.#number = number;
    epoll ??= call("epoll_create1", O_CLOEXEC);
    this.#control(ADD);
    open.set(number, this);
    stopWatching ??= watch(epoll);
  }

  get closed(): boolean {
    return open.get(this.#number) !== this;
  }

  /** Throws once closed, since by then the number may be another file's. */
  get fd(): number {
    if (this.closed) throw new Error("The descriptor is closed.");
    return this.#number;
  }

  /** Resolves when it is worth trying again, or with false once closed. One caller waits for each direction. */
  async ready(direction: number): Promise<boolean> {
    if (this.closed) return false;
    return new Promise((resolve) => {
      this.#waiting.set(direction, resolve);
      this.#control(CHANGE);
    });
  }

  close(): void {
    if (this.closed) return;
    this.#control(REMOVE);
    open.delete(this.#number);
    call("close", this.#number);
    this.wake();
    if (open.size > 0) return;
    stopWatching?.();
    stopWatching = undefined;
  }

  wake(): void {
    for (const resolve of this.#waiting.values()) resolve(!this.closed);
    this.#waiting.clear();
  }

  #control(operation: number): void {
    const events = [...this.#waiting.keys()].reduce((all, direction) => all | direction, ONE_SHOT);
    call("epoll_ctl", epoll as number, operation, this.#number, ints(events, this.#number, this.#number, 0));
  }
}

/** Calls `handle` whenever there is something to read, until the descriptor is closed. */
export async function serve(descriptor: Descriptor, handle: () => unknown): Promise<void> {
  for (let worked = 0; await descriptor.ready(READABLE); ) {
    const began = performance.now();
    try {
      handle();
    } catch {
      // Whoever was there has left.
    }
    worked += performance.now() - began;
    if (worked < SHIFT_MS) continue;
    await sleep(SHIFT_MS);
    worked = 0;
  }
}

function dispatch(): void {
  const events = Buffer.alloc(EVENT_BYTES * EVENTS_AT_ONCE);
  const count = call("epoll_wait", epoll as number, events, EVENTS_AT_ONCE, 0);
  for (let index = 1; index <= count; index++) open.get(events.readInt32LE(index * EVENT_BYTES - 8))?.wake();
}

/** Dispatches whenever `fd` is readable, until the function that it returns is called. */
function watch(fd: number): () => void {
  if (!IS_BUN) {
    // koffi's callback does not run the promises that it settles.
    const handle = koffi().node.poll(fd, { readable: true }, () => setImmediate(dispatch));
    return () => handle.close();
  }
  // Bun's loop takes no foreign descriptor, so one thread of its pool waits, and gives way now and then.
  const bell = call("eventfd", 0, O_CLOEXEC);
  const watched = ints(fd, READABLE, bell, READABLE);
  let stopped = false;
  const turn = (): void => {
    if (stopped) return void call("close", bell);
    dispatch();
    cFunction("poll").async(koffi().address(watched), 2, YIELD_THREAD_MS, 0, 0, 0, turn);
  };
  turn();
  return () => {
    stopped = true;
    call("eventfd_write", bell, 1);
  };
}
