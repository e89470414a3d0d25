/**
 * One server's installed package. Each install gets a new directory, and counts only once the record names it, so an
 * interrupted one leaves nothing in use. No two servers share a directory.
 */
import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { digestOf } from "../policy/digest.js";
import { realDisk, realPath } from "../sandbox/disk.js";
import type { PackageRequest } from "../sandbox/programs/launchers.js";
import { privateDirectory } from "../state/directory.js";
import { StateDocument } from "../state/document.js";
import { withLock } from "../state/lock.js";
import type { Installation } from "./install.js";

const recordSchema = z.object({
  request: z.string(),
  name: z.string(),
  resolved: z.string(),
  bin: z.optional(z.string()),
  directory: z.string().check(z.regex(/^package-\w+$/)),
  /** A virtual environment works only with the Python that made it. */
  python: z.optional(z.string()),
});

export type Installed = z.infer<typeof recordSchema>;

const LONGEST_WAIT_MS = 20 * 60_000;

export class PackageStore {
  readonly #root: string;
  readonly #directory: string;
  readonly #record: StateDocument<Installed>;

  constructor(stateRoot: string, directory: string) {
    this.#root = stateRoot;
    this.#directory = directory;
    const recovery = "Deleting it installs the package afresh, at its newest version.";
    this.#record = new StateDocument(stateRoot, join(directory, "package.json"), {
      version: 1,
      schema: recordSchema,
      recovery,
    });
  }

  recorded(request: PackageRequest): Installed | undefined {
    const record = this.#record.read();
    return record?.request === keyOf(request) ? record : undefined;
  }

  pathOf({ directory }: Installed): string {
    return join(dirname(this.#record.path), directory);
  }

  /** Installs only if it must, and then at the recorded version if there is one. */
  async ensure(job: Installation): Promise<{ installed: Installed; fresh: boolean }> {
    const usable = (): Installed | undefined => {
      const record = this.recorded(job.request);
      return record && record.python === pythonOf(job) && realDisk.kind(this.pathOf(record)) ? record : undefined;
    };
    const ready = usable();
    if (ready) return { installed: ready, fresh: false };
    return this.#locked(job, async () => {
      const meanwhile = usable();
      return {
        installed: meanwhile ?? (await this.#install(job, this.recorded(job.request)?.resolved)),
        fresh: !meanwhile,
      };
    });
  }

  update(job: Installation): Promise<Installed> {
    return this.#locked(job, () => this.#install(job, undefined));
  }

  #locked<T>({ signal }: Installation, work: () => Promise<T>): Promise<T> {
    return withLock(join(privateDirectory(this.#root, this.#directory), "install"), work, LONGEST_WAIT_MS, signal);
  }

  async #install(job: Installation, version: string | undefined): Promise<Installed> {
    const { install } = await import("./install.js");
    // The one in use stays until the next install: a server in another process may be running from it.
    await this.#removeAllBut(this.#record.read()?.directory);
    const directory = `package-${randomBytes(6).toString("hex")}`;
    const path = privateDirectory(this.#root, this.#directory, directory);
    try {
      const { version: resolved, ...contents } = await install(job, path, version);
      const installed = { request: keyOf(job.request), ...contents, resolved, directory, python: pythonOf(job) };
      await this.#record.replace(installed);
      return installed;
    } catch (error) {
      await rm(path, { recursive: true, force: true }).catch(() => {});
      throw error;
    }
  }

  async #removeAllBut(kept: string | undefined): Promise<void> {
    const parent = dirname(this.#record.path);
    for (const name of realDisk.list(parent).filter((each) => each.startsWith("package-") && each !== kept)) {
      await rm(join(parent, name), { recursive: true, force: true }).catch(() => {});
    }
  }
}

function keyOf({ launcher, specs }: PackageRequest): string {
  return digestOf([launcher, specs]);
}

function pythonOf({ request, runtime }: Installation): string | undefined {
  return request.launcher === "uvx" ? realPath(runtime.interpreter.path) : undefined;
}
