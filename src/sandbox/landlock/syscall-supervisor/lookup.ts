/**
 * Finds what a caller's path leads to. The result is a descriptor, with the real path that the kernel gives for it. The
 * supervisor judges that path and acts on that descriptor, so nothing that a server changes in between has any effect.
 */
import { closeSync, readFileSync } from "node:fs";
import type { Caller } from "../../linux/caller.js";
import { call, O_CLOEXEC, O_DIRECTORY, O_NOFOLLOW, O_PATH, pathOf, refusal, words } from "../../linux/libc.js";
import { cString } from "../view.js";

export const AT_FDCWD = -100;

/** A path, and the caller's descriptor that it starts from. An empty path is that descriptor's own file. */
export type Named = readonly [from: number, path: string];

export interface Found {
  readonly fd: number;
  readonly path: string;
  /** For calls that take no descriptor. It leads to this very file. */
  readonly handle: Buffer;
}

/** A name in a directory, which need not exist. */
export interface Entry {
  readonly directory: number;
  readonly name: Buffer;
  readonly path: string;
}

const OPENAT2 = 437;
const RESOLVE_NO_MAGICLINKS = 2;
const OWN_DESCRIPTOR = /^\/(?:proc\/(?:self|thread-self)|dev)\/fd\/(\d{1,9})(?:\/+|$)/;
const STREAMS = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];
const OWN_PROCESS = /^\/proc\/(self|thread-self)(?=\/|$)/;

/** The lookups of one call. */
export class Lookup {
  readonly caller: Caller;
  readonly #opened: number[] = [];

  private constructor(caller: Caller) {
    this.caller = caller;
  }

  static during(caller: Caller, use: (lookup: Lookup) => void): void {
    const lookup = new Lookup(caller);
    try {
      use(lookup);
    } finally {
      for (const fd of lookup.#opened) closeSync(fd);
    }
  }

  file([from, path]: Named, flags = 0): Found {
    if (STREAMS.includes(path)) return this.file([STREAMS.indexOf(path), ""]);
    const [prefix, descriptor] = OWN_DESCRIPTOR.exec(path) ?? [];
    if (prefix) return this.file([Number(descriptor), path.slice(prefix.length)], flags);
    const { thread } = this.caller;
    let fd = 0;
    if (!path.startsWith("/")) {
      const start = from === AT_FDCWD ? `/proc/${thread}/cwd` : `/proc/${thread}/fd/${from}`;
      fd = this.keep(call("open", cString(start), O_PATH | O_CLOEXEC));
      this.caller.confirm();
    }
    if (path) {
      const own = path.replace(
        OWN_PROCESS,
        (_, which) => `/proc/${this.caller.process}${which === "self" ? "" : `/task/${thread}`}`,
      );
      // Such a link could lead to what the supervisor has open, or into another mount namespace.
      const how = words(O_PATH | O_CLOEXEC | (flags & (O_NOFOLLOW | O_DIRECTORY)), 0, RESOLVE_NO_MAGICLINKS);
      fd = this.keep(call("syscall", OPENAT2, fd, cString(own), how, how.length));
    }
    return { fd, path: pathOf(fd), handle: cString(`/proc/self/fd/${fd}`) };
  }

  entry([from, path]: Named): Entry {
    const end = path.replace(/(?<!\/)\/+$/, "").length;
    const start = path.lastIndexOf("/", end - 1) + 1;
    const name = path.slice(start, end);
    if (path === "") throw refusal("ENOENT");
    if (["", ".", ".."].includes(name)) throw refusal("EEXIST");
    const parent = this.file([from, path.slice(0, start) || "."], O_DIRECTORY);
    // With its final slashes, which say that it must be a directory.
    return {
      directory: parent.fd,
      name: cString(path.slice(start)),
      path: `${parent.path.replace(/\/$/, "")}/${name}`,
    };
  }

  /** What the supervisor makes next gets the mode that the caller's own would. */
  takeUmask(): void {
    const status = readFileSync(`/proc/${this.caller.thread}/status`, "latin1");
    call("umask", Number.parseInt(/^Umask:\s*(\d+)/m.exec(status)?.[1] ?? "77", 8));
  }

  /** Closes it when the call is over. */
  keep(fd: number): number {
    this.#opened.push(fd);
    return fd;
  }
}
