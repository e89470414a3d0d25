/** What an entry would be allowed to do, worked out without starting anything or reading the keychain. */
import { basename, resolve } from "node:path";
import type { Entry, StdioEntry } from "../config/entry.js";
import type { ServerConfig } from "../config/load.js";
import { expandEntry } from "../config/placeholders.js";
import type { Project } from "../core/project.js";
import { GateError } from "../errors.js";
import { derivePermissions } from "../policy/derive.js";
import { digestOf } from "../policy/digest.js";
import { isWithin } from "../policy/paths.js";
import { CURRENT_TERMS, type Permissions, type TermsVersion } from "../policy/permissions.js";
import { realPath } from "../sandbox/disk.js";
import { findExecutable, type Search } from "../sandbox/programs/executable.js";
import { locateProgram, outsideProject, type Program, whyUnconfinable } from "../sandbox/programs/program.js";
import { type Terms, termsOf } from "./terms.js";

/** It can be described. It cannot be launched: that takes an `Approved`. */
export interface Proposal {
  readonly entry: Entry;
  readonly permissions: Permissions;
  readonly sandboxed: boolean;
  /** Absent for a remote server, and when the program cannot be found yet. */
  readonly program: Located | undefined;
  readonly version: TermsVersion;
  readonly terms: Terms;
  readonly digest: string;
  /** Identifies what is run. Private homes and "always" answers belong to it. */
  readonly command: string;
}

export interface Located extends Program {
  readonly search: Search;
  /** For a program that a server could rewrite: the tools and paths that its shebangs and symlinks bring in. */
  readonly brings?: string[];
}

export interface Basis {
  readonly termsVersion?: TermsVersion;
  readonly unsandboxed?: boolean;
}

export function propose(config: ServerConfig, project: Project, basis: Basis = {}): Proposal {
  if (config.error) throw config.error;
  const { entry, place } = config;
  const { termsVersion: version = CURRENT_TERMS, unsandboxed } = basis;
  const permissions = derivePermissions(entry, { places: project.places, realPath, place }, version);
  const local = entry.transport === "stdio";
  const program = local ? preview(entry, permissions, config, project) : undefined;
  const origin = local ? (program?.origin ?? "unknown") : "remote";
  const terms = termsOf(version, { entry, read: permissions.read, write: permissions.write, origin });
  const command = digestOf(local ? [entry.command, entry.args, entry.cwd] : [entry.url]);
  const sandboxed = local && !unsandboxed;
  return { entry, permissions, sandboxed, program, version, terms, digest: digestOf(terms), command };
}

/** Finds the program of an entry whose placeholders are expanded. */
export function locate(
  entry: StdioEntry,
  { write }: Permissions,
  { place }: Pick<ServerConfig, "place">,
  { places, env }: Project,
): Located {
  const cwd = realPath(resolve(places.projectRoot, entry.cwd));
  if (!isWithin(places.projectRoot, cwd)) {
    const cause = `${place(["cwd"])}: The working directory leads outside the project.`;
    throw new GateError("config_invalid", cause, "Name a directory inside the project.");
  }
  const search = { cwd, places, searchPath: entry.env.PATH ?? env.PATH ?? "" };
  const program = locateProgram(entry.command, entry.args, search);
  const rewritable = (path: string): boolean => write.some((granted) => isWithin(granted, realPath(path)));
  if (program.origin !== "project" && !program.chain.some(rewritable)) return { ...program, search };
  // A tool on the user's own PATH goes by its name, so that upgrading it keeps the approval.
  const tools = program.chain.flatMap((path) => {
    const tool = findExecutable(basename(path), outsideProject(search));
    return tool?.path === path && !rewritable(path) ? tool : [];
  });
  const others = program.mounts.filter(
    (path) => !isWithin(places.projectRoot, path) && !tools.some(({ mounts }) => mounts.includes(path)),
  );
  return { ...program, search, brings: [...tools.map(({ path }) => basename(path)), ...others] };
}

export function refuseUnconfinable({ entry, sandboxed }: Proposal): void {
  if (entry.transport !== "stdio" || !sandboxed) return;
  if (launchesItself(entry)) {
    throw new GateError(
      "server_disabled",
      `"${entry.id}" launches soba-gate itself, so it is left out.`,
      "Keep that entry in your host's config only.",
    );
  }
  const why = whyUnconfinable(entry.command);
  if (!why) return;
  const hint = `To run it with all of your files and network, run soba-gate approve ${entry.id} --unsandboxed`;
  throw new GateError("sandbox_unavailable", `"${entry.id}" cannot be confined. ${why}`, hint);
}

export function launchesItself({ command, args }: Pick<StdioEntry, "command" | "args">): boolean {
  return args.includes("serve") && [command, ...args].some((word) => /(^|[\\/])soba-gate(\.js|@[^/]*)?$/.test(word));
}

/** A missing program or variable is the start's error to report; it does not stand in the way of an approval. */
function preview(
  entry: StdioEntry,
  permissions: Permissions,
  config: ServerConfig,
  project: Project,
): Located | undefined {
  const expanded = expandEntry(entry, (name) => project.exported[name] ?? `\${ENV:${name}}`, project.places.home);
  try {
    return locate(expanded, permissions, config, project);
  } catch (error) {
    if (error instanceof GateError && error.code === "spawn_failed") return undefined;
    throw error;
  }
}
