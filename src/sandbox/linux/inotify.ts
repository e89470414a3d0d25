/** Tells of new names in folders. `fs.watch` will not do: it cannot be asked for what is waiting, and hides an overflow. */
import { close, readFileSync, readSync } from "node:fs";
import { attempt, errnoOf } from "../../base/errors.js";
import { Descriptor, READABLE } from "./descriptor.js";
import { call, F_DUPFD_CLOEXEC, O_CLOEXEC, O_NONBLOCK, waitingOn } from "./libc.js";

export interface Arrival {
  readonly folder: string;
  readonly name: string;
  /** False if a file that was there has been written. */
  readonly isNew: boolean;
}

const IN_CLOSE_WRITE = 0x8;
const IN_MOVED_TO = 0x80;
const IN_CREATE = 0x100;
const IN_Q_OVERFLOW = 0x4000;
const IN_IGNORED = 0x8000;
const IN_ONLYDIR = 0x1000000;
const IN_DONT_FOLLOW = 0x2000000;
const WANTED = IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE | IN_ONLYDIR | IN_DONT_FOLLOW;
/** Offsets in `struct inotify_event`. */
const EVENT_AT = { watch: 0, mask: 4, nameLength: 12, name: 16 };
const FEWEST_WATCHES = 4_096;
const OUT_OF_WATCHES = ["ENOSPC", "ENOMEM"];

export class Inotify {
  /** Absent if the user has no instance left. */
  readonly #descriptor = attempt(() => new Descriptor(call("inotify_init1", O_NONBLOCK | O_CLOEXEC)));
  readonly #folders = new Map<number, string>();
  /** The user's editor draws on the same allowance. */
  readonly #allowance = Number(attempt(() => readFileSync("/proc/sys/fs/inotify/max_user_watches", "utf8")) ?? 0);
  #most = Math.min(this.#allowance / 2, Math.max(FEWEST_WATCHES, this.#allowance / 10));

  /** False if there is no watch to spare. A folder that cannot be listed gets none, and its search finds that out. */
  watch(folder: string): boolean {
    if (!this.#descriptor || this.#folders.size >= this.#most) return false;
    try {
      this.#folders.set(call("inotify_add_watch", this.#descriptor.fd, Buffer.from(`${folder}\0`), WANTED), folder);
      return true;
    } catch (error) {
      return !OUT_OF_WATCHES.includes(errnoOf(error) ?? "");
    }
  }

  /** For a tree that fitted at first, and may now grow. */
  widen(): void {
    this.#most = this.#allowance / 2;
  }

  get hasNews(): boolean {
    return this.#descriptor?.closed === false && waitingOn(this.#descriptor.fd) > 0;
  }

  /** Resolves with false once it is closed. */
  async ready(): Promise<boolean> {
    return (await this.#descriptor?.ready(READABLE)) ?? false;
  }

  /** What has happened since the last time. Undefined if the kernel has dropped some of it. */
  take(): Arrival[] | undefined {
    if (!this.#descriptor || !this.hasNews) return [];
    const bytes = Buffer.alloc(waitingOn(this.#descriptor.fd));
    const length = readSync(this.#descriptor.fd, bytes);
    const arrivals: Arrival[] = [];
    let isWhole = true;
    for (let at = 0; at < length; at += EVENT_AT.name + bytes.readUInt32LE(at + EVENT_AT.nameLength)) {
      const watch = bytes.readInt32LE(at + EVENT_AT.watch);
      const mask = bytes.readUInt32LE(at + EVENT_AT.mask);
      const folder = this.#folders.get(watch);
      if (mask & IN_Q_OVERFLOW) isWhole = false;
      else if (mask & IN_IGNORED) this.#folders.delete(watch);
      else if (folder && bytes.readUInt32LE(at + EVENT_AT.nameLength) > 0) {
        const name = bytes.toString("utf8", at + EVENT_AT.name, bytes.indexOf(0, at + EVENT_AT.name));
        arrivals.push({ folder, name, isNew: (mask & IN_CLOSE_WRITE) === 0 });
      }
    }
    return isWhole ? arrivals : undefined;
  }

  close(): void {
    if (!this.#descriptor || this.#descriptor.closed) return;
    // The last close takes the kernel some milliseconds, so it is left to another thread.
    const last = call("fcntl", this.#descriptor.fd, F_DUPFD_CLOEXEC, 0);
    this.#descriptor.close();
    close(last, () => {});
  }
}
