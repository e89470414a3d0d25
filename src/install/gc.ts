/** Frees what no approval and no running server uses, in every project: installed packages, and set-aside data. */
import { execFile } from "node:child_process";
import { readFileSync, renameSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import * as z from "zod/mini";
import { discard } from "../base/discard.js";
import { realDisk, strictDisk } from "../base/disk.js";
import { StateDocument } from "../base/document.js";
import { GateError } from "../base/errors.js";
import { Homes } from "../gate/servers/homes.js";
import { ImageStore } from "./images/store.js";
import { Copies } from "./packages/copies.js";
import { PackageStore } from "./packages/store.js";

export interface Freed {
  readonly kind: "package" | "data";
  readonly name: string;
  readonly path: string;
  readonly bytes: number;
}

const consentFormat = {
  version: 1,
  schema: z.object({ approval: z.optional(z.unknown()) }),
  recovery: "Until then, gc cannot tell which installs are unused.",
};

export async function collectGarbage(stateRoot: string, dryRun: boolean): Promise<Freed[]> {
  const freed: Freed[] = [];
  const free = async (item: Omit<Freed, "bytes">, remove: () => Promise<void>): Promise<void> => {
    if (pathsInUse(stateRoot).includes(item.path) || isRunningFrom(item.path)) return;
    freed.push({ ...item, bytes: await sizeOf(item.path) });
    if (!dryRun) await remove();
  };

  const copies = new Copies(stateRoot);
  for (const directory of copies.names()) {
    await unlessBusy(
      (work) => copies.locked(copies.identityOf(directory), work, 0),
      () => {
        const copy = copies.read(directory);
        const name = copy ? `${copy.name} ${copy.resolved}` : "an unfinished install";
        return free({ kind: "package", name, path: copies.pathOf(directory) }, () => copies.remove(directory));
      },
    );
  }
  for (const directory of serversIn(stateRoot)) {
    const id = basename(directory).replace(/-\w+$/, "");
    const store = new PackageStore(stateRoot, directory);
    for (const path of store.unshared()) {
      await unlessBusy(
        (work) => store.whileIdle(work, 0),
        () =>
          free({ kind: "package", name: `an install of ${id}`, path }, () => {
            // It is renamed first, or a start could take a half-removed install for a whole one.
            renameSync(path, `${path}_`);
            return discard(`${path}_`);
          }),
      );
    }
    for (const path of new Homes(stateRoot, directory).alreadyAside())
      await free({ kind: "data", name: `the set-aside data of ${id}`, path }, () => discard(path));
  }
  return freed;
}

function serversIn(stateRoot: string): string[] {
  const directories = strictDisk.list(join(stateRoot, "servers")).map((name) => join("servers", name));
  return directories.filter((each) => strictDisk.kind(join(stateRoot, each)) === "directory");
}

/** Read anew for each removal, under the lock that a server needs in order to take a package into use. */
function pathsInUse(stateRoot: string): string[] {
  return serversIn(stateRoot)
    .filter(
      (directory) => new StateDocument(stateRoot, join(directory, "consent.json"), consentFormat).read()?.approval,
    )
    .flatMap((directory) =>
      [PackageStore, ImageStore].flatMap((Store) => new Store(stateRoot, directory).pathInUse() ?? []),
    );
}

/** A sandbox has the directory among its mounts, or else its program's path holds it. The name is random. */
function isRunningFrom(path: string): boolean {
  const mentions = (file: string): boolean => {
    try {
      return readFileSync(file, "utf8").includes(basename(path));
    } catch {
      // It has ended, or is another user's.
      return false;
    }
  };
  const processes = realDisk.list("/proc").filter((name) => /^\d+$/.test(name));
  return processes.some((pid) => mentions(`/proc/${pid}/mountinfo`) || mentions(`/proc/${pid}/cmdline`));
}

/** An install that is under way holds the lock, and is left alone. */
async function unlessBusy(
  lock: (work: () => Promise<void>) => Promise<void>,
  work: () => Promise<void>,
): Promise<void> {
  let taken = false;
  await lock(() => {
    taken = true;
    return work();
  }).catch((error) => {
    if (taken || !(error instanceof GateError)) throw error;
  });
}

async function sizeOf(path: string): Promise<number> {
  // It still gives a total if it cannot enter some directory.
  const { stdout = "" } = await promisify(execFile)("/usr/bin/du", ["-sk", path]).catch((error) => error);
  return (Number.parseInt(stdout, 10) || 0) * 1024;
}
