/** The only way that the version behind an `npx`, `bunx` or `uvx` entry changes. */

import { locate } from "../consent/proposal.js";
import { GateError } from "../errors.js";
import { updateInstalled } from "../launch/installed.js";
import { isLocal } from "../launch/variables.js";
import type { Server } from "../run/server.js";

export interface Update {
  readonly name: string;
  readonly from: string | null;
  readonly to: string;
}

export async function update(server: Server): Promise<Update> {
  const { id, config, project, store, variables, outlet } = server;
  const approved = store.consent.require(config);
  const resolved = approved.sandboxed && (await variables.resolve(approved, outlet));
  const program = resolved && isLocal(resolved) ? locate(resolved.entry, approved, config, project) : undefined;
  if (!program?.request) {
    const cause = `"${id}" does not run a package that soba-gate installs.`;
    throw new GateError("usage", cause, "Update it the way that you installed it.");
  }
  const { request } = program;
  const from = store.packages.recorded(request)?.resolved ?? null;
  const installed = await updateInstalled(server, { ...program, request, approved });
  return { name: installed.name, from, to: installed.resolved };
}
