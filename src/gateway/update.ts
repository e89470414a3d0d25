/** The only way that the version behind an `npx`, `bunx` or `uvx` entry changes. */
import { GateError } from "../errors.js";
import { locateProgram } from "../sandbox/programs/program.js";
import { searchFor } from "./assessment.js";
import { updateInstalled } from "./installed.js";
import type { Server } from "./server.js";
import { requireApproval } from "./start.js";
import { resolveVariables } from "./variables.js";

export interface Update {
  readonly name: string;
  readonly from: string | null;
  readonly to: string;
}

export async function update(server: Server): Promise<Update> {
  const approved = requireApproval(server);
  const nothing = new GateError(
    "usage",
    `"${server.id}" does not run a package that soba-gate installs.`,
    "Update it the way that you installed it.",
  );
  if (approved.entry.transport !== "stdio" || !approved.sandboxed) throw nothing;
  const { entry } = await resolveVariables(approved.entry, server.context);
  const search = searchFor(entry, server.config, server.context);
  const { request, path } = locateProgram(entry.command, entry.args, search);
  if (!request) throw nothing;
  const from = server.packages.recorded(request)?.resolved ?? null;
  const { name, resolved } = await updateInstalled(server, { request, launcher: path, search });
  return { name, from, to: resolved };
}
