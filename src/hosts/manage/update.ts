/** Moves a launcher's entry to the newest version that it allows. */

import { attempt, GateError } from "../../base/errors.js";
import { locate } from "../../gate/approval/proposal.js";
import type { Server } from "../../gate/servers/server.js";
import { isLocal } from "../../gate/start/variables.js";
import { updateImage } from "../../install/images/pulling.js";
import { lockOf, newestPackage, updateInstalled, type Wanted } from "../../install/launch.js";

export interface Update {
  readonly name: string;
  readonly from: string | null;
  readonly to: string;
}

export async function update(server: Server): Promise<Update> {
  const { id, project, store, sanitizer } = server;
  const image = await updateImage(server, "update");
  if (image) return image;
  const wanted = await requireWanted(server);
  const from = store.packages.recorded(wanted.request)?.resolved ?? null;
  const installed = await updateInstalled(server, wanted);
  if (lockOf(project)?.has(id)) sanitizer.notice(`The lock is as it was. To renew it, run soba-gate lock ${id}`);
  return { name: installed.name, from, to: installed.resolved };
}

/** What `update` would move it to. Nothing is installed. */
export async function newest(server: Server): Promise<Update> {
  const image = await updateImage(server, "newest");
  if (image) return image;
  const wanted = await requireWanted(server);
  const installed = server.store.packages.recorded(wanted.request);
  const { name, version } = await newestPackage(server, wanted);
  return { name, from: installed?.resolved ?? null, to: version };
}

export function isUpdatable({ config, store }: Server): boolean {
  const approved = attempt(() => store.consent.require(config));
  return approved?.sandboxed === true && (approved.program?.request ?? approved.image?.container) !== undefined;
}

async function requireWanted(server: Server): Promise<Wanted> {
  const wanted = await packagesWantedBy(server);
  if (wanted) return wanted;
  const cause = `"${server.id}" does not run a package that soba-gate installs.`;
  throw new GateError("usage", cause, "Update it the way that you installed it.");
}

export async function packagesWantedBy({
  config,
  project,
  store,
  variables,
  sanitizer,
}: Server): Promise<Wanted | undefined> {
  const approved = store.consent.require(config);
  const resolved = approved.sandboxed && (await variables.resolve(approved, sanitizer));
  const program = resolved && isLocal(resolved) ? locate(resolved.entry, approved, config, project) : undefined;
  if (!program?.request) return undefined;
  await store.consent.holdTo(approved, program);
  return { ...program, request: program.request, approved };
}
