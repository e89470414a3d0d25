/**
 * Lays masks in a bubblewrap sandbox that is running. A secret may be new, and the kernel drops a mask when its file is
 * replaced from outside. Only a process with one thread can enter a namespace, so `nsenter` does that.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, lstatSync, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../base/errors.js";
import { isWithin } from "../policy/paths.js";
import { call } from "./linux/libc.js";
import { findSystemProgram, systemProgram } from "./machine.js";
import { type Mask, MOST_MASKS, type Mount, type Plan } from "./plan.js";
import { SANDBOX_DIRECTORY, SANDBOX_IMAGE } from "./system.js";

const INSIDE = `${SANDBOX_DIRECTORY}/masks`;
const NS_GET_USERNS = 0xb701;
const MOST_TRIES = 3;

export class LateMasks {
  /** Where the sandbox finds what is laid over a secret. */
  readonly mount: Mount;
  readonly #plan: Plan;
  readonly #directory: string;
  #count = 0;

  constructor(plan: Plan, runDirectory: string) {
    this.#plan = plan;
    this.#directory = join(runDirectory, "masks");
    this.mount = { kind: "read", path: INSIDE, source: this.#directory };
    mkdirSync(this.#directory);
  }

  static areAvailable(): boolean {
    return ["nsenter", "mount"].every(findSystemProgram);
  }

  /** Throws if the server can still see one of these. */
  async lay(masks: readonly Mask[], server: number): Promise<void> {
    if (masks.length > MOST_MASKS) throw new Error(`there are more than ${MOST_MASKS} files to hide`);
    for (const mask of masks) {
      for (const inside of this.#placesOf(mask.path)) {
        // What counts is what the sandbox shows afterwards, whatever the server or an editor did meanwhile.
        for (let tries = 0; isSameFile(mask.path, `/proc/${server}/root${inside}`); tries++) {
          if (tries === MOST_TRIES) throw new Error(`${mask.path} could not be hidden`);
          await this.#mount(this.#coverFor(mask), this.#plan.moved ? SANDBOX_IMAGE + inside : inside, server);
        }
      }
    }
  }

  #placesOf(path: string): string[] {
    const { moved } = this.#plan;
    return moved?.flatMap(([inside, real]) => (isWithin(real, path) ? inside + path.slice(real.length) : [])) ?? [path];
  }

  #coverFor({ path, shown }: Mask): string {
    const name = String(this.#count++);
    const cover = join(this.#directory, name);
    if (attempt(() => lstatSync(path).isDirectory())) mkdirSync(cover);
    else writeFileSync(cover, shown ?? "", { mode: shown === undefined ? 0 : 0o400 });
    return join(INSIDE, name);
  }

  async #mount(cover: string, target: string, server: number): Promise<void> {
    const namespaces = [openSync(`/proc/${server}/ns/mnt`, "r")];
    try {
      // The server is in a user namespace below the one that owns its mounts.
      namespaces.push(call("ioctl", namespaces[0], NS_GET_USERNS));
      const entering = ["--mount=/proc/self/fd/3", "--user=/proc/self/fd/4", "--preserve-credentials"];
      const mounting = [systemProgram("mount", "mount"), "--no-mtab", "--no-canonicalize", "--bind", cover, target];
      const child = spawn(systemProgram("nsenter", "util-linux"), [...entering, ...mounting], {
        env: {},
        stdio: ["ignore", "ignore", "ignore", ...namespaces],
      });
      await once(child, "exit");
    } finally {
      for (const fd of namespaces) closeSync(fd);
    }
  }
}

function isSameFile(a: string, b: string): boolean {
  const [first, second] = [a, b].map((path) => attempt(() => lstatSync(path, { bigint: true })));
  return first !== undefined && first.ino === second?.ino && first.dev === second.dev;
}
