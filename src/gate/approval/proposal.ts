/** What an entry would be allowed to do, worked out without starting anything or reading the keychain. */

import { basename, resolve } from "node:path";
import { digestOf } from "../../base/digest.js";
import { realDisk, realPath } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import { advise, cli, type Hint } from "../../base/hint.js";
import { restrict } from "../../policy/ceiling.js";
import { launchesItself, whyUnconfinable } from "../../policy/command-line.js";
import type { Entry, StdioEntry, TrustMode } from "../../policy/config/entry.js";
import type { ServerConfig } from "../../policy/config/load.js";
import { expandEntry } from "../../policy/config/placeholders.js";
import { ruleForImage } from "../../policy/container/host-names.js";
import { derivePermissions, openable } from "../../policy/derive.js";
import type { AcceptedFlows, FlowPolicy } from "../../policy/limiting/flows.js";
import { type RequestRules, requestRulesOf } from "../../policy/limiting/requests.js";
import type { RequestedPackage } from "../../policy/packages.js";
import { isWithin } from "../../policy/paths.js";
import type { Permissions, Withheld } from "../../policy/permissions.js";
import { backendHere } from "../../sandbox/choice.js";
import { hasSandbox } from "../../sandbox/machine.js";
import type { Project } from "../project.js";
import { barred, ceilingsOf, ruleBarring } from "./ceilings.js";
import { type ContainerProposal, imageOf } from "./container.js";
import { flowPolicyFor } from "./flow-settings.js";
import type { Located } from "./program.js";
import { outsideProject, registriesOf } from "./program.js";
import { TERMS_VERSION, type Terms } from "./terms.js";
import { asItAppliesIn, fixedPaths, locateApart, withGrantsOf } from "./user-level.js";

/** What an entry would get here and now. Starting it takes an `Approved`. */
export interface Proposal {
  readonly entry: Entry;
  readonly permissions: Permissions;
  readonly requests: readonly RequestRules[];
  readonly flows: FlowPolicy;
  readonly acceptedFlows: Basis["flows"];
  readonly sandboxed: boolean;
  /** Landlock hides less than bubblewrap, so only an approval that said so covers it. */
  readonly underLandlock: boolean;
  /** Absent for a remote server, and when the program cannot be found yet. */
  readonly program: Located | undefined;
  /** Why a local server has no `program`. */
  readonly programError?: GateError;
  /** For `docker run`, unless it is to have no sandbox. */
  readonly image: ContainerProposal | undefined;
  readonly withheld: Withheld;
  /** The PATH under which the program is looked for, unless the entry has its own. */
  readonly searchPath: string;
  readonly terms: Terms;
  readonly digest: string;
  /** A digest of the command line. Private homes and "always" answers belong to it. */
  readonly commandDigest: string;
  /** Whether it is one of the user's own servers, for every project. */
  readonly personal: boolean;
  /** The rule of a ceiling that keeps it from running, if there is one. */
  barredBy(program?: Located, trustMode?: TrustMode): string | undefined;
}

/** What an approval settles besides the entry. */
export interface Basis {
  readonly withheld?: Withheld;
  readonly unsandboxed?: boolean;
  readonly searchPath?: string;
  /** The `flows` of the project's config, once the user has been shown it. */
  readonly flows?: AcceptedFlows;
}

type Lookup = Pick<Proposal, "permissions" | "withheld" | "searchPath">;

export function propose(config: ServerConfig, project: Project, basis: Basis = {}): Proposal {
  if (config.error) throw config.error;
  const { withheld = [], unsandboxed, searchPath: given = project.env.PATH ?? "" } = basis;
  const { places, personal } = project;
  const { place } = config;
  const here = personal ? withGrantsOf(config, places) : config;
  const image = unsandboxed ? undefined : imageOf(here, project);
  const entry = image?.entry ?? (here.entry as Entry);
  // The terms are the same in every project.
  const written = here === config ? entry : ((image?.entry && imageOf(config, project)?.entry) ?? config.entry);
  // It is stored with the approval, which for such a server also serves other projects.
  const searchPath = personal
    ? outsideProject({ cwd: places.projectRoot, places, searchPath: given, env: project.env, withheld }).searchPath
    : given;
  const ceilings = ceilingsOf(project);
  const applying = personal ? asItAppliesIn(entry, places, config) : entry;
  const surroundings = { places, realPath, list: realDisk.list, place };
  const own = image?.permissions ?? derivePermissions(applying, surroundings, withheld);
  const local = entry.transport === "stdio";
  const found =
    local && !image ? preview(entry, { permissions: own, withheld, searchPath }, config, project) : undefined;
  const program = found instanceof GateError ? undefined : found;
  // An env file is a `read` grant, so it is shown, bound and held to the trust mode as one.
  const envFiles = (program?.envFiles ?? []).map((file) =>
    openable(file, [], { ...surroundings, trustMode: own.trustMode, place: () => place(["args"]) }),
  );
  const permissions = restrict({ ...own, read: [...own.read, ...envFiles] }, ceilings);
  const registries = registriesOf(program);
  const origin = image ? "registry" : local ? (program?.origin ?? "unknown") : "remote";
  const paths = (key: "read" | "write"): readonly string[] =>
    personal ? fixedPaths(written, key, places) : permissions[key];
  const filledIn = image?.container?.filledIn ?? {};
  const bound = Object.keys(filledIn).length > 0 ? { filledIn } : {};
  const terms: Terms = {
    version: TERMS_VERSION,
    entry: written,
    read: [...paths("read"), ...(personal ? envFiles : [])],
    write: paths("write"),
    origin,
    ...bound,
    ...(registries.length > 0 && { registries }),
    ...(withheld.length > 0 && { withheld }),
  };
  const command = digestOf(local ? [entry.command, entry.args, entry.cwd, ...Object.values(bound)] : [entry.url]);
  const sandboxed = local && !unsandboxed;
  const packagesRunBy = (running: Located | undefined): RequestedPackage[] => {
    if (image?.container) return [{ name: image.container.reference.name }];
    return running && ceilings.length > 0 ? project.programs.packagesIn(running) : [];
  };
  const barredBy = (running = program, trustMode = permissions.trustMode): string | undefined =>
    ruleBarring(ceilings, {
      permissions: { ...permissions, trustMode },
      unsandboxed: local && !sandboxed,
      packages: packagesRunBy(running),
    });
  return {
    entry,
    permissions,
    requests: requestRulesOf(entry, place).map((rules) =>
      image ? { ...rules, host: ruleForImage(rules.host) } : rules,
    ),
    flows: flowPolicyFor(config, project, basis.flows, ceilings),
    acceptedFlows: basis.flows,
    sandboxed,
    underLandlock: sandboxed && backendHere(project.env) === "landlock",
    personal,
    program,
    programError: found instanceof GateError ? found : undefined,
    image,
    withheld,
    searchPath,
    terms,
    digest: digestOf(terms),
    commandDigest: command,
    barredBy,
  };
}

