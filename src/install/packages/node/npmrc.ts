/** The user's npm settings, from npm's own sources in npm's own order, less whatever a project has put there. */

import { dirname, join } from "node:path";
import { parse } from "ini";
import { realPath } from "../../../base/disk.js";
import { readText } from "../../../base/text-file.js";
import type { Places } from "../../../policy/paths.js";
import { ownFile, projectsAround } from "../settings.js";

export type Npmrc = Record<string, unknown>;

/** Where npm is: `prefix` holds Node, and `builtIn` is the file with a distribution's own defaults. */
export interface NpmLocation {
  readonly prefix: string;
  readonly builtIn?: string;
}

export function npmLocation(node: string, npm: string | undefined): NpmLocation {
  return { prefix: dirname(dirname(realPath(node))), builtIn: npm && join(realPath(npm), "../../npmrc") };
}

/** Two ways to say one thing, so a source that has either overrides both. */
const AGE_KEYS = ["before", "min-release-age"];

export function userNpmrc(
  env: NodeJS.ProcessEnv,
  places: Places,
  npm: NpmLocation,
): { files: Npmrc; variables: Npmrc } {
  const read = (file: string | undefined): Npmrc => expanded(parse((file && readText(file)) ?? ""), env);
  const own = (written: unknown): string | undefined => (written ? ownFile(String(written), env, places) : undefined);
  const projects = projectsAround(env, places).map((directory) => read(join(directory, ".npmrc")));
  const believed = Object.entries(env).filter(
    ([name, value]) => /^npm_config_/i.test(name) && value && !planted(name, projects, env),
  );
  const variables = expanded(
    Object.fromEntries(believed.map(([name, value]) => [keyOf(name.slice("npm_config_".length)), value])),
    env,
  );

  const builtIn = read(npm.builtIn);
  const user = read(own(variables.userconfig) ?? join(places.home, ".npmrc"));
  const { globalconfig, prefix } = { ...builtIn, ...user, ...variables };
  const global = read(own(globalconfig) ?? join(own(prefix ?? env.PREFIX) ?? npm.prefix, "etc/npmrc"));
  // The one thing that a project may say, since it only takes away.
  const cautious = projects.some((project) => isOn(project["ignore-scripts"])) ? { "ignore-scripts": true } : {};
  return { files: layered(builtIn, global, user, cautious), variables };
}

/** Later sources win. */
export function layered(...sources: Npmrc[]): Npmrc {
  return sources.reduce((below, source) => {
    const overridden = AGE_KEYS.some((key) => key in source) ? AGE_KEYS : [];
    return { ...Object.fromEntries(Object.entries(below).filter(([key]) => !overridden.includes(key))), ...source };
  }, {});
}

/** To npm a switch is on whatever it is set to, even nothing or 0, except these words. */
export function isOn(value: unknown): boolean {
  return !["false", "null", "undefined"].includes(String(value).trim());
}

/** `npm run` and `npx` export, in lower case, what the project's .npmrc sets or loads, as if the user had. */
function planted(name: string, projects: readonly Npmrc[], env: NodeJS.ProcessEnv): boolean {
  const key = keyOf(name.slice("npm_config_".length));
  if (!name.startsWith("npm_config_") || (key === "ignore-scripts" && isOn(env[name]))) return false;
  const underNpm = Boolean(env.npm_execpath || env.npm_config_local_prefix);
  const bare = (value: unknown): string => String(value).replace(/\/$/, "");
  return projects
    .flatMap((project) => Object.entries(project))
    .some(([written, value]) =>
      underNpm
        ? [key, "userconfig", "globalconfig", "prefix"].includes(keyOf(written))
        : keyOf(written) === key && bare(value) === bare(env[name]),
    );
}

function keyOf(name: string): string {
  return name.startsWith("//") ? name : name.replace(/(?!^)_/g, "-").toLowerCase();
}

/** `${NAME}` stays as it is when the variable is not set, and `${NAME?}` becomes nothing. */
function expanded(settings: Npmrc, env: NodeJS.ProcessEnv): Npmrc {
  const expand = (text: string): string =>
    text
      .trim()
      .replace(
        /(?<!\\)\$\{([^${}?]+)(\?)?\}/g,
        (whole, name: string, optional) => env[name] ?? (optional ? "" : whole),
      );
  return Object.fromEntries(
    Object.entries(settings).map(([key, value]) => [expand(key), typeof value === "string" ? expand(value) : value]),
  );
}
