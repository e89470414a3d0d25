/**
 * Finds what a caller's path leads to. The result is a descriptor, with the real path of its file. The supervisor judges
 * that path and acts on that descriptor, so nothing that a server changes in between has any effect.
 */

import { closeSync, lstatSync, type Stats } from "node:fs";
import { errnoOf } from "../../base/errors.js";
import { isWithin } from "../../policy/paths.js";
import type { Caller } from "../linux/caller.js";
import { call, O_CLOEXEC, O_DIRECTORY, O_NOFOLLOW, O_PATH, pathOf, refusal, targetOf } from "../linux/libc.js";
import type { Layout } from "./layout.js";
import { asBuffer, cString } from "./view.js";

export const AT_FDCWD = -100;
export const AT_SYMLINK_NOFOLLOW = 0x100;

/** A path, and the caller's descriptor that it starts from. An empty path is that descriptor's own file. */
export type Named = readonly [from: number, path: string];

export interface Found {
  readonly fd: number;
  readonly path: string;
}

/** A name in a directory, which need not exist. */
export interface Entry {
  readonly directory: number;
  readonly name: Buffer;
  readonly path: string;
  readonly stats: Stats | undefined;
}

const OPENAT2 = 437;
const RESOLVE_NO_MAGICLINKS = 2;
const RESOLVE_NO_SYMLINKS = 4;
const RESOLVE_IN_ROOT = 16;
const MOST_TRIES = 16;
const OWN_UMASK = 0o077;
const OWN_DESCRIPTOR = /^\/(?:proc\/(?:self|thread-self)|dev)\/fd\/(\d{1,9})(?:\/+|$)/;
const STREAMS = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];
const OWN_PROCESS = /^\/proc\/(self|thread-self)(?=\/|$)/;
const NOT_NORMAL = /\/\.{0,2}(\/|$)/;
/** A `struct open_how`. */
const how = Buffer.alloc(24);

/** For calls that take no descriptor. It leads to this very file. */
export function handleOf(fd: number): Buffer {
  return cString(`/proc/self/fd/${fd}`);
}

/** A pipe, a socket or a file in memory, which only its holder can name. */
export function isNameless(path: string): boolean {
  return /^(\w+:|\/memfd:)/.test(path);
}

/** A sandbox's `/`, and how its paths relate to the user's. */
export class Root {
  readonly fd: number;
  readonly resolving: number;
  /** Where an image lies in its mount namespace. The kernel spells paths from there. */
  readonly #prefix: string;
  readonly #moved: Layout["moved"];

  constructor(server: number, { hasMounts, moved }: Layout) {
    this.fd = call("open", cString(`/proc/${server}/root`), O_PATH | O_CLOEXEC);
    this.resolving = hasMounts ? RESOLVE_IN_ROOT : 0;
    this.#prefix = pathOf(this.fd);
    this.#moved = moved?.toSorted(([a], [b]) => b.length - a.length);
  }

