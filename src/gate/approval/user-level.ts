/** One of the user's own servers runs in every project under one approval, so no project may have a say in it. */
import { isAbsolute, resolve } from "node:path";
import { realPath } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import { preferringGlobal } from "../../install/packages/global.js";
import type { Search } from "../../install/programs/executable.js";
import { locateProgram, outsideProject, type Program, scriptOf } from "../../install/programs/program.js";
import type { Entry, StdioEntry } from "../../policy/config/entry.js";
import type { ServerConfig } from "../../policy/config/load.js";
import { expandHome } from "../../policy/config/placeholders.js";
import { mountsProject } from "../../policy/derive.js";
import { isWithin, type Places } from "../../policy/paths.js";
import type { Project } from "../project.js";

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
  { settings }: Project,
  { place }: Placed,
): Program {
  const script = scriptOf(command, args);
  if ((command.includes("/") && !isAbsolute(command)) || (script && !isAbsolute(script))) {
    const cause = `${place([script ? "args" : "command"])}: Each project would supply this program, and get its secrets.`;
    throw new GateError("config_invalid", cause, "Give its full path.");
  }
  const places = { ...search.places, projectRoot: settings };
  const apart = { ...outsideProject(search), cwd: settings, places };
  return preferringGlobal(locateProgram(command, args, apart), apart);
}

function isFixed(path: string, { home }: Places): boolean {
  return isAbsolute(expandHome(path, home));
}
