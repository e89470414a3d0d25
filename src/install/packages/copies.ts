/**
 * The installed packages that all projects share. A copy is named for all that went into it, is never changed, and
 * counts only once its record exists, so an interrupted install leaves nothing in use.
 */
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import * as z from "zod/mini";
import { discard } from "../../base/discard.js";
import { realDisk } from "../../base/disk.js";
import { StateDocument } from "../../base/document.js";
import { withLock } from "../../base/lock.js";
import { privateDirectory } from "../../base/state-directory.js";
import type { Tree } from "./tree.js";

export const triedSchema = z.array(z.object({ host: z.string(), port: z.number(), allowed: z.boolean() }));

const copySchema = z.object({
  name: z.string(),
  resolved: z.string(),
  bin: z.optional(z.string()),
  tree: z.array(z.unknown()) as z.ZodMiniType<Tree>,
  /** The hosts besides the registry's that its install tried. */
  tried: triedSchema,
  scriptsFailed: z.boolean(),
  /** The interpreter that its install scripts may have compiled for. */
  builtWith: z.optional(z.string()),
});

export type Copy = z.infer<typeof copySchema>;

const DIRECTORY = "packages";
const NAME = /^package-([0-9a-f]{32})_\w+$/;

export class Copies {
  readonly #root: string;

  constructor(stateRoot: string) {
    this.#root = stateRoot;
  }

  pathOf(name: string): string {
    return join(this.#root, DIRECTORY, name);
  }

  read(name: string): Copy | undefined {
    return realDisk.kind(this.pathOf(name)) && this.#record(name).read();
  }

  /** Whole or not. */
  names(identity = ""): string[] {
    const prefix = `package-${identity.slice(0, 32)}`;
    return realDisk.list(this.pathOf("")).filter((name) => NAME.test(name) && name.startsWith(prefix));
  }

  identityOf(name: string): string {
    return NAME.exec(name)?.[1] ?? "";
  }

  /** Copies of one identity are made, taken into use and removed only inside this. */
  locked<T>(identity: string, work: () => Promise<T>, waitMs: number, signal?: AbortSignal): Promise<T> {
    return withLock(join(privateDirectory(this.#root, DIRECTORY), identity.slice(0, 32)), work, waitMs, signal);
  }

  async create(identity: string, build: (directory: string) => Promise<Copy>): Promise<[name: string, copy: Copy]> {
    for (const unfinished of this.names(identity).filter((name) => !this.read(name))) await this.remove(unfinished);
    const name = `package-${identity.slice(0, 32)}_${randomBytes(4).toString("hex")}`;
    try {
      const copy = await build(privateDirectory(this.#root, DIRECTORY, name));
      await this.#record(name).replace(copy);
      return [name, copy];
    } catch (error) {
      await this.remove(name).catch(() => {});
      throw error;
    }
  }

  async remove(name: string): Promise<void> {
    this.#record(name).remove();
    await discard(this.pathOf(name));
  }

  isWhole(name: string): boolean {
    return [this.pathOf(name), this.#record(name).path].every((path) => realDisk.kind(path));
  }

  #record(name: string): StateDocument<Copy> {
    const format = { version: 1, schema: copySchema, recovery: "Deleting it installs the package again." };
    return new StateDocument(this.#root, join(DIRECTORY, `${name}.json`), format);
  }
}
