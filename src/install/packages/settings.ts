/** Where packages come from. Only the user's own files and environment say so, never the project's. */

import { resolve } from "node:path";
import { parse } from "smol-toml";
import { realPath } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import { readText } from "../../base/text-file.js";
import { mountsProject } from "../../policy/derive.js";
import { isWithin, type Places } from "../../policy/paths.js";

export interface RegistrySettings {
  /** The package manager's config files, by their path in the sandbox, and its variables: only what bears on an install. */
  readonly files: Readonly<Record<string, string>>;
  readonly env: Readonly<Record<string, string>>;
  /** The same files with no credential in them. */
  readonly publicFiles: Readonly<Record<string, string>>;
  readonly credentials: readonly string[];
  readonly urls: readonly string[];
  /** What the gateway's own connections to the registry should see: a proxy, a CA file. */
  readonly networkEnv: NodeJS.ProcessEnv;
  readonly runsScripts: boolean;
}

/** The project, and the one around it that `npm run` was started in. */
export function projectsAround(env: NodeJS.ProcessEnv, places: Places): string[] {
  const directories = [...(mountsProject({ places }) ? [places.projectRoot] : []), env.npm_config_local_prefix ?? []];
  return directories.flat().filter((directory) => !isWithin(directory, places.home));
}

/** A path from the user's settings, unless it leads into a project. A relative one would. */
export function ownFile(written: string, env: NodeJS.ProcessEnv, places: Places): string | undefined {
  const path = resolve(places.projectRoot, written.replace(/^~(?=\/)/, places.home));
  const inside = (directory: string): boolean => isWithin(directory, path) || isWithin(directory, realPath(path));
  return projectsAround(env, places).some(inside) ? undefined : path;
}

export function readToml(file: string): Record<string, unknown> {
  const text = readText(file) ?? "";
  try {
    return parse(text);
  } catch {
    // The parser's message quotes the line, which may hold a token.
    throw new GateError(
      "config_invalid",
      `${file} is not valid TOML.`,
      "Correct it: it says where packages come from.",
    );
  }
}

export function urlsIn(text: string): string[] {
  return text.match(/https?:\/\/[^\s"']+/g) ?? [];
}

export function loginsIn(text: string): string[] {
  return [...text.matchAll(/:\/\/(?:[^\s/@:]*:)?([^\s/@]+)@/g)].map((match) => match[1] as string);
}

export function withoutLogin(text: string): string {
  return text.replace(/(?<=:\/\/)[^\s/@]+@/g, "");
}
