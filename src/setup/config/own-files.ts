/** The files of ours that lie in a project, and so come with a clone of it. */

import { realPath, upwards } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import type { Project } from "../../gate/project.js";
import { isWithin } from "../../policy/paths.js";

/** The real path of the config file, or of one beside it. */
export function keptInProject({ places, personal }: Project, file: string, refused: "changed" | "used"): string {
  const real = realPath(file);
  const inProject = !personal && upwards(file).some((each) => realPath(each) === places.projectRoot);
  if (!inProject || isWithin(places.projectRoot, real)) return real;
  throw new GateError(
    "config_invalid",
    `${file} leads out of the project, to ${real}, so it was not ${refused}.`,
    "A cloned project can bring such a link. If you made it, name the real file with --config.",
  );
}
