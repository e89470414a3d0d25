/** npm installs for `pnpm dlx` and `yarn dlx`, and reads none of their own settings. */

import { join } from "node:path";
import { GateError } from "../../../base/errors.js";
import { readText } from "../../../base/text-file.js";
import type { Launcher } from "../../../gate/approval/program.js";
import type { Places } from "../../../policy/paths.js";
import { urlsIn } from "../settings.js";

const PUBLIC_REGISTRY = /^registry\.(npmjs\.org|yarnpkg\.com)$/;
const OTHER_SETTING = /^\s*(#|;|.*proxy\W)/i;

/** Otherwise a private package would be looked for in the public registry, where anyone can have taken its name. */
export function refuseUnknownRegistries(
  launcher: Launcher,
  known: readonly string[],
  env: NodeJS.ProcessEnv,
  { home }: Places,
): void {
  if (launcher !== "pnpm" && launcher !== "yarn") return;
  const pnpm = join(env.XDG_CONFIG_HOME || join(home, ".config"), "pnpm");
  const files =
    launcher === "yarn"
      ? [join(home, ".yarnrc.yml")]
      : ["rc", "auth.ini", "config.yaml"].map((name) => join(pnpm, name));
  const variables = Object.keys(env).filter((name) => new RegExp(`^${launcher}_.*registry`, "i").test(name));
  const sources = [...files.map((file) => [file, readText(file)]), ...variables.map((name) => [name, env[name]])];
  const hostsOf = (urls: readonly string[]): string[] =>
    urls.filter((url) => URL.canParse(url)).map((url) => new URL(url).host);
  for (const [source, text = ""] of sources) {
    const named = hostsOf(
      text
        .split("\n")
        .filter((line) => !OTHER_SETTING.test(line))
        .flatMap(urlsIn),
    );
    const unknown = named.find((host) => !PUBLIC_REGISTRY.test(host) && !hostsOf(known).includes(host));
    if (unknown) {
      const cause = `${source} names the registry ${unknown}, but npm, which installs for ${launcher} here, does not know it.`;
      throw new GateError("config_invalid", cause, "Name it in ~/.npmrc too.");
    }
  }
}
