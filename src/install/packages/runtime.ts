/** What runs an installed package. A warm start needs only this, and none of the installer. */

import { dirname } from "node:path";
import type { PackageRequest, Search } from "../../gate/approval/program.js";
import { outsideProject } from "../../gate/approval/program.js";
import type { Executable } from "../../sandbox/toolchain.js";
import { findExecutable, requireExecutable, together } from "../programs/executable.js";
import { isPython } from "../programs/launchers.js";
import { pythonFor } from "./python/interpreter.js";

export interface Runtime {
  readonly interpreter: Executable;
  /** Where the package's programs are, inside its directory. */
  readonly binDirectory: string;
  /** Whether a program must be handed to the interpreter, whatever its first line says. */
  readonly explicit: boolean;
}

/** The tools that came with a launcher are the ones that it would use. */
export function besideLauncher(launcher: string, search: Search): Search {
  return outsideProject({ ...search, searchPath: `${dirname(launcher)}:${search.searchPath}` });
}

export function runtimeFor({ launcher, runtime }: PackageRequest, launcherPath: string, search: Search): Runtime {
  if (isPython(launcher))
    return { interpreter: pythonFor(runtime, outsideProject(search)), binDirectory: "venv/bin", explicit: false };
  const beside = besideLauncher(launcherPath, search);
  const binDirectory = "node_modules/.bin";
  if (launcher !== "bunx") return { interpreter: requireExecutable("node", beside), binDirectory, explicit: false };
  const node = findExecutable("node", beside);
  return {
    interpreter: together(requireExecutable("bun", beside), node),
    binDirectory,
    explicit: runtime === "bun" || !node,
  };
}
