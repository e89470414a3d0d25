/** Where one gateway works, and with which settings. Finding that out writes nothing. */
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { kindBehind, realDisk, realPath } from "../base/disk.js";
import { attempt, GateError } from "../base/errors.js";
import { stateRoot } from "../base/state-directory.js";
import { findProjectRoot, loadConfig } from "../policy/config/load.js";
import { readText } from "../policy/config/source.js";
import { obeyedThrough } from "../policy/obeyed.js";
import { CONFIG_DIRECTORY, type Places } from "../policy/paths.js";
import type { GatewayOptions } from "./api.js";
import { mainWorktreeOf } from "./worktree.js";

export interface Project {
  readonly places: Places;
  readonly configFile: string;
  /** The directory of the user's own servers and policy. */
  readonly settings: string;
  /** Whether the config is the user's own. A gateway never has both, so neither can borrow from the other. */
  readonly personal: boolean;
  /** Whose approvals and secrets these are: the project's root, or the user's. */
  readonly owner: string;
  readonly mainWorktree: string | undefined;
  /** What a command needs in order to mean this config. */
  readonly flags: readonly string[];
  /** The user's own settings: PATH, proxies, registries, retention. */
  readonly env: NodeJS.ProcessEnv;
  /** What placeholders are looked up in. */
  readonly exported: NodeJS.ProcessEnv;
}

export interface Whereabouts extends Pick<GatewayOptions, "projectRoot" | "configFile" | "env"> {
  readonly user?: boolean;
  /** The servers that a command names. Where the project has none of them and the user has all, the user's are meant. */
  readonly ids?: readonly string[];
}

export function findProject(options: Whereabouts): Project {
  const exported = options.env ?? process.env;
  const env = withoutPlanted(exported);
  const ours = withoutPlanted(process.env);
  const home = resolve(env.HOME || homedir());
  // A host that passes on only a few variables still means this user's state.
  const state = stateRoot({ ...(home === homedir() && { ...ours, SOBA_GATE_HOME: undefined }), ...env }, home);
  const projectRoot = realPath(resolve(options.projectRoot ?? findProjectRoot(process.cwd()) ?? "."));
  const settings = resolve(env.XDG_CONFIG_HOME || join(home, ".config"), "soba-gate");
  const own = join(projectRoot, CONFIG_DIRECTORY, "mcp.json");
  const users = join(settings, "mcp.json");
  if (options.user && options.configFile !== undefined)
    throw new GateError("usage", "--user and --config name different files.", "Give one of the two.");
  const personal = options.user ?? (options.configFile === undefined && meansUsers(own, users, options.ids ?? []));
  const configFile = resolve(options.configFile ?? (personal ? users : own));
  return {
    places: { projectRoot, home: realPath(home), stateRoot: realPath(state), obeyed: obeyedThrough(env) },
    configFile,
    settings,
    personal,
    owner: personal ? "user" : projectRoot,
    mainWorktree: personal ? undefined : mainWorktreeOf(projectRoot),
    flags: personal ? ["--user"] : configFile === own ? [] : ["--config", configFile],
    env,
    exported,
  };
}

function meansUsers(own: string, users: string, ids: readonly string[]): boolean {
  if (!realDisk.kind(users)) return false;
  if (!realDisk.kind(own)) return true;
  if (ids.length === 0) return false;
  // A file that cannot be read may hold any id, and its fault is the one to report.
  const [ofProject, ofUser] = [own, users].map((file) => attempt(() => loadConfig(file).servers.map(({ id }) => id)));
  return ids.every((id) => ofProject?.includes(id) === false && ofUser?.includes(id));
}

/**
 * Bun loads the `.env` files of its working directory before we run, so a clone could bring its own approvals, proxy
 * or registry. A variable that such a file mentions counts only if the process was started with it.
 */
export function withoutPlanted(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  if (!process.versions.bun) return env;
  const files = realDisk.list(".").filter((name) => name.startsWith(".env"));
  const texts = files.flatMap((name) => (kindBehind(resolve(name)) === "file" ? [textOf(name)] : []));
  const mentioned = (name: string): boolean => texts.some((text) => text?.includes(name) ?? true);
  const initial = `\0${textOf("/proc/self/environ")}`;
  return Object.fromEntries(
    Object.entries(env).filter(
      ([name, value]) => !mentioned(name) || initial.includes(`\0${name}=`) || value !== process.env[name],
    ),
  );
}

/** Undefined for what cannot be read as text, which may then hold anything. */
function textOf(file: string): string | undefined {
  return attempt(() => readText(file) ?? "");
}
