/** The one way to change the config file, or the lock beside it. */
import { join } from "node:path";
import { Draft } from "../config/edit.js";
import { keptInProject } from "../core/own-files.js";
import type { Project } from "../core/project.js";
import { digestOf } from "../policy/digest.js";
import { privateDirectory } from "../state/directory.js";
import { withLock } from "../state/lock.js";

/** One process at a time, from reading the file to writing it, so that no edit is lost. */
export function editConfig<T>(project: Project, edit: (draft: Draft) => Promise<T>): Promise<T> {
  return editFile(project, project.configFile, () => edit(new Draft(project.configFile)));
}

export function editFile<T>(project: Project, file: string, edit: (real: string) => Promise<T>): Promise<T> {
  const real = keptInProject(project, file, "changed");
  const lock = join(privateDirectory(project.places.stateRoot, "locks"), digestOf(real).slice(0, 32));
  return withLock(lock, () => edit(real));
}
