/** One of the user's own servers runs in every project under one approval, so no project may have a say in it. */

import { isAbsolute, resolve } from "node:path";
import { realPath } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import { invocationOf } from "../../policy/command-line.js";
import type { Entry, StdioEntry } from "../../policy/config/entry.js";
import type { ServerConfig } from "../../policy/config/load.js";
import { expandHome, namesIn } from "../../policy/config/placeholders.js";
import { mountsProject } from "../../policy/derive.js";
import { isWithin, type Places } from "../../policy/paths.js";
import type { Project } from "../project.js";
import type { Program, Search } from "./program.js";
import { isInProject, outsideProject } from "./program.js";

type Placed = Pick<ServerConfig, "place">;

/** The entry with the grants that it has for this project alone. */
export function withGrantsOf(config: ServerConfig, { projectRoot }: Places): ServerConfig {
  const { entry } = config;
  const own = entry?.transport === "stdio" ? entry.projects?.[projectRoot] : undefined;
  if (!entry || !own) return config;
  const lists = Object.entries(own).map(([key, more]) => [
    key,
    [...(entry.permissions[key as keyof typeof own] ?? []), ...more],
  ]);
  return {
    ...config,
    error: undefined,
    entry: { ...entry, permissions: { ...entry.permissions, ...Object.fromEntries(lists) } },
  };
}

/** Where there is no project, as at HOME, a path that starts at the project gives nothing. */
export function asItAppliesIn(entry: Entry, places: Places, { place }: Placed): Entry {
  const applying = (key: "read" | "write"): object | undefined => {
    const paths = entry.permissions[key]?.filter((path, index) => {
      if (isFixed(path, places)) return true;
      if (!mountsProject({ places })) return false;
      if (isWithin(places.projectRoot, realPath(resolve(places.projectRoot, path)))) return true;
      const cause = `${place(["permissions", key, index])}: Here, this leads out of the project.`;
      throw new GateError("config_invalid", cause, "Give its full path, or remove the project's link.");
    });
    return paths && { [key]: paths };
  };
  return { ...entry, permissions: { ...entry.permissions, ...applying("read"), ...applying("write") } };
}

/** The real paths that do not depend on where it runs. One approval is bound to them all, whichever project each is for. */
export function fixedPaths(entry: Entry, key: "read" | "write", places: Places): string[] {
  const ofProjects = entry.transport === "stdio" ? Object.values(entry.projects ?? {}) : [];
  return [entry.permissions, ...ofProjects]
    .flatMap((grants) => grants[key] ?? [])
    .filter((path) => isFixed(path, places))
    .map((path) => realPath(resolve(expandHome(path, places.home))));
}

/** Finds the program as if there were no project: its packages, PATH entries and version files do not count. */
export function locateApart(
  { command, args }: StdioEntry,
  search: Search,
  project: Project,
  config: ServerConfig,
): Program {
  const { settings, programs } = project;
  const refuse = (at: number): never => {
    const cause = `${config.place([at === 0 ? "command" : "args"])}: Each project would supply this program, and get its secrets.`;
    throw new GateError("config_invalid", cause, "Give its full path.");
  };
  if (command.includes("/") && !isAbsolute(command)) refuse(0);
  const apart = { ...outsideProject(search), cwd: settings, places: { ...search.places, projectRoot: settings } };
  const program = programs.locate(command, args, apart);
  // A launcher's own words have been read as such, with no project.
  const isPlain = !program.request && program.cwd === undefined;
  const { relativeAt, length } = invocationOf(isPlain ? [command, ...program.args] : [command]);
  if (relativeAt !== undefined) refuse(relativeAt);

  const written = config.entry?.transport === "stdio" ? [config.entry.command, ...config.entry.args] : [];
  const namesProject = (word: string): boolean =>
    namesIn(word).some((name) => isInProject(project.exported[name] ?? "", search));
  const filledInAt = written
    .slice(0, isPlain ? length : written.length - (program.request ?? program).args.length)
    .findIndex(namesProject);
  return filledInAt < 0 ? program : refuse(filledInAt);
}

function isFixed(path: string, { home }: Places): boolean {
  return isAbsolute(expandHome(path, home));
}