/** Finds the program of an entry whose placeholders are expanded. */
export function locate(
  entry: StdioEntry,
  { permissions: { write }, withheld, searchPath }: Lookup,
  config: ServerConfig,
  project: Project,
): Located {
  const { places, env, programs } = project;
  const { place } = config;
  const cwd = realPath(resolve(places.projectRoot, entry.cwd));
  if (!isWithin(places.projectRoot, cwd)) {
    const cause = `${place(["cwd"])}: The working directory leads outside the project.`;
    throw new GateError("config_invalid", cause, "Name a directory inside the project.");
  }
  const search = { cwd, places, env, withheld, searchPath: entry.env.PATH ?? searchPath };
  const program = project.personal
    ? locateApart(entry, search, project, config)
    : programs.locate(entry.command, entry.args, search);
  const rewritable = (path: string): boolean => write.some((granted) => isWithin(granted, realPath(path)));
  if (program.origin !== "project" && !program.chain.some(rewritable)) return { ...program, entry, search };
  // A tool on the user's own PATH goes by its name, so that upgrading it keeps the approval.
  const tools = program.chain.flatMap((path) => {
    const tool = programs.findExecutable(basename(path), outsideProject(search));
    return tool?.path === path && !rewritable(path) ? tool : [];
  });
  const others = program.mounts.filter(
    (path) => !isWithin(places.projectRoot, path) && !tools.some(({ mounts }) => mounts.includes(path)),
  );
  return { ...program, entry, search, brings: [...tools.map(({ path }) => basename(path)), ...others] };
}

export function refuseBarred(proposal: Proposal, program = proposal.program): void {
  const rule = proposal.barredBy(program);
  if (rule !== undefined) throw barred(proposal.entry.id, rule);
}

export function refuseUnconfinable(proposal: Proposal): void {
  const { entry, sandboxed } = proposal;
  if (entry.transport !== "stdio" || !sandboxed) return;
  if (launchesItself(entry)) {
    throw new GateError(
      "server_disabled",
      `"${entry.id}" launches soba-gate itself, so it is left out.`,
      "Keep that entry in your agent's config only.",
    );
  }
  const refusal = unconfinable(proposal);
  if (refusal) throw refusal;
}

/** Why an entry that is to have a sandbox can have none. `instead` is the command that would do without. */
export function unconfinable(
  { entry, sandboxed, image }: Proposal,
  instead: string | Hint = cli(`approve ${entry.id} --unsandboxed`),
): GateError | undefined {
  if (entry.transport !== "stdio" || !sandboxed) return undefined;
  const ofEntry = image ? image.refusal?.message : whyUnconfinable(entry.command);
  const why =
    ofEntry ??
    (hasSandbox() ? undefined : `That needs Linux on x64 or arm64; this is ${process.platform} on ${process.arch}.`);
  if (!why) return undefined;
  const { code = "sandbox_unavailable", hint: first } = image?.refusal ?? {};
  const hint = advise`To run it with all of your files and network, run ${instead}`;
  return new GateError(code, `"${entry.id}" cannot be confined. ${why}`, first ? advise`${first} ${hint}` : hint);
}

/** A missing program or variable is the start's error to report; it does not stand in the way of an approval. */
function preview(entry: StdioEntry, lookup: Lookup, config: ServerConfig, project: Project): Located | GateError {
  const expanded = expandEntry(entry, (name) => project.exported[name] ?? `\${ENV:${name}}`, project.places.home);
  try {
    return locate(expanded, lookup, config, project);
  } catch (error) {
    if (error instanceof GateError && error.code === "spawn_failed") return error;
    throw error;
  }
}
