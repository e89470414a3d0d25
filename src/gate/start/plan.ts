/** Gathers all that goes into one server's sandbox. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, extname, resolve } from "node:path";
import { crowdNotices } from "../../advice/words/surroundings.js";
import { realDisk, realPath, strictDisk } from "../../base/disk.js";
import { errnoOf, GateError, messageOf } from "../../base/errors.js";
import { privateDirectory } from "../../base/state-directory.js";
import { mapValues } from "../../base/values.js";
import type { Launch } from "../../install/launch.js";
import type { StdioEntry } from "../../policy/config/entry.js";
import { expandHome } from "../../policy/config/placeholders.js";
import type { Places } from "../../policy/paths.js";
import { confinedEnvironment, trustedCertificates } from "../../sandbox/environment.js";
import { apartFromProject } from "../../sandbox/inside/apart.js";
import type { Saves } from "../../sandbox/inside/home.js";
import { currentUser } from "../../sandbox/machine.js";
import { ownCode, ownRuntime } from "../../sandbox/own-code.js";
import { type Mount, type Plan, type PlanRequest, planSandbox } from "../../sandbox/plan.js";
import { Examiner, type Findings } from "../../sandbox/project/examine.js";
import type { Depth } from "../../sandbox/project/tree.js";
import { SANDBOX_HOME } from "../../sandbox/system.js";
import type { Approved } from "../approval/approvals.js";
import type { StandingIn } from "../network/stand-ins.js";
import type { Using } from "./connector.js";
import { likeHome } from "./home-environment.js";

interface Prepared {
  readonly entry: StdioEntry;
  readonly launch: Launch;
  readonly cwd: string;
  readonly standing: StandingIn | undefined;
}

/** Version 1 of the terms has only a plan. */
export interface Planned {
  readonly plan: Plan;
  readonly examined?: { readonly examiner: Examiner; readonly findings: Findings };
  /** The server's TMPDIR, and where copies of its files go. */
  readonly temporary?: string;
  readonly saves?: Saves | undefined;
}

type Planning = Using<"project" | "store" | "sanitizer" | "exposedNeighbours">;

export function planFor(parts: Planning, approved: Approved, prepared: Prepared, depth: Depth): Planned {
  const { project, store, sanitizer } = parts;
  const { places } = project;
  // It must exist to be hidden.
  privateDirectory(places.stateRoot);
  for (const path of approved.permissions.write) createIfMissing(path, prepared.entry, places);
  const keptHome = approved.permissions.keepsHome ? store.homes.create(approved.command) : undefined;
  const basic = requestFor(parts, approved, prepared, keptHome);
  const planned = (request: PlanRequest, closed: readonly string[] = [], whole: readonly string[] = []): Plan => {
    const plan = planSandbox(request, realDisk, strictDisk);
    for (const notice of crowdNotices(plan, places, closed, whole)) sanitizer.notice(notice);
    return plan;
  };
  if (approved.version === 1) return { plan: planned(basic) };

  const { request, hooksPaths, temporary, saves } = likeHome(parts, approved, prepared.entry, basic, keptHome);
  const permissions = { ...approved.permissions, ...request.permissions };
  const examiner = new Examiner(
    { places, permissions, patterns: prepared.entry.permissions.hide ?? [], hooksPaths },
    true,
  );
  const findings = examiner.look(depth);
  const { masks, crowded, whole, partlyHidden } = examiner.masksFor(findings);
  const masked = (wanted: string): string[] => masks.flatMap(([path, how]) => (how === wanted ? path : []));
  const guarded = {
    ...request,
    hide: [
      ...request.hide,
      ...masked("hide").filter((path) => !findings.censored.has(path) || findings.secrets.includes(path)),
    ],
    guard: [...request.guard, ...masked("guard")],
    censored: findings.censored,
    crowded: [...crowded, ...partlyHidden],
  };
  const plan = planned(guarded, findings.closed, [...whole, ...crowded.map(([directory]) => directory)]);
  return { plan, examined: { examiner, findings }, temporary, saves };
}

function requestFor(
  { project, exposedNeighbours }: Planning,
  approved: Approved,
  { entry, launch, cwd, standing }: Prepared,
  keptHome: string | undefined,
): PlanRequest {
  const { places, env, configFile, settings } = project;
  const { permissions, personal } = approved;
  const disguise = standing?.disguise ?? ((text: string): string => text);
  const certificates = trustedCertificates(
    permissions.trustMode === "safe" ? {} : env,
    standing?.interceptor.certificate,
  );
  const home: Mount[] = keptHome ? [{ kind: "write", path: SANDBOX_HOME, source: keptHome }] : [];
  const granted = [...(entry.permissions.read ?? []), ...(entry.permissions.write ?? [])];
  const runtime = ownRuntime(places);
  const asWritten = {
    args: launch.args.map(disguise),
    env: {
      ...confinedEnvironment(env, launch.chain),
      ...certificates.env,
      ...launch.env,
      ...mapValues(entry.env, disguise),
    },
    cwd,
  };
  const { args, ...command } = personal && !launch.cwd ? apartFromProject(asWritten, launch.chain) : asWritten;
  return {
    permissions,
    places,
    toolchain: [...launch.mounts, ...runtime],
    aliases: [...launch.chain, process.execPath, ...granted.map((path) => absolute(path, places))],
    hide: [configFile, settings],
    guard: [...ownCode(), ...runtime, ...exposedNeighbours(approved).flatMap(({ code }) => code)],
    own: [...home, ...certificates.mounts, ...(launch.own ?? [])],
    argv: [launch.path, ...args],
    ...command,
    user: currentUser(),
  };
}

/** A name with an extension is a file's, unless it was written with a final slash. */
function createIfMissing(path: string, { permissions }: StdioEntry, places: Places): void {
  if (realDisk.kind(path)) return;
  const asFolder = permissions.write?.some((each) => each.endsWith("/") && realPath(absolute(each, places)) === path);
  const isFile = !asFolder && /^\.[a-z][a-z\d]+$/i.test(extname(path));
  try {
    mkdirSync(isFile ? dirname(path) : path, { recursive: true });
    if (isFile) writeFileSync(path, "", { flag: "wx" });
  } catch (error) {
    if (errnoOf(error) === "EEXIST" && realDisk.kind(path)) return;
    throw new GateError(
      "config_invalid",
      `A "write" path cannot be created: ${messageOf(error)}`,
      "Create it, or remove the grant.",
    );
  }
}

function absolute(written: string, { projectRoot, home }: Places): string {
  return resolve(projectRoot, expandHome(written, home));
}
