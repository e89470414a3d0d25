/** What runs an installed package. A warm start needs only this, and none of the installer. */
import { dirname, join } from "node:path";
import { GateError } from "../errors.js";
import { realDisk } from "../sandbox/disk.js";
import {
  type Executable,
  findExecutable,
  requireExecutable,
  type Search,
  together,
} from "../sandbox/programs/executable.js";
import type { PackageRequest } from "../sandbox/programs/launchers.js";
import { outsideProject } from "../sandbox/programs/program.js";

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
  if (launcher === "uvx")
    return { interpreter: pythonFor(runtime, outsideProject(search)), binDirectory: "venv/bin", explicit: false };
  const beside = besideLauncher(launcherPath, search);
  const binDirectory = "node_modules/.bin";
  if (launcher === "npx") return { interpreter: requireExecutable("node", beside), binDirectory, explicit: false };
  const node = findExecutable("node", beside);
  return {
    interpreter: together(requireExecutable("bun", beside), node),
    binDirectory,
    explicit: runtime === "bun" || !node,
  };
}

function pythonFor(wanted: string | undefined, search: Search): Executable {
  const version = /^(?:c?python)?@?(\d[\d.]*)$/.exec(wanted ?? "3")?.[1];
  // A path could lead into the project, and the installer runs this Python with the index's credentials at hand.
  if (!version)
    throw new GateError("spawn_failed", "uvx --python takes only a version here.", "Write one such as 3.12.");
  const managed = join(search.places.home, ".local/share/uv/python");
  const installs = realDisk.list(managed).filter((name) => name.startsWith(`cpython-${version}`));
  const newest = installs.sort((a, b) => b.localeCompare(a, "en", { numeric: true }))[0];
  const name = `python${version.split(".").slice(0, 2).join(".")}`;
  return (newest && findExecutable(join(managed, newest, "bin/python3"), search)) || requireExecutable(name, search);
}