  /** What the server calls a file that the kernel names so. Empty if it has no name for it. */
  inside(kernels: string): string {
    if (!this.#moved || isNameless(kernels)) return kernels;
    if (isWithin(this.#prefix, kernels)) return kernels.slice(this.#prefix.length) || "/";
    // The supervisor has opened it outside, and handed it in.
    const [inside, real] = this.#moved.find(([, each]) => isWithin(each, kernels)) ?? [];
    return real ? inside + kernels.slice(real.length) : "";
  }

  /** The user's path for one of the server's. Undefined for a file of an image's own. */
  real(path: string): string | undefined {
    if (!this.#moved) return path;
    const [inside, real] = this.#moved.find(([each]) => isWithin(each, path)) ?? [];
    return inside && real + path.slice(inside.length);
  }
}

/** The lookups of one call. */
export class Lookup {
  readonly caller: Caller;
  readonly #root: Root;
  readonly #opened: number[] = [];
  #hasUmask = false;

  constructor(caller: Caller, root: Root) {
    this.caller = caller;
    this.#root = root;
  }

  /** As the server would spell it from its root. It may still hold symlinks and `..`. */
  absolute([from, path]: Named): string {
    if (path.startsWith("/")) return path;
    const start = this.#root.inside(targetOf(this.#linkTo(from)));
    if (!start.startsWith("/")) throw refusal("ENOTDIR");
    return `${start === "/" ? "" : start}/${path}`;
  }

  file(named: Named, flags = 0): Found {
    if (named[1] === "") return this.#behind(this.#linkTo(named[0]));
    let path = this.absolute(named);
    if (path.startsWith("/dev/") || path.startsWith("/proc/")) {
      if (STREAMS.includes(path)) return this.file([STREAMS.indexOf(path), ""]);
      const [prefix, descriptor] = OWN_DESCRIPTOR.exec(path) ?? [];
      if (prefix) return this.file([Number(descriptor), path.slice(prefix.length)], flags);
      if (path === "/proc/self/exe") return this.#behind(`/proc/${this.caller.thread}/exe`);
      path = path.replace(OWN_PROCESS, (_, which) => this.#ownDirectory(which));
    }
    const kept = flags & (O_NOFOLLOW | O_DIRECTORY);
    try {
      // Such a path is the real one, and asking the kernel for that costs as much as the lookup.
      if (!NOT_NORMAL.test(path)) return { fd: this.#open(path, kept, RESOLVE_NO_SYMLINKS), path };
    } catch (error) {
      if (errnoOf(error) !== "ELOOP") throw error;
    }
    // A magic link could lead to what the supervisor has open, or into another mount namespace.
    return this.#foundAt(this.#open(path, kept, RESOLVE_NO_MAGICLINKS));
  }

  entry([from, path]: Named): Entry {
    const end = path.replace(/(?<!\/)\/+$/, "").length;
    const start = path.lastIndexOf("/", end - 1) + 1;
    const name = path.slice(start, end);
    if (path === "") throw refusal("ENOENT");
    if (["", ".", ".."].includes(name)) throw refusal("EEXIST");
    const above = start > 1 ? path.slice(0, start - 1) : path.slice(0, start);
    const parent = this.file([from, above], O_DIRECTORY);
    return {
      directory: parent.fd,
      // With its final slashes, which say that it must be a directory.
      name: cString(path.slice(start)),
      path: `${parent.path.replace(/\/$/, "")}/${name}`,
      stats: lstatSync(asBuffer(`/proc/self/fd/${parent.fd}/${name}`), { throwIfNoEntry: false }),
    };
  }

  /** The user's file itself, outside the sandbox's mounts. A symlink on the way is an error, so this is the path judged. */
  outside(real: string): number {
    return this.keep(openat2(0, real, O_NOFOLLOW, RESOLVE_NO_SYMLINKS));
  }

  /** What the supervisor makes next gets the mode that the caller's own would. */
  takeUmask(): void {
    this.#hasUmask = true;
    call("umask", Number.parseInt(this.caller.status("Umask"), 8));
  }

  /** Closes it when the call is over. */
  keep(fd: number): number {
    this.#opened.push(fd);
    return fd;
  }

  close(): void {
    if (this.#hasUmask) call("umask", OWN_UMASK);
    for (const fd of this.#opened) closeSync(fd);
  }

  #linkTo(descriptor: number): string {
    return `/proc/${this.caller.thread}/${descriptor === AT_FDCWD ? "cwd" : `fd/${descriptor}`}`;
  }

  #ownDirectory(which: string): string {
    const process = `/proc/${this.caller.status("NStgid")}`;
    return which === "self" ? process : `${process}/task/${this.caller.status("NSpid")}`;
  }

  #behind(link: string): Found {
    const fd = this.keep(call("open", cString(link), O_PATH | O_CLOEXEC));
    this.caller.confirm();
    return this.#foundAt(fd);
  }

  #foundAt(fd: number): Found {
    return { fd, path: this.#root.inside(pathOf(fd)) };
  }

  #open(path: string, flags: number, resolving: number): number {
    return this.keep(openat2(this.#root.fd, path, flags, resolving | this.#root.resolving));
  }
}

function openat2(from: number, path: string, flags: number, resolving: number): number {
  how.writeUInt32LE(O_PATH | O_CLOEXEC | flags, 0);
  how.writeUInt32LE(resolving, 16);
  for (let tries = 1; ; tries++) {
    try {
      return call("syscall", OPENAT2, from, cString(path), how, how.length);
    } catch (error) {
      // A rename anywhere on the machine makes the kernel doubt a `..`.
      if (errnoOf(error) !== "EAGAIN" || tries === MOST_TRIES) throw error;
    }
  }
}
