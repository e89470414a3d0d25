/** What a server's failure says that it lacks, held against what its sandbox really has. Nothing here is trusted. */

import { basename, dirname, extname, join, relative, resolve } from "node:path";
import { kindBehind, realPath, upwards } from "../base/disk.js";
import type { Proposal } from "../gate/approval/proposal.js";
import { expandHome } from "../policy/config/placeholders.js";
import { isWithin, type Places } from "../policy/paths.js";
import type { GrantItem } from "../policy/permissions.js";
import { mountAt, type Plan } from "../sandbox/plan.js";
import { SANDBOX_DIRECTORY, SANDBOX_HOME } from "../sandbox/system.js";
import { DATA_FILE } from "./needs/paths.js";
import { toChangeFile } from "./needs/suggestion.js";

export interface Scene {
  readonly proposal: Proposal;
  readonly plan: Pick<Plan, "mounts" | "cwd">;
  readonly places: Places;
}

/** How systems, runtimes and SQLite word each kind of refusal. */
export const SIGNS = {
  /** Node's recursive `mkdir` reports a read-only folder as a missing one. */
  write:
    /EROFS|read-?only (file ?system|database)|EBUSY|resource busy|unable to open database|SQLITE_(READONLY|CANTOPEN)|\bmkdir\b/i,
  /** Those of them that have no other cause. */
  readOnly: /EROFS|read-?only (file ?system|database)/i,
  missing: /ENOENT|no such file|not found|(does not|doesn't) exist|(cannot|could not|unable to) (find|open|access)/i,
  network: /ECONN|ENETUNREACH|ENOTFOUND|ENODATA|EAI_AGAIN|connect|network|fetch failed|net::ERR/i,
  unixSocket: /socket\(\) failed|socketpair.*not permitted|(listen|connect) EPERM/i,
  browser: /\b(chrom(e|ium)|firefox|webkit|browserType|puppeteer)\b|browser process|Target closed/i,
} as const;

const MOST_PATHS = 20;
const PATH = /(?<=['"`‘])[\w./~][^'"`’\n]{0,500}(?=['"`’])|(?<=^|[\s(=]|file:\/\/)\/[^\s'"`,:;()]{1,500}/g;
const CREATING = /\b(open|rename|copyfile|write|writing|save|saving|create|creating)\b/i;

/** `given` is the text among the call's arguments: a server often says only that it failed. */
export function claimedPaths(failure: string, given: readonly string[], scene: Scene): GrantItem[] {
  // Its paths are the image's, not the user's.
  if (scene.proposal.image) return [];
  const writing = SIGNS.write.test(failure);
  const said = (failure.match(PATH) ?? []).filter((named) => writing || /^[/~]|\./.test(named));
  const passed = given.filter((text) => /^(\/|~\/|\.\.\/)[^\n]*$/.test(text));
  return [...new Set([...said, ...passed])].slice(0, MOST_PATHS).flatMap((named) => {
    const path = resolve(scene.plan.cwd, expandHome(named.replace(/(?<=\w)\.$/, ""), scene.places.home));
    // A quoted word may be a table's name as well as a file's.
    if (!/[/.]/.test(named) && !new RegExp(`(open|mkdir|system:) '${named.replace(/\W/g, ".")}'`).test(failure))
      return [];
    return (writing ? toWrite(path, failure, scene) : toFind(path, failure, scene)) ?? [];
  });
}

function toWrite(path: string, failure: string, scene: Scene): GrantItem | undefined {
  const mount = mountAt(scene.plan.mounts, realPath(path));
  // A file that is granted alone can be changed in place, but not replaced.
  const alone = mount?.kind === "write" && kindBehind(mount.path) === "file";
  const isOwn = mount?.kind === "system" || isWithin(SANDBOX_DIRECTORY, path) || isWithin(scene.places.stateRoot, path);
  if (isOwn || (mount?.kind === "write" && !alone) || isStackFrame(path, failure)) return undefined;
  // Under Landlock its temporary files are elsewhere, and /tmp is closed like any other folder.
  const isTemporary = mount?.kind === "scratch" && !scene.proposal.underLandlock;
  if (isTemporary && !isHidden(kindBehind(path) ? path : dirname(path), scene)) return undefined;
  if (kindBehind(path) === "directory") return { key: "write", value: path };
  const missing = upwards(path).findLast((each) => !kindBehind(each));
  const makesFolder = missing !== undefined && (missing !== path || /\bmkdir\b/.test(failure));
  if (makesFolder) return { key: "write", value: missing };
  return { key: "write", value: toChangeFile(fileSavedBy(path, scene) ?? path, scene.proposal, scene.places) };
}

/** A temporary file or a journal takes the name of the file that it is for. */
function fileSavedBy(path: string, { proposal }: Scene): string | undefined {
  const isFor = (file: string): boolean => dirname(file) === dirname(path) && basename(path).includes(basename(file));
  return proposal.permissions.write.find((file) => isFor(file) && kindBehind(file) === "file");
}

function toFind(named: string, failure: string, scene: Scene): GrantItem | undefined {
  const { proposal, places } = scene;
  const path = isWithin(SANDBOX_HOME, named) ? join(places.home, relative(SANDBOX_HOME, named)) : named;
  if (isHidden(path, scene)) {
    const isData = DATA_FILE.test(path) && proposal.entry.trustMode !== "safe";
    return isData ? { key: "write", value: toChangeFile(path, proposal, places) } : { key: "read", value: path };
  }
  // Outside, too, there is no such file. Only making it could have worked there.
  const creating = path === named && !kindBehind(path) && extname(path) && CREATING.test(failure);
  return creating && isHidden(dirname(path), scene) ? { key: "write", value: dirname(path) } : undefined;
}

/** It exists, and the server sees neither it nor a folder that leads to something in it. */
function isHidden(path: string, { plan }: Scene): boolean {
  const real = realPath(path);
  const kind = mountAt(plan.mounts, real)?.kind;
  if (kind === "hidden-file" || kind === "hidden-directory") return true;
  const leadsOn = plan.mounts.some((mount) => isWithin(real, mount.path));
  return kindBehind(real) !== undefined && (kind === undefined || kind === "scratch") && !leadsOn;
}

/** The code that failed is read-only too, and is not what it tried to write. */
function isStackFrame(path: string, failure: string): boolean {
  return (
    failure.includes(`File "${path}", line`) || failure.split(`${path}:`).some((rest, at) => at > 0 && /^\d/.test(rest))
  );
}
