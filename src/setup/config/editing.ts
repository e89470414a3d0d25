/** The one way to change the config file, or the lock beside it. */
import { join } from "node:path";
import { digestOf } from "../../base/digest.js";
import { withLock } from "../../base/lock.js";
import { privateDirectory } from "../../base/state-directory.js";
import type { Project } from "../../gate/project.js";
import { Draft } from "./edit.js";
import { keptInProject } from "./own-files.js";

/** One process at a time, from reading the file to writing it, so that no edit is lost. */
export function editConfig<T>(project: Project, edit: (draft: Draft) => Promise<T>): Promise<T> {
  return editFile(project, project.configFile, () => edit(new Draft(project.configFile)));
}

export function editFile<T>(project: Project, file: string, edit: (real: string) => Promise<T>): Promise<T> {
  const real = keptInProject(project, file, "changed");
  const lock = join(privateDirectory(project.places.stateRoot, "locks"), digestOf(real).slice(0, 32));
  return withLock(lock, () => edit(real));
}
