import { relative, resolve } from "node:path";
import { grantOf } from "../../../advice/needs/suggestion.js";
import { suggestionRows } from "../../../advice/words/suggestions.js";
import { GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { type Grant, suggestedFor } from "../../../hosts/manage/allow.js";
import { isWithin } from "../../../policy/paths.js";
import { table } from "../../../redact/layout.js";
import type { Session } from "../../session.js";
import { answering } from "./approve.js";

type Named = Omit<Grant, "listen"> & { readonly listen?: readonly string[] };

export async function allow(
  session: Session,
  id: string,
  { yes, suggested, remove, ...named }: Named & { yes?: boolean; suggested?: boolean; remove?: boolean },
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
  if (remove && (suggested || named.trust || named.sampling))
    throw new GateError(
      "usage",
      "--remove takes paths, hosts, ports and --unix-sockets.",
      "For --trust or --sampling, give the lower value.",
    );
  const gateway = await session.open();
  const grant = suggested
    ? await showSuggested(session, gateway, id)
    : asWritten(named, gateway.project.places.projectRoot);
  const { entry } = gateway.fleet.get(id).config;
  const onlyHere = gateway.project.personal && session.flags.project !== undefined && entry?.transport === "stdio";
  if (remove) return takeBack(session, gateway, id, grant, onlyHere);
  if (named.network && (grant.trust ?? entry?.trustMode) === "dangerous" && !entry?.permissions.network) {
    session.note(
      `A "dangerous" server can reach any public host. Once it has a network list, ${id} will reach only the hosts that are listed.`,
    );
  }
  const outcome = await gateway.allow(id, grant, { ...answering(session, yes), onlyHere });
  const unchanged = suggested ? `There is nothing to suggest for ${id}.` : `${id} already has that.`;
  const scope = onlyHere ? ` Paths, hosts and ports are for ${gateway.project.places.projectRoot} alone.` : "";
  const done = outcome.changed ? `Updated ${id} in ${gateway.project.configFile}.${scope}` : unchanged;
  return session.print(
    outcome.approved ? done : advise`${done}\nThe rest of its entry is not approved. Run ${cli(`approve ${id}`)}`,
    outcome,
  );
}

/** It only narrows, so there is nothing to ask. */
async function takeBack(
  session: Session,
  gateway: FullGateway,
  id: string,
  grant: Grant,
  onlyHere: boolean,
): Promise<undefined> {
  const outcome = await gateway.allow(id, grant, {
    remove: true,
    onlyHere,
    answeredBy: "flag",
    prompt: () => "always",
  });
  if (outcome.changed) return session.print(`Removed that grant from ${id}.`, outcome);
  const elsewhere = onlyHere
    ? "without --project for a grant in every project"
    : "with --project for a grant in one project";
  const hint = `Spell it as in ${gateway.project.configFile}${gateway.project.personal ? `, ${elsewhere}` : ""}.`;
  throw new GateError("usage", `${id} has no such grant, so nothing was removed.`, hint);
}

async function showSuggested(session: Session, gateway: FullGateway, id: string): Promise<Grant> {
  const suggestion = await gateway.withServer(id, (server) => suggestedFor(server, gateway.refusalsOf(id)));
  const rows = table(suggestionRows(suggestion));
  if (rows) session.note(`Suggested for ${id}:\n${rows}`);
  if (suggestion.needs.some(({ provoked }) => provoked))
    session.note("A malicious server can cause these suggestions. Grant only what you expect it to need.");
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
