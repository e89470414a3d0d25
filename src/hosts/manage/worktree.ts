/** A new git worktree takes over the approvals of its main one, on one confirmation. */
import { type Proposal, propose } from "../../gate/approval/proposal.js";
import { aboutServer } from "../../gate/prompts/wording.js";
import type { Server } from "../../gate/servers/server.js";
import { ServerStore } from "../../gate/servers/store.js";
import { isWithin } from "../../policy/paths.js";
import { table } from "../../redact/layout.js";
import { type GatedApproveOptions, recorded } from "./approve.js";

interface Twin {
  readonly server: Server;
  readonly proposal: Proposal;
  readonly there: ServerStore;
}

/** Returns whether `wanted` was approved. After a no, each server can still be approved by itself. */
export async function followMainWorktree(
  wanted: Server,
  servers: readonly Server[],
  options: GatedApproveOptions,
): Promise<boolean> {
  const { mainWorktree, places } = wanted.project;
  const twins = mainWorktree ? servers.flatMap((server) => twinOf(server, mainWorktree) ?? []) : [];
  const own = twins.find(({ server }) => server === wanted);
  if (!own) return false;
  const text = table([
    ["Worktree", [places.projectRoot]],
    ["Of", [`${mainWorktree}, where these same entries are approved`]],
    ["Servers", twins.map(({ server, proposal }) => `${server.id} (${proposal.permissions.trustMode})`)],
    ["Warning", ["They get this worktree's files, run its code, and share that project's secrets and logins."]],
  ]);
  const request = { ...aboutServer(own.proposal), title: "Approve them in this worktree too?", text, fullText: text };
  const { answer, by } = await wanted.asker.ask({ ...request, kind: "approve" }, options.prompt);
  if (!answer) return false;
  for (const { server, proposal, there } of twins) {
    server.store.takeOver(there);
    await server.store.consent.grant(recorded(server, proposal, options.answeredBy ?? by), answer);
  }
  return true;
}

/** Only what is new here, approved there, and would reach no more outside the project than it does there. */
function twinOf(server: Server, main: string): Twin | undefined {
  const { id, config, project, store } = server;
  try {
    const there = new ServerStore(
      { ...project, owner: main, places: { ...project.places, projectRoot: main } },
      id,
      store.credentials,
    );
    const { proposal: theirs, approval } = there.consent.standing(config);
    if (!approval || store.consent.last()) return undefined;
    const proposal = propose(config, project, { termsVersion: 1, ...approval });
    const reach = ({ terms, program }: Proposal, root: string): string =>
      JSON.stringify([
        [terms.read, terms.write].map((paths) =>
          paths.map((path) => (isWithin(root, path) ? `.${path.slice(root.length)}` : path)),
        ),
        terms.origin,
        program?.brings,
      ]);
    return reach(proposal, project.places.projectRoot) === reach(theirs, main) && !proposal.barredBy()
      ? { server, proposal, there }
      : undefined;
  } catch {
    // What cannot be compared is shown in full by `approve`.
    return undefined;
  }
}
