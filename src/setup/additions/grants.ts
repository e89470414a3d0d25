/** Writes into a new entry the grants that it implies, and the stand-ins that cannot break it. */
import { isAbsolute, resolve } from "node:path";
import { impliedGrants } from "../../advice/needs/implied.js";
import { grantOf, type Need, type Suggestion } from "../../advice/needs/suggestion.js";
import { suggestionRows } from "../../advice/words/suggestions.js";
import { propose } from "../../gate/approval/proposal.js";
import type { Project } from "../../gate/project.js";
import { writeGrants } from "../../hosts/manage/allow.js";
import type { ServerConfig } from "../../policy/config/load.js";
import { expandHome } from "../../policy/config/placeholders.js";
import type { Row } from "../../redact/layout.js";
import type { Draft } from "../config/edit.js";
import { standInsFor } from "./stand-ins.js";

const NO_PROJECT = "/nonexistent/project";

/** Returns what was written and why, and what is only proposed. */
export function grantImplied(draft: Draft, server: ServerConfig, project: Project): Row[] {
  const suggestion = project.personal
    ? impliedEverywhere(server, project)
    : impliedGrants(propose(server, project), project);
  writeGrants(draft, server.id, grantOf(suggestion));
  const standIns = standInsFor(propose(server, project), project.exported);
  const lines = standIns.map(({ name, hosts, isSure }) => {
    if (isSure) draft.set([...server.path, "permissions", "secrets", name], hosts);
    const words = `The server need not see the real ${name}. If it only sends that token in a header, add this to its "permissions":`;
    return isSure
      ? `the server gets a made-up ${name}, and the real one is sent only to ${hosts.join(", ")}`
      : `${words} "secrets": ${JSON.stringify({ [name]: hosts })}`;
  });
  return [...suggestionRows(suggestion), ["Stand-in", lines]];
}

/** The user's own server runs in other projects too, so a full path stays one, also where it leads into this project. */
function impliedEverywhere(server: ServerConfig, project: Project): Suggestion {
  const { places } = project;
  const pathOf = ({ key, value }: Need): string | undefined =>
    key === "read" || key === "write" ? expandHome(value, places.home) : undefined;
  const nowhere = { ...project, places: { ...places, projectRoot: NO_PROJECT } };
  const apart = impliedGrants(propose(server, nowhere), nowhere);
  const relative = impliedGrants(propose(server, project), project).needs.filter((need) => {
    const path = pathOf(need);
    return path && !isAbsolute(path) && !apart.needs.map(pathOf).includes(resolve(places.projectRoot, path));
  });
  return { ...apart, needs: [...apart.needs, ...relative] };
}

/** For a place where the rows cannot be a table of their own. */
export function labelled(rows: readonly Row[]): string[] {
  return rows.flatMap(([label, lines]) => lines.map((line) => `${label.toLowerCase()}: ${line}`));
}
