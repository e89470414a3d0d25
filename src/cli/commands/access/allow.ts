import { relative, resolve } from "node:path";
import { grantOf } from "../../../consent/needs/suggestion.js";
import { GateError } from "../../../errors.js";
import { type Grant, suggestedFor } from "../../../manage/allow.js";
import type { GatewayCore } from "../../../manage/gateway.js";
import { isWithin } from "../../../policy/paths.js";
import { table } from "../../../words/layout.js";
import { suggestionRows } from "../../../words/suggestions.js";
import type { Session } from "../../session.js";
import { answering } from "./approve.js";

type Named = Omit<Grant, "listen"> & { readonly listen?: readonly string[] };

export async function allow(
  session: Session,
  id: string,
  { yes, suggested, ...named }: Named & { yes?: boolean; suggested?: boolean },
): Promise<undefined> {
  const byName = Object.keys(named).length > 0;
  if (!byName && !suggested)
    throw new GateError(
      "usage",
      "Nothing to allow.",
      "Give --suggested, or a grant such as --network, --read or --write.",
    );
  if (byName && suggested)
    throw new GateError("usage", "--suggested takes no other grant.", "Give those in a command of their own.");
  const core = await session.open();
  const grant = suggested ? await showSuggested(session, core, id) : asWritten(named, core.project.places.projectRoot);
  const { entry } = core.fleet.get(id).config;
  if (named.network && (grant.trust ?? entry?.trustMode) === "dangerous" && !entry?.permissions.network) {
    session.note(`Under "dangerous" a network list narrows: ${id} will reach only the hosts that are listed.`);
  }
  const outcome = await core.allow(id, grant, answering(session, yes));
  const unchanged = suggested ? `There is nothing to suggest for ${id}.` : `${id} already has that.`;
  const done = outcome.changed ? `Updated ${id} in ${core.project.configFile}.` : unchanged;
  return session.print(
    outcome.approved ? done : `${done}\nThe rest of its entry is not approved. Run soba-gate approve ${id}`,
    outcome,
  );
}

async function showSuggested(session: Session, core: GatewayCore, id: string): Promise<Grant> {
  const suggestion = await core.guard(() => suggestedFor(core.fleet.get(id)));
  const rows = table(suggestionRows(suggestion));
  if (rows) session.note(`Suggested for ${id}:\n${rows}`);
  if (suggestion.needs.some(({ provoked }) => provoked))
    session.note("A server chooses what it tries and claims. Grant only what you expect of it.");
  return grantOf(suggestion);
}

function asWritten({ read, write, listen, ...rest }: Named, projectRoot: string): Grant {
  // Paths in the file start at the project's root, which is also where a hint's paths start.
  const portable = (path: string): string => {
    const inside = !path.startsWith("~") && isWithin(projectRoot, resolve(projectRoot, path));
    return inside ? relative(projectRoot, resolve(projectRoot, path)).replace(/^~/, "./~") || "." : path;
  };
  return { ...rest, read: read?.map(portable), write: write?.map(portable), listen: listen?.map(portOf) };
}

function portOf(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new GateError("usage", "--listen takes a port.", "Give its number alone, as in --listen 8888");
}
