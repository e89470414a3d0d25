/** What pip is told of the user's settings. */

import { join } from "node:path";
import { readText } from "../../../base/text-file.js";
import type { Places } from "../../../policy/paths.js";
import { loginsIn, ownFile, type RegistrySettings, urlsIn } from "../settings.js";

const PASSED = ["index-url", "extra-index-url", "trusted-host", "no-index", "only-binary", "pre", "timeout"];

export function pipSettings(env: NodeJS.ProcessEnv, places: Places): RegistrySettings {
  const directories = [...(env.XDG_CONFIG_DIRS || "/etc/xdg").split(":").map((each) => join(each, "pip")), "/etc"];
  const own = [join(places.home, ".pip"), join(env.XDG_CONFIG_HOME || join(places.home, ".config"), "pip")];
  const named = env.PIP_CONFIG_FILE && ownFile(env.PIP_CONFIG_FILE, env, places);
  const files = [...directories, ...(named ? [] : own)].map((each) => join(each, "pip.conf")).concat(named || []);
  const texts = named === "/dev/null" ? [] : files.map((file) => readText(file) ?? "");
  const written = new Map(
    ["global", "install"].flatMap((section) => texts.flatMap((text) => settingsIn(text, section))),
  );
  const settingOf = (key: string): string | undefined => env[variableOf(key)] || written.get(key);
  const variables = PASSED.flatMap((key) => (settingOf(key) ? [[variableOf(key), settingOf(key) as string]] : []));
  const all = variables.map(([, value]) => value).join("\n");
  const proxy = settingOf("proxy");
  const certificates = settingOf("cert");
  return {
    files: {},
    env: Object.fromEntries(variables),
    publicFiles: {},
    credentials: loginsIn(all),
    urls: urlsIn(all),
    networkEnv: {
      ...env,
      ...(proxy && { https_proxy: proxy, http_proxy: proxy }),
      ...(certificates && { SSL_CERT_FILE: certificates }),
    },
    runsScripts: false,
  };
}

function variableOf(key: string): string {
  return `PIP_${key.toUpperCase().replaceAll("-", "_")}`;
}

/** Python's dialect, unlike npm's, continues a value on indented lines and takes ":" for "=". */
function settingsIn(text: string, section: string): [string, string][] {
  const body =
    text
      .trim()
      .split(/^(?=\[)/m)
      .find((part) => part.startsWith(`[${section}]`)) ?? "";
  return [...body.replace(/^\s*[#;].*/gm, "").matchAll(/^([\w-]+) *[=:](.*(?:\r?\n[ \t]+.*)*)/gm)].map(
    ([, key = "", value = ""]) => [key.toLowerCase().replaceAll("_", "-"), value.trim().replace(/\s+/g, " ")],
  );
}
