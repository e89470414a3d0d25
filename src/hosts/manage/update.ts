/** Moves a server's package or image to the newest version that its entry allows. */
import { attempt, GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import type { Located } from "../../gate/approval/program.js";
import type { ServerWith } from "../../gate/servers/server.js";
import type { Install } from "../../gate/start/install.js";
import { installableOf, lockOf } from "../../install/following-lock.js";
import { ServerImage } from "../../install/images/server-image.js";
import { ServerPackages } from "../../install/packages/server-packages.js";

export interface Update {
  readonly name: string;
  readonly from: string | null;
  readonly to: string;
}

export function update({ installing }: ServerWith<"installing">): Promise<Update> {
  return installing(async (install, program) => {
    const { project, proposal } = install;
    const { id } = proposal.entry;
    const outcome = await lookOrMove(install, program, "update");
    if (lockOf(project)?.has(id)) install.notice(advise`The lock is as it was. To renew it, run ${cli(`lock ${id}`)}`);
    return outcome;
  });
}

/** What `update` would move it to. Nothing is installed. */
export function newest({ installing }: ServerWith<"installing">): Promise<Update> {
  return installing((install, program) => lookOrMove(install, program, "newest"));
}

export function isUpdatable({ config, approvals }: ServerWith<"config" | "approvals">): boolean {
  const granted = attempt(() => approvals.require(config));
  return granted !== undefined && installableOf(granted.proposal) !== undefined;
}

async function lookOrMove(install: Install, program: Located | undefined, how: "update" | "newest"): Promise<Update> {
  const reference = install.proposal.image?.container?.reference;
  if (reference) {
    const image = new ServerImage(reference, install);
    const from = image.store.recorded(reference)?.digest ?? null;
    return { name: reference.name, from, to: (await image[how]()).digest };
  }
  if (!program?.request) {
    const cause = `"${install.proposal.entry.id}" does not run a package that soba-gate installs.`;
    throw new GateError("usage", cause, "Update it the way that you installed it.");
  }
  const packages = new ServerPackages(program, program.request, install);
  const from = packages.store.recorded(program.request)?.resolved ?? null;
  const outcome = await packages[how]();
  return { name: outcome.name, from, to: "resolved" in outcome ? outcome.resolved : outcome.version };
}
