/** Opening a FIFO waits for its other end, and the supervisor may not wait. So such a call is tried again and again. */
import { closeSync } from "node:fs";
import { errnoOf } from "../../base/errors.js";
import type { Caller } from "../linux/caller.js";
import { READABLE } from "../linux/descriptor.js";
import { call, F_DUPFD_CLOEXEC, F_SETFL, ints, O_ACCMODE, O_CLOEXEC, O_NONBLOCK, refusal } from "../linux/libc.js";
import { handleOf } from "./lookup.js";

interface Waiting {
  readonly caller: Caller;
  readonly flags: number;
  /** The FIFO by its path alone, until it has been opened. */
  fd: number;
  isOpen: boolean;
}

const MOST_WAITING = 64;

export class Fifos {
  #waiting: Waiting[] = [];

  get areWaiting(): boolean {
    return this.#waiting.length > 0;
  }

  open(caller: Caller, fifo: number, flags: number): void {
    if (this.#waiting.length >= MOST_WAITING) throw refusal("ENFILE");
    this.#waiting.push({ caller: caller.kept(), flags, fd: call("fcntl", fifo, F_DUPFD_CLOEXEC, 0), isOpen: false });
    this.tryAgain();
  }

  tryAgain(): void {
    this.#waiting = this.#waiting.filter((each) => {
      try {
        if (!answer(each)) return true;
      } catch (error) {
        each.caller.fail(error);
      }
      closeSync(each.fd);
      return false;
    });
  }
}

/** False if it has to wait longer. A reader waits until a writer has written or left. */
function answer(waiting: Waiting): boolean {
  const { caller, flags } = waiting;
  const waits = (flags & O_NONBLOCK) === 0;
  caller.confirm();
  if (!waiting.isOpen) {
    try {
      const fd = call("open", handleOf(waiting.fd), flags | O_NONBLOCK | O_CLOEXEC);
      closeSync(waiting.fd);
      Object.assign(waiting, { fd, isOpen: true });
    } catch (error) {
      if (waits && errnoOf(error) === "ENXIO") return false;
      throw error;
    }
  }
  if (waits && (flags & O_ACCMODE) === 0 && call("poll", ints(waiting.fd, READABLE), 1, 0) === 0) return false;
  call("fcntl", waiting.fd, F_SETFL, flags);
  caller.answerWith(waiting.fd, flags);
  return true;
}
