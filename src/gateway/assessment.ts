/** What an entry would be allowed to do, worked out without starting anything or reading the keychain. */
import { resolve } from "node:path";
import type { Entry, StdioEntry } from "../config/entry.js";
import type { ServerConfig } from "../config/load.js";
import { expandEntry } from "../config/placeholders.js";
import { GateError } from "../errors.js";
import { derivePermissions } from "../policy/derive.js";
import { digestOf } from "../policy/digest.js";
import { isWithin } from "../policy/paths.js";
import type { Permissions } from "../policy/permissions.js";
import { realPath } from "../sandbox/disk.js";
import type { Search } from "../sandbox/programs/executable.js";
import { locateProgram, type Program, whyUnconfinable } from "../sandbox/programs/program.js";
import type { Context } from "./context.js";

/** What an approval is bound to. Adding a field here, or a default to `Entry`, would void every stored approval. */
export interface Terms {
  readonly entry: Entry;
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly origin: Program["origin"] | "remote" | "unknown";
}

export interface Assessment {
  readonly entry: Entry;
  readonly permissions: Permissions;
  /** Absent for a remote server, and when the program cannot be found yet. */
  readonly program: Program | undefined;
  readonly terms: Terms;
  readonly digest: string;
  /** Identifies what is run. Private homes and "always" answers belong to it. */
  readonly command: string;
}

export function assess(config: ServerConfig, context: Context): Assessment {
  if (config.error) throw config.error;
  const { entry } = config;
  const permissions = derivePermissions(entry, { places: context.places, realPath, place: config.place });
  const program = entry.transport === "stdio" ? previewProgram(entry, config, context) : undefined;
  const origin = entry.transport === "stdio" ? (program?.origin ?? "unknown") : "remote";
  const terms: Terms = { entry, read: permissions.read, write: permissions.write, origin };
  const command = digestOf(entry.transport === "stdio" ? [entry.command, entry.args, entry.cwd] : [entry.url]);
  return { entry, permissions, program, terms, digest: digestOf(terms), command };
}

export function refuseUnconfinable({ entry }: Assessment): void {
  if (entry.transport !== "stdio") return;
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

/** Where an expanded entry's command is looked for. */
export function searchFor({ cwd, env: own }: StdioEntry, config: ServerConfig, { places, env }: Context): Search {
  const directory = realPath(resolve(places.projectRoot, cwd));
  if (isWithin(places.projectRoot, directory))
    return { cwd: directory, places, searchPath: own.PATH ?? env.PATH ?? "" };
  const cause = `${config.place(["cwd"])}: The working directory leads outside the project.`;
  throw new GateError("config_invalid", cause, "Name a directory inside the project.");
}

/** A missing program or variable is the start's error to report; it does not stand in the way of an approval. */
function previewProgram(entry: StdioEntry, config: ServerConfig, context: Context): Program | undefined {
  const preview = expandEntry(entry, (name) => context.env[name] ?? `\${ENV:${name}}`, context.places.home);
  const search = searchFor(preview, config, context);
  try {
    return locateProgram(preview.command, preview.args, search);
  } catch (error) {
    if (error instanceof GateError && error.code === "spawn_failed") return undefined;
    throw error;
  }
}

export function launchesItself({ command, args }: Pick<StdioEntry, "command" | "args">): boolean {
  return args.includes("serve") && [command, ...args].some((word) => /(^|[\\/])soba-gate(\.js|@[^/]*)?$/.test(word));
}
