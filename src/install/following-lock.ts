/**
 * When a server follows the project's lock. A lock comes with a pull, so by itself it can only move a server on to
 * newer releases. An older version, a prerelease or another image needs the user's yes, in `approve`.
 */

import { join } from "node:path";
import * as z from "zod/mini";
import { digestOf } from "../base/digest.js";
import { realDisk } from "../base/disk.js";
import { StateDocument } from "../base/document.js";
import { advise, cli } from "../base/hint.js";
import type { PackageRequest } from "../gate/approval/program.js";
import type { Proposal } from "../gate/approval/proposal.js";
import type { Project } from "../gate/project.js";
import { serverDirectory } from "../gate/project.js";
import type { Install } from "../gate/start/install.js";
import type { Reference } from "../policy/container/reference.js";
import { DIGEST, requestFor } from "../policy/container/reference.js";
import { keptInProject } from "../setup/config/own-files.js";
import type { Pulled } from "./images/store.js";
import { imageStoreOf } from "./images/store.js";
import type { Lock, LockedServer } from "./packages/lockfile.js";
import { lockFileOf, readLock } from "./packages/lockfile.js";
import { keyOf, type PackageStore, packageStoreOf } from "./packages/store.js";
import { registrySpec } from "./programs/launchers.js";
import { plainName } from "./programs/python-project.js";

export type LockedPackage = NonNullable<LockedServer["package"]>;

/** What a server installs: packages, or an image. */
export type Installable =
  { readonly request: PackageRequest; reference?: never } | { readonly reference: Reference; request?: never };

export interface LockQuestion {
  readonly digest: string;
  readonly changes: readonly string[];
}

const ACCEPTED_FORMAT = {
  version: 1,
  schema: z.object({ digest: z.string() }),
  recovery: "Deleting it means agreeing to the project's lock again.",
};
/** After the release's numbers: npm's `-beta`, and Python's `rc1` and `.dev0` but not its `.post1`. */
const PRERELEASE = /^[\d.!]+(-|(a|b|c|rc|alpha|beta|pre|preview|dev)(\d|$))|\.dev\d/i;

export function lockOf(project: Project): Lock | undefined {
  const file = lockFileOf(project.configFile);
  return realDisk.kind(file) && readLock(keptInProject(project, file, "used"));
}

export function installableOf({ sandboxed, program, image }: Proposal): Installable | undefined {
  if (image?.container) return { reference: image.container.reference };
  return sandboxed && program?.request ? { request: program.request } : undefined;
}

/** The lock's entry, unless it is for something else or still needs a yes. The user is told of both. */
export function lockToFollow(install: Install, installable: Installable): LockedPackage | undefined {
  const { project, proposal } = install;
  const { id } = proposal.entry;
  const locked = lockOf(project)?.get(id)?.package;
  if (!locked) return undefined;
  if (!isFor(locked, installable)) {
    const other = installable.request ? "other packages" : "another image";
    install.notice(advise`The lock is for ${other}, and is not used. To renew it, run ${cli("lock")}`);
    return undefined;
  }
  const [change] = lockQuestion(project, id, installable)?.changes ?? [];
  if (change === undefined) return locked;
  install.notice(
    advise`The lock is not followed, since it asks for ${change}. To review that, run ${cli(`approve ${id}`)}`,
  );
  return undefined;
}

/** Undefined if the lock can be followed as it is. */
export function lockQuestion(project: Project, id: string, installable: Installable): LockQuestion | undefined {
  const locked = lockOf(project)?.get(id)?.package;
  if (!locked || !isFor(locked, installable)) return undefined;
  const digest = digestOf(locked);
  if (acceptedFile(project, id).read()?.digest === digest) return undefined;
  const { request, reference } = installable;
  const changes = request
    ? stepsBack(locked, request, packageStoreOf(project, id))
    : otherImage(locked, imageStoreOf(project, id).recorded(reference));
  return changes.length > 0 ? { digest, changes } : undefined;
}

export async function acceptLock(project: Project, id: string, { digest }: LockQuestion): Promise<void> {
  await acceptedFile(project, id).replace({ digest });
}

function acceptedFile({ places, owner }: Project, id: string): StateDocument<{ digest: string }> {
  return new StateDocument(places.stateRoot, join(serverDirectory(owner, id), "accepted-lock.json"), ACCEPTED_FORMAT);
}

function isFor(locked: LockedPackage, { request, reference }: Installable): boolean {
  if (request) return locked.request === keyOf(request);
  return locked.request === requestFor(reference) && DIGEST.test(locked.version);
}

function stepsBack({ tree }: LockedPackage, request: PackageRequest, store: PackageStore): string[] {
  const record = store.recorded(request);
  if (!tree || record?.lock === digestOf(tree)) return [];
  const installed = record ? store.contentsOf(record) : [];
  // With nothing to compare, only the packages that the entry names are judged.
  const named = request.specs.map((spec) => registrySpec(request.launcher, spec));
  return tree.flatMap(({ name, version, path }) => {
    const namesakes = installed.filter((each) => plainName(each.name) === plainName(name));
    if (namesakes.some((each) => each.version === version)) return [];
    const spec = named.find((each) => plainName(each?.name ?? "") === plainName(name));
    if (PRERELEASE.test(version) && (record || spec) && !spec?.version?.includes(version))
      return `${name} ${version}, a prerelease`;
    const now = namesakes.find((each) => each.path === path) ?? namesakes[0];
    return now && isOlder(version, now.version) ? `${name} ${version} in place of ${now.version}` : [];
  });
}

/** Digests have no order, so any other one may be older. */
function otherImage({ version }: LockedPackage, pulled: Pulled | undefined): string[] {
  const isKnown = !pulled || pulled.request.includes("@") || [pulled.digest, pulled.lock].includes(version);
  return isKnown ? [] : [`${pulled.request} at ${version} in place of ${pulled.digest}`];
}

/** Number by number, which serves for npm and for Python. A release is newer than its own prereleases. */
function isOlder(version: string, than: string): boolean {
  const release = (text: string): string => (PRERELEASE.test(text) ? (/^[\d.!]*\d/.exec(text)?.[0] ?? text) : text);
  return release(version).localeCompare(release(than), "en", { numeric: true }) < 0;
}
