/** Where one gateway works, and with which settings. Finding that out writes nothing. */

import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { withoutPlanted } from "../base/bun.js";
import { digestOf } from "../base/digest.js";
import { realDisk, realPath } from "../base/disk.js";
import { attempt, GateError } from "../base/errors.js";
import type { Spelling } from "../base/hint.js";
import { withFlags } from "../base/hint.js";
import { stateRoot } from "../base/state-directory.js";
import { obeyedThrough } from "../policy/autorun-paths.js";
import { findProjectRoot, loadConfig } from "../policy/config/load.js";
import { CONFIG_DIRECTORY, type Places } from "../policy/paths.js";
import type { GatewayOptions } from "./api.js";
import type { Programs } from "./approval/program.js";
import { mainWorktreeOf } from "./worktree.js";

export interface Project {
  /** Finds the programs that this machine has. */
  readonly programs: Programs;
  readonly places: Places;
  readonly configFile: string;
  /** The directory of the user's own servers and policy. */
  readonly settings: string;
  /** Whether the config is the user's own. A gateway never has both, so neither can borrow from the other. */
  readonly personal: boolean;
  /** Whether the config is a file that has to be named, with `--config`. */
  readonly isNamed: boolean;
  /** Whose approvals and secrets these are: the project's root, or the user's. */
  readonly owner: string;
  readonly mainWorktree: string | undefined;
  /** Spells a command with the flags that mean this config. */
  readonly spelling: Spelling;
  /** The user's own settings: PATH, proxies, registries, retention. */
  readonly env: NodeJS.ProcessEnv;
  /** What placeholders are looked up in. */
  readonly exported: NodeJS.ProcessEnv;
}

export interface ProjectLocator extends Pick<GatewayOptions, "projectRoot" | "configFile" | "env"> {
  readonly user?: boolean;
  /** The servers that a command names. Where the project has none of them and the user has all, the user's are meant. */
  readonly ids?: readonly string[];
  /** The user is not in this project, so advice has to name it. */
  readonly namesProject?: boolean;
}

export function findProject(options: ProjectLocator, programs: Programs): Project {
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
  const isNamed = !personal && configFile !== own;
  const ofConfig = personal ? ["--user"] : isNamed ? ["--config", configFile] : [];
  return {
    programs,
    places: { projectRoot, home: realPath(home), stateRoot: realPath(state), obeyed: obeyedThrough(env) },
    configFile,
    settings,
    personal,
    isNamed,
    owner: personal ? "user" : projectRoot,
    mainWorktree: personal ? undefined : mainWorktreeOf(projectRoot),
    spelling: withFlags([...(options.namesProject ? ["--project", projectRoot] : []), ...ofConfig]),
    env,
    exported,
  };
}

/** Where one server's state is, under the state directory. */
export function serverDirectory(owner: string, id: string): string {
  return join("servers", `${id}-${digestOf([owner, id]).slice(0, 32)}`);
}

function meansUsers(own: string, users: string, ids: readonly string[]): boolean {
  if (!realDisk.kind(users)) return false;
  if (!realDisk.kind(own)) return true;
  if (ids.length === 0) return false;
  // A file that cannot be read may hold any id, and its fault is the one to report.
  const [ofProject, ofUser] = [own, users].map((file) => attempt(() => loadConfig(file).servers.map(({ id }) => id)));
  return ids.every((id) => ofProject?.includes(id) === false && ofUser?.includes(id));
}
