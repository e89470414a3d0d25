/** A new git worktree takes over the approvals of its main one, on one confirmation. */

import { Approvals } from "../../gate/approval/approvals.js";
import type { Asking } from "../../gate/approval/granting.js";
import { type Proposal, propose } from "../../gate/approval/proposal.js";
import type { ServerWith } from "../../gate/servers/server.js";
import { MIGRATIONS } from "../../migrations/index.js";
import { isWithin } from "../../policy/paths.js";
import { table } from "../../redact/layout.js";
import { inheritState } from "./inheriting.js";

type Follower = ServerWith<"id" | "config" | "project" | "directory" | "approvals" | "granting">;

interface Twin {
  readonly server: Follower;
  readonly proposal: Proposal;
}

/** Returns whether `wanted` was approved. After a no, each server can still be approved by itself. */
export async function followMainWorktree(
  wanted: string,
  servers: readonly Follower[],
  asking: Asking,
): Promise<boolean> {
  const twins = servers.flatMap((server) => twinOf(server) ?? []);
  const own = twins.find(({ server }) => server.id === wanted);
  const { mainWorktree, places } = own?.server.project ?? {};
  if (!own || !mainWorktree || !places) return false;
  const text = table([
    ["Worktree", [places.projectRoot]],
    ["Of", [`${mainWorktree}, where these same entries are approved`]],
    ["Servers", twins.map(({ server, proposal }) => `${server.id} (${proposal.permissions.trustMode})`)],
    ["Warning", ["They get this worktree's files, run its code, and share that project's secrets and logins."]],
  ]);
  const title = "Approve them in this worktree too?";
  const { answer, by } = await own.server.granting.ask(own.proposal, { kind: "approve", title, text }, asking);
  if (!answer) return false;
  for (const { server, proposal } of twins) {
    inheritState(server, mainWorktree);
    await server.granting.approve(proposal, { answer, by });
  }
  return true;
}

/** Only what is new here, approved there, and would reach no more outside the project than it does there. */
function twinOf(server: Follower): Twin | undefined {
  const { id, config, project, approvals } = server;
  const main = project.mainWorktree;
  if (!main) return undefined;
  try {
    const there = new Approvals(
      { ...project, owner: main, places: { ...project.places, projectRoot: main } },
      id,
      MIGRATIONS,
    );
    const { proposal: theirs, approval } = there.statusOf(config);
    if (!approval || approvals.last(config)) return undefined;
    const proposal = propose(config, project, approval);
    const reach = ({ terms, program }: Proposal, root: string): string =>
      JSON.stringify([
        [terms.read, terms.write].map((paths) =>
          paths.map((path) => (isWithin(root, path) ? `.${path.slice(root.length)}` : path)),
        ),
        terms.origin,
        program?.brings,
      ]);
    return reach(proposal, project.places.projectRoot) === reach(theirs, main) && !proposal.barredBy()
      ? { server, proposal }
      : undefined;
  } catch {
    // What cannot be compared is shown in full by `approve`.
    return undefined;
  }
}
