/** Writes the project's lock from what its approved servers really run and offer, or compares the two. */

import { writeAtomically } from "../../base/atomic.js";
import { digestOf } from "../../base/digest.js";
import { GateError } from "../../base/errors.js";
import { advise, cli, type Hint } from "../../base/hint.js";
import { needsAccepting } from "../../gate/approval/pins.js";
import type { Located } from "../../gate/approval/program.js";
import type { ServerWith } from "../../gate/servers/server.js";
import type { Install } from "../../gate/start/install.js";
import { lockOf } from "../../install/following-lock.js";
import { ServerImage } from "../../install/images/server-image.js";
import { type Lock, type LockedServer, lockFileOf, lockText } from "../../install/packages/lockfile.js";
import { ServerPackages } from "../../install/packages/server-packages.js";
import { keyOf } from "../../install/packages/store.js";
import { masked } from "../../policy/config/credentials.js";
import type { ServerConfig } from "../../policy/config/load.js";
import { editFile } from "../../setup/config/editing.js";
import type { FullGateway } from "../gateway.js";

export interface Drift {
  readonly server: string;
  readonly kind: "entry" | "tree" | "tools";
  readonly message: string;
}

type Observable = ServerWith<"id" | "config" | "sanitizer" | "pins" | "supervisor" | "installing">;

const MOST_NAMED = 8;

/** If any of the servers fails, nothing is written. */
export async function writeLock(
  gateway: FullGateway,
  named: readonly string[],
): Promise<{ file: string; servers: string[] }> {
  const { project, fleet } = gateway;
  const file = lockFileOf(project.configFile);
  const servers = fleet.namedOrEnabled(named);
  const fresh = await Promise.all(servers.map(async (id) => [id, await gateway.withServer(id, lockable)] as const));
  await editFile(project, file, async (real) => {
    const kept = [...(lockOf(project) ?? [])].filter(([id]) => fleet.ids.includes(id));
    writeAtomically(real, lockText(new Map([...kept, ...fresh])), 0o644);
  });
  return { file, servers };
}

export async function checkLock(gateway: FullGateway, named: readonly string[]): Promise<Drift[]> {
  const { project, fleet } = gateway;
  const lock = lockOf(project);
  if (!lock)
    throw new GateError("check_failed", `There is no ${lockFileOf(project.configFile)}.`, advise`Run ${cli("lock")}`);
  const gone = [...lock.keys()].filter((id) => named.length === 0 && !fleet.ids.includes(id));
  const drifts = await Promise.all(
    fleet.namedOrEnabled(named).map((id) => gateway.withServer(id, (server) => driftOf(server, lock))),
  );
  return [
    ...drifts.flat(),
    ...gone.map((server): Drift => ({ server, kind: "entry", message: "It is in the lock, but not in the config." })),
  ];
}

async function driftOf(server: Observable, lock: Lock): Promise<Drift[]> {
  const drift = (kind: Drift["kind"], message: string | Hint): Drift[] => [
    { server: server.id, kind, message: server.sanitizer.diagnostic(message) },
  ];
  const locked = lock.get(server.id);
  if (!locked) return drift("entry", "It is not in the lock.");
  // A changed entry is not approved either, so nothing more can be learnt of it.
  if (locked.entry !== entryDigestOf(server.config)) return drift("entry", "Its entry has changed.");
  let now: LockedServer;
  try {
    now = await observe(server);
  } catch (error) {
    if (error instanceof GateError && error.code === "install_failed") return drift("tree", error.message);
    throw error;
  }
  const packages = differing(packagesIn(locked), packagesIn(now));
  const tools = differing(toolsIn(locked), toolsIn(now));
  return [
    ...(packages ? drift("tree", `Packages differ: ${packages}`) : []),
    ...(tools ? drift("tools", `Tools differ: ${tools}`) : []),
    ...(isWithholding(server)
      ? drift("tools", advise`Some of what it offers is withheld. To review that, run ${cli(`approve ${server.id}`)}`)
      : []),
  ];
}

/** A lock vouches for the tools in it, so none may be waiting for the user's review. */
async function lockable(server: Observable): Promise<LockedServer> {
  const observed = await observe(server);
  if (!isWithholding(server)) return observed;
  const cause = `The tools of "${server.id}" have changed and are withheld, so nothing was locked.`;
  throw new GateError("tool_changed", cause, advise`Review the change: ${cli(`approve ${server.id}`)}`);
}

function isWithholding({ config, pins, supervisor }: Observable): boolean {
  return config.entry?.pinTools === true && needsAccepting(pins.compare(supervisor.session?.listing));
}

async function observe({ config, supervisor, installing }: Observable): Promise<LockedServer> {
  const installed = await installing(lockedPackageOf);
  const { tools, instructions } = (await supervisor.start()).listing;
  const byName = [...tools].sort((a, b) => (a.name < b.name ? -1 : 1));
  return {
    entry: entryDigestOf(config),
    package: installed,
    instructions: instructions && digestOf(instructions),
    tools: Object.fromEntries(byName.map((tool) => [tool.name, digestOf(tool)])),
  };
}

async function lockedPackageOf(install: Install, program: Located | undefined): Promise<LockedServer["package"]> {
  const reference = install.proposal.image?.container?.reference;
  if (reference) {
    const { request, digest } = await new ServerImage(reference, install).ensure();
    return { request, name: reference.name, version: digest };
  }
  if (!program?.request) return undefined;
  const packages = new ServerPackages(program, program.request, install);
  const { installed } = await packages.ensure(true);
  const tree = packages.store.treeOf(program.request, installed);
  if (!tree) install.notice("Its packages are not locked: one comes from git or a URL, or has no integrity.");
  return { request: keyOf(program.request), name: installed.name, version: installed.resolved, tree };
}

/** Masked, since a short password could be guessed from its digest. */
function entryDigestOf(config: ServerConfig): string {
  if (config.error) throw config.error;
  return digestOf(masked(config.entry));
}

function packagesIn({ package: locked }: LockedServer): [string, unknown][] {
  if (!locked) return [];
  const { name, version, request, tree = [] } = locked;
  return [
    [`${name}@${version}`, request],
    ...tree.map((each): [string, unknown] => [`${each.name}@${each.version}`, each]),
  ];
}

function toolsIn({ tools, instructions }: LockedServer): [string, unknown][] {
  return [...Object.entries(tools), ["its instructions", instructions ?? ""]];
}

/** Each name, marked as added, removed or changed since `locked`. Empty if there is none. */
function differing(locked: readonly [string, unknown][], now: readonly [string, unknown][]): string {
  const namesOnlyIn = (one: typeof locked, other: typeof locked): Set<string> => {
    const digests = new Set(other.map((each) => digestOf(each)));
    return new Set(one.filter((each) => !digests.has(digestOf(each))).map(([name]) => name));
  };
  const removed = namesOnlyIn(locked, now);
  const added = namesOnlyIn(now, locked);
  const marked = [...new Set([...removed, ...added])].map(
    (name) => `${added.has(name) ? (removed.has(name) ? "~" : "+") : "-"} ${name}`,
  );
  const more = marked.length > MOST_NAMED ? [`and ${marked.length - MOST_NAMED} more`] : [];
  return [...marked.slice(0, MOST_NAMED), ...more].join(", ");
}
