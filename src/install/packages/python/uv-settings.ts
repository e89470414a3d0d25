/** What uv is told of the user's settings, found as uv finds them for a tool: with no project. */
import { join } from "node:path";
import { stringify } from "smol-toml";
import { realDisk } from "../../../base/disk.js";
import { GateError } from "../../../base/errors.js";
import type { Places } from "../../../policy/paths.js";
import { SANDBOX_DIRECTORY } from "../../../sandbox/system.js";
import { loginsIn, ownFile, type RegistrySettings, readToml, urlsIn, withoutLogin } from "../settings.js";

const PATH = `${SANDBOX_DIRECTORY}/uv.toml`;
const PASSED_KEY =
  /^(index(-url|-strategy)?|extra-index-url|no-index|exclude-newer(-package)?|allow-insecure-host|no-build(-package)?|prerelease|resolution)$/;
const PASSED_VARIABLE =
  /^UV_(DEFAULT_INDEX|INDEX(_URL|_STRATEGY|_\w+_(USERNAME|PASSWORD))?|EXTRA_INDEX_URL|EXCLUDE_NEWER|INSECURE_HOST|NO_BUILD(_PACKAGE)?|PRERELEASE|RESOLUTION|HTTP_TIMEOUT)$/;

export function uvSettings(env: NodeJS.ProcessEnv, places: Places): RegistrySettings {
  const settings: Record<string, unknown> = {};
  for (const [key, value] of filesOf(env, places).flatMap((path) => Object.entries(readToml(path)))) {
    const above = settings[key];
    if (PASSED_KEY.test(key)) settings[key] = Array.isArray(above) ? above.concat(value) : (above ?? value);
  }
  const file = stringify(settings);
  const variables = Object.entries(env).filter(
    (pair): pair is [string, string] => PASSED_VARIABLE.test(pair[0]) && Boolean(pair[1]),
  );
  const all = [file, ...variables.map(([, value]) => value)].join("\n");
  return {
    files: { [PATH]: file },
    env: { ...Object.fromEntries(variables), UV_CONFIG_FILE: PATH },
    publicFiles: { [PATH]: withoutLogin(file) },
    credentials: [
      ...variables.filter(([name]) => name.endsWith("_PASSWORD")).map(([, value]) => value),
      ...loginsIn(all),
    ],
    urls: urlsIn(all),
    networkEnv: env,
    runsScripts: false,
  };
}

/** The first wins, and lists are joined. */
function filesOf(env: NodeJS.ProcessEnv, places: Places): string[] {
  const named = env.UV_CONFIG_FILE && ownFile(env.UV_CONFIG_FILE, env, places);
  if (named && !realDisk.kind(named))
    throw new GateError(
      "config_invalid",
      `UV_CONFIG_FILE names ${named}, which does not exist.`,
      "Correct or unset it.",
    );
  if (named) return [named];
  if (/^(1|y|yes|t|true|on)$/i.test(env.UV_NO_CONFIG ?? "")) return [];
  const inside = (directory: string): string => join(directory, "uv/uv.toml");
  const system = [...(env.XDG_CONFIG_DIRS || "/etc/xdg").split(":"), "/etc"]
    .map(inside)
    .find((path) => realDisk.kind(path));
  const user = inside(env.XDG_CONFIG_HOME || join(places.home, ".config"));
  return system ? [user, system] : [user];
}
