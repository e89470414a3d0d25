/** The data that a known server has kept beside its own code. In the sandbox it runs from another copy, and keeps it in HOME. */

import { createHash } from "node:crypto";
import { constants, copyFileSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { KNOWN, knownAs } from "../advice/known.js";
import { realDisk, realPath } from "../base/disk.js";
import type { Proposal } from "../gate/approval/proposal.js";
import type { Project } from "../gate/project.js";
import { packageRequestOf, registrySpec } from "../install/programs/launchers.js";
import type { Target } from "./destination.js";
import { refused } from "./obstacles.js";

export interface Carried {
  readonly from: string;
  /** Its name in the server's HOME. */
  readonly name: string;
}

/** Throws where there is such data, and the server would not find it again. */
export function dataOf(
  { entry, program, sandboxed, permissions }: Proposal,
  { env, places }: Project,
): Carried | undefined {
  if (entry.transport !== "stdio" || !sandboxed || !program) return undefined;
  const request = program.request ?? packageRequestOf([entry.command, ...entry.args]);
  const real = realPath(program.path);
  const wanted = request && registrySpec(request.launcher, request.specs[0] ?? "")?.name;
  const withData = KNOWN.flatMap(({ packages, ownData }) => (ownData ? packages : []));
  const name = withData.find((each) => each === wanted || real.includes(`/${each}/`));
  const known = knownAs(name)?.ownData;
  if (!name || !known) return undefined;
  const written = entry.env[known.variable];
  if (written !== undefined && isAbsolute(written)) return undefined;

  const cache = env.npm_config_cache || env.NPM_CONFIG_CACHE || join(places.home, ".npm");
  const code = program.request
    ? join(cache, "_npx", npxKey(program.request.specs), "node_modules", name, known.folder)
    : dirname(real);
  const from = (written ? [written] : known.files)
    .map((file) => join(code, file))
    .find((file) => realDisk.kind(file) === "file");
  if (!from) return undefined;
  if (program.request && !written && permissions.keepsHome) return { from, name: known.files[0] };
  throw refused({
    message: `Its data is in ${from}, which it could not change from the sandbox.`,
    hint: `Move that file to a folder of its own, and set ${known.variable} in the entry to its full path.`,
  });
}

/** The file stays where it was, too. What the server already has in its HOME is never replaced. */
export function carry({ from, name }: Carried, { destination, id, proposal }: Target): void {
  const to = join(destination.gateway.fleet.get(id).homes.create(proposal.commandDigest), name);
  if (!realDisk.kind(to)) copyFileSync(from, to, constants.COPYFILE_EXCL);
}

/** The name of the folder in which npx installs these packages. */
function npxKey(specs: readonly string[]): string {
  const sorted = specs.toSorted((a, b) => a.localeCompare(b, "en"));
  return createHash("sha512").update(sorted.join("\n")).digest("hex").slice(0, 16);
}
