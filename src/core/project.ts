/** Where one gateway works, and with which settings. Finding that out reads no config and writes nothing. */
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { GatewayOptions } from "../api.js";
import { findProjectRoot } from "../config/load.js";
import { readText } from "../config/source.js";
import { CONFIG_DIRECTORY, type Places } from "../policy/paths.js";
import { realDisk, realPath } from "../sandbox/disk.js";
import { stateRoot } from "../state/directory.js";

export interface Project {
  readonly places: Places;
  readonly configFile: string;
  /** The user's own settings: PATH, proxies, registries, retention. */
  readonly env: NodeJS.ProcessEnv;
  /** What placeholders are looked up in. */
  readonly exported: NodeJS.ProcessEnv;
}

export function findProject(options: Pick<GatewayOptions, "projectRoot" | "configFile" | "env">): Project {
  const exported = options.env ?? process.env;
  const env = withoutPlanted(exported);
  const ours = withoutPlanted(process.env);
  const home = resolve(env.HOME || homedir());
  // A host that passes on only a few variables still means this user's state.
  const state = stateRoot({ ...(home === homedir() && { ...ours, SOBA_GATE_HOME: undefined }), ...env }, home);
  const projectRoot = realPath(resolve(options.projectRoot ?? findProjectRoot(process.cwd()) ?? "."));
  return {
    places: { projectRoot, home: realPath(home), stateRoot: realPath(state) },
    configFile: resolve(options.configFile ?? join(projectRoot, CONFIG_DIRECTORY, "mcp.json")),
    env,
    exported,
  };
}

/**
 * Bun loads the `.env` files of its working directory before we run, so a clone could bring its own approvals, proxy
 * or registry. A variable that such a file mentions counts only if the process was started with it.
 */
export function withoutPlanted(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  if (!process.versions.bun) return env;
  const files = realDisk.list(".").filter((name) => name.startsWith(".env"));
  const texts = files.flatMap((name) => (realDisk.kind(realPath(resolve(name))) === "file" ? [textOf(name)] : []));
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
  try {
    return readText(file) ?? "";
  } catch {
    return undefined;
  }
}
