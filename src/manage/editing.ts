/** The one way to change the config file. */
import { join } from "node:path";
import { Draft } from "../config/edit.js";
import type { Project } from "../core/project.js";
import { GateError } from "../errors.js";
import { digestOf } from "../policy/digest.js";
import { isWithin } from "../policy/paths.js";
import { realPath, upwards } from "../sandbox/disk.js";
import { privateDirectory } from "../state/directory.js";
import { withLock } from "../state/lock.js";

/** One process at a time, from reading the file to writing it, so that no edit is lost. */
export function editConfig<T>(
  { configFile, places, personal }: Project,
  edit: (draft: Draft) => Promise<T>,
): Promise<T> {
  const real = realPath(configFile);
  const inProject = !personal && upwards(configFile).some((each) => realPath(each) === places.projectRoot);
  if (inProject && !isWithin(places.projectRoot, real)) {
    throw new GateError(
      "config_invalid",
      `${configFile} leads out of the project, to ${real}, so it was not changed.`,
      "A cloned project can bring such a link. If you made it, name the real file with --config.",
    );
  }
  const lock = join(privateDirectory(places.stateRoot, "locks"), digestOf(real).slice(0, 32));
  return withLock(lock, () => edit(new Draft(configFile)));
}
