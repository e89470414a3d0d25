/** What keeps an entry from being moved behind the gate, because it would no longer mean the same. */

import { spawnSync } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { realDisk, realPath, upwards } from "../base/disk.js";
import { asGateError, attempt, GateError } from "../base/errors.js";
import type { Project } from "../gate/project.js";
import { whyUnconfinable } from "../policy/command-line.js";
import { readRunLine, startOfRun } from "../policy/container/command-line.js";
import { isWithin } from "../policy/paths.js";
import { hasSandbox } from "../sandbox/machine.js";
import { onUsersPath } from "./health.js";
import { type Found, fileOf, type Obstacle } from "./hosts/found.js";
import { type Converted, convert } from "./import/convert.js";
import { type Fields, ForeignFile, words } from "./import/foreign.js";

const ENGINE_SECONDS = 5;

export function refused({ message, hint }: Obstacle): GateError {
  return new GateError("config_invalid", message, hint);
}

/** As far as that is known without working out our entry for it. */
export function obstacleTo(found: Found): Obstacle | undefined {
  const { refusal, obstacle, projectRoot } = found;
  if (obstacle || refusal) return obstacle ?? refusal;
  const file = fileOf(found);
  const real = realPath(file);
  if (projectRoot && realDisk.kind(projectRoot) !== "directory")
    return { message: `Its project, ${projectRoot}, is gone.`, hint: "Delete the entry." };
  if (projectRoot && isWithin(projectRoot, file) && !isWithin(projectRoot, real))
    return {
      message: `The file is a link out of the project, to ${real}.`,
      hint: "A cloned project can bring such a link.",
    };
  return isWritable(real) ? undefined : { message: "The file is read-only.", hint: "Make it and its folder writable." };
}

/** Throws where our entry could not mean the same. */
export function convertedFrom(
  { host, server, projectRoot, file, beneath = [] }: Found,
  fields: Fields,
  isSet: (name: string) => boolean,
): Converted {
  const files = [...beneath.map((lower) => lower.file), file];
  const hostSettings = (): Fields => Object.assign({}, ...files.map((each) => ForeignFile.read(each)?.root));
  const converted = convert({ name: server.name, fields }, { projectRoot, host, hostSettings, isSet });
  const [loss] = converted.losses;
  if (loss) throw refused({ message: loss, hint: "" });
  return converted;
}

/** As far as the entry alone tells. */
export function obstacleIn(found: Found): Obstacle | undefined {
  try {
    const { id, launch } = convertedFrom(found, found.server.fields, () => true);
    const command = String(launch.command);
    const args = words(launch.args);
    const start = startOfRun(command, args);
    if (start !== undefined) readRunLine(args, start);
    const message = start === undefined && hasSandbox() && whyUnconfinable(command);
    return message
      ? {
          message,
          hint: `To have its calls checked and logged with no sandbox, run soba-gate protect --unsandboxed ${id}`,
        }
      : undefined;
  } catch (error) {
    return asGateError(error);
  }
}

/** The sandbox pulls an image by its name, under which a registry may hold a stranger's. */
export function refuseLocalImage({ command, args }: Fields, project: Project): void {
  const start = startOfRun(String(command), words(args));
  const image = start === undefined ? undefined : attempt(() => readRunLine(words(args), start).image.value);
  const engine = image && onUsersPath(basename(String(command)), project);
  if (!engine) return;
  const { stdout } = spawnSync(engine, ["image", "inspect", "--format", "{{len .RepoDigests}}", "--", image], {
    encoding: "utf8",
    timeout: ENGINE_SECONDS * 1000,
  });
  if (stdout?.trim() !== "0") return;
  throw refused({
    message: `Its image, ${image}, was built on this machine, and the sandbox would pull one of that name.`,
    hint: "Push it to a registry, or name the server with soba-gate protect --unsandboxed",
  });
}

/** A file is replaced, which its own mode would not stop, least of all for root. */
function isWritable(file: string): boolean {
  const [nearest = file, folder = dirname(file)] = upwards(file).filter((path) => realDisk.kind(path));
  try {
    for (const path of nearest === file ? [file, folder] : [nearest]) accessSync(path, constants.W_OK);
    return (statSync(nearest).mode & constants.S_IWUSR) !== 0;
  } catch {
    return false;
  }
}
