/** What an entry would be allowed to do, worked out without starting anything or reading the keychain. */
import { resolve } from "node:path";
import type { Entry, StdioEntry } from "../config/entry.js";
import type { ServerConfig } from "../config/load.js";
import { expand, expandHome } from "../config/placeholders.js";
import { GateError } from "../errors.js";
import { derivePermissions } from "../policy/derive.js";
import { digestOf } from "../policy/digest.js";
import { isWithin } from "../policy/paths.js";
import type { Permissions } from "../policy/permissions.js";
import { locateProgram, type Program, whyUnconfinable } from "../sandbox/program.js";
import { type Context, realPath } from "./context.js";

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

export function refuseUnconfinable({ entry, program }: Assessment): void {
  const why = program && whyUnconfinable(program);
  if (!why) return;
  const hint = `To run it with all of your files and network, run soba-gate approve ${entry.id} --unsandboxed`;
  throw new GateError("sandbox_unavailable", `"${entry.id}" cannot be confined. ${why}`, hint);
}

export function workingDirectory(cwd: string, config: ServerConfig, { places }: Context): string {
  const directory = realPath(resolve(places.projectRoot, cwd));
  if (isWithin(places.projectRoot, directory)) return directory;
  const cause = `${config.place(["cwd"])}: The working directory leads outside the project.`;
  throw new GateError("config_invalid", cause, "Name a directory inside the project.");
}

export function programOf({ command, args }: StdioEntry, cwd: string, { places, env }: Context): Program {
  return locateProgram({ command, args, cwd, places, searchPath: env.PATH ?? "" });
}

/** A missing program or variable is the start's error to report; it does not stand in the way of an approval. */
function previewProgram(entry: StdioEntry, config: ServerConfig, context: Context): Program | undefined {
  const preview = (text: string): string =>
    expand(expandHome(text, context.places.home), (name) => context.env[name] ?? `\${ENV:${name}}`);
  const cwd = workingDirectory(preview(entry.cwd), config, context);
  try {
    return programOf({ ...entry, command: preview(entry.command), args: entry.args.map(preview) }, cwd, context);
  } catch (error) {
    if (error instanceof GateError && error.code === "spawn_failed") return undefined;
    throw error;
  }
}
