/** What a worktree, or a project that has moved, takes over from the project that it comes from. */

import { copyFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { privateDirectory } from "../../base/state-directory.js";
import { serverDirectory } from "../../gate/project.js";
import { Homes } from "../../gate/servers/homes.js";
import type { ServerWith } from "../../gate/servers/server.js";

const INHERITED = ["pins.json", "effects.json", "package.json", "image.json", "accepted-lock.json"];

/** Starts from the other's pins and package version, unless it has its own. */
export function inheritState(
  { id, project, directory }: ServerWith<"id" | "project" | "directory">,
  otherProject: string,
): void {
  const { stateRoot } = project.places;
  for (const name of INHERITED) {
    const from = join(stateRoot, serverDirectory(otherProject, id), name);
    const to = join(privateDirectory(stateRoot, directory), name);
    if (existsSync(from) && !existsSync(to)) copyFileSync(from, to);
  }
}

/** For a project that has moved: the HOME of this command comes along too. */
export function moveIn(
  server: ServerWith<"id" | "project" | "directory" | "homes">,
  otherProject: string,
  command: string,
): void {
  const { id, project, homes } = server;
  inheritState(server, otherProject);
  const home = new Homes(project.places.stateRoot, serverDirectory(otherProject, id)).pathOf(command);
  if (existsSync(home) && !existsSync(homes.pathOf(command))) homes.carry(home, command);
}
