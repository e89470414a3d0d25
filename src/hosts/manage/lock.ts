/** Writes the project's lock from what its approved servers really run and offer, or compares the two. */

import { writeAtomically } from "../../base/atomic.js";
import { digestOf } from "../../base/digest.js";
import { GateError } from "../../base/errors.js";
import type { Server } from "../../gate/servers/server.js";
import { imageToLock } from "../../install/images/pulling.js";
import { ensureShared, lockOf } from "../../install/launch.js";
import { type Lock, type LockedServer, lockFileOf, lockText } from "../../install/packages/lockfile.js";
import { keyOf } from "../../install/packages/store.js";
import { masked } from "../../policy/config/credentials.js";
import { editFile } from "../../setup/config/editing.js";
import type { FullGateway } from "../gateway.js";
import { packagesWantedBy } from "./update.js";

export interface Drift {
  readonly server: string;
  readonly kind: "entry" | "tree" | "tools";
  readonly message: string;
}

const MOST_NAMED = 8;

/** If any of the servers fails, nothing is written. */
export async function writeLock(
  gateway: FullGateway,
  named: readonly string[],
): Promise<{ file: string; servers: string[] }> {
  const { project, fleet } = gateway;
  const file = lockFileOf(project.configFile);
  const servers = fleet.namedOrEnabled(named);
  const fresh = await Promise.all(servers.map(async (id) => [id, await observe(gateway, fleet.get(id))] as const));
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
    throw new GateError("check_failed", `There is no ${lockFileOf(project.configFile)}.`, "Run soba-gate lock");
  const gone = [...lock.keys()].filter((id) => named.length === 0 && !fleet.ids.includes(id));
  const drifts = await Promise.all(fleet.namedOrEnabled(named).map((id) => driftOf(gateway, fleet.get(id), lock)));
  return [
    ...drifts.flat(),
    ...gone.map((server): Drift => ({ server, kind: "entry", message: "It is in the lock, but not in the config." })),
  ];
}

async function driftOf(gateway: FullGateway, server: Server, lock: Lock): Promise<Drift[]> {
  const drift = (kind: Drift["kind"], message: string): Drift[] => [
    { server: server.id, kind, message: server.sanitizer.diagnostic(message) },
  ];
  const locked = lock.get(server.id);
  if (!locked) return drift("entry", "It is not in the lock.");
  // A changed entry is not approved either, so nothing more can be learnt of it.
  if (locked.entry !== entryDigestOf(server)) return drift("entry", "Its entry has changed.");
  let now: LockedServer;
  try {
    now = await observe(gateway, server);
  } catch (error) {
    if (error instanceof GateError && error.code === "install_failed") return drift("tree", error.message);
    throw error;
  }
  const packages = differing(packagesIn(locked), packagesIn(now));
  const tools = differing(toolsIn(locked), toolsIn(now));
  return [
    ...(packages ? drift("tree", `Packages differ: ${packages}`) : []),
    ...(tools ? drift("tools", `Tools differ: ${tools}`) : []),
  ];
}

function observe(gateway: FullGateway, server: Server): Promise<LockedServer> {
  return gateway.guard(async () => {
    const installed = (await imageToLock(server)) ?? (await packageOf(server));
    const { tools, instructions } = (await server.supervisor.start()).listing;
    const byName = [...tools].sort((a, b) => (a.name < b.name ? -1 : 1));
    return {
      entry: entryDigestOf(server),
      package: installed,
      instructions: instructions && digestOf(instructions),
      tools: Object.fromEntries(byName.map((tool) => [tool.name, digestOf(tool)])),
    };
  }, server.sanitizer);
}

async function packageOf(server: Server): Promise<LockedServer["package"]> {
  const wanted = await packagesWantedBy(server);
  if (!wanted) return undefined;
  const installed = await ensureShared(server, wanted);
  const tree = server.store.packages.treeOf(wanted.request, installed);
  if (!tree) server.sanitizer.notice("Its packages are not locked: one comes from git or a URL, or has no integrity.");
  return { request: keyOf(wanted.request), name: installed.name, version: installed.resolved, tree };
}

/** Masked, since a short password could be guessed from its digest. */
function entryDigestOf({ config }: Server): string {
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
