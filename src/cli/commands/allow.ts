import { relative, resolve } from "node:path";
import { GateError } from "../../errors.js";
import type { Grant } from "../../manage/allow.js";
import { isWithin } from "../../policy/paths.js";
import type { Session } from "../session.js";
import { answering } from "./approve.js";

export async function allow(
  session: Session,
  id: string,
  { yes, ...grant }: Grant & { yes?: boolean },
): Promise<undefined> {
  if (Object.keys(grant).length === 0)
    throw new GateError("usage", "Nothing to allow.", "Give --network, --read, --write or --trust.");
  const core = await session.open();
  const { projectRoot } = core.project.places;
  // Paths in the file start at the project's root, which is also where a hint's paths start.
  const portable = (path: string): string => {
    const inside = !path.startsWith("~") && isWithin(projectRoot, resolve(projectRoot, path));
    return inside ? relative(projectRoot, resolve(projectRoot, path)) || "." : path;
  };
  const { entry } = core.fleet.get(id).config;
  if (grant.network && (grant.trust ?? entry?.trustMode) === "dangerous" && !entry?.permissions.network) {
    session.note(`Under "dangerous" a network list narrows: ${id} will reach only the hosts that are listed.`);
  }
  const outcome = await core.allow(
    id,
    { ...grant, read: grant.read?.map(portable), write: grant.write?.map(portable) },
    answering(session, yes),
  );
  const done = outcome.changed ? `Updated ${id} in ${core.project.configFile}.` : `${id} already has that.`;
  return session.print(
    outcome.approved ? done : `${done}\nThe rest of its entry is not approved. Run soba-gate approve ${id}`,
    outcome,
  );
}
