/**
 * Chromium needs namespaces for a sandbox of its own, and a display, and has neither in ours. So a package that drives
 * it is given a script in its place, which starts the same browser with the flags for that.
 */

import { basename, join, resolve } from "node:path";
import type { BrowserDriver } from "../../advice/known.js";
import { BROWSERS, KNOWN } from "../../advice/known.js";
import { kindBehind, realDisk, realPath } from "../../base/disk.js";
import type { Program } from "../../gate/approval/program.js";
import { expandHome } from "../../policy/config/placeholders.js";
import type { Command } from "../../sandbox/inside/apart-from-project.js";
import type { Mount } from "../../sandbox/plan.js";
import { SANDBOX_DIRECTORY } from "../../sandbox/system.js";
import { registrySpec } from "./launchers.js";

const SCRIPT = `${SANDBOX_DIRECTORY}/browser`;
const FLAGS = "--no-sandbox --headless --disable-background-networking --disable-component-update";

/** The first of these packages that a program is, or runs. */
export function packageRun({ request, path, args, chain }: Program, packages: readonly string[]): string | undefined {
  const names = request ? request.specs.map((spec) => registrySpec(request.launcher, spec)?.name) : [basename(path)];
  const files = [...chain, realPath(path), ...args];
  return packages.find((name) => names.includes(name) || files.some((file) => file.includes(`node_modules/${name}/`)));
}

export function browserDriverOf(program: Program | undefined): BrowserDriver | undefined {
  return program && KNOWN.find(({ packages, browser }) => browser && packageRun(program, packages))?.browser;
}

/** Undefined where the entry names no browser, and the server can see none. */
export function withBrowser(
  { variable, flags = [], unless }: BrowserDriver,
  command: Command,
  home: string,
  isVisible: (path: string) => boolean,
): (Command & { script: Mount }) | undefined {
  if (unless?.test(command.args.join(" "))) return undefined;
  const args = [...command.args];
  const at = args.findIndex((word) => flags.includes(word.split("=")[0] as string));
  const [flag, ...value] = at < 0 ? [] : args.splice(at, args[at]?.includes("=") ? 1 : 2);
  const named = flag ? (value[0] ?? flag.slice(flag.indexOf("=") + 1)) : variable && command.env[variable];
  const browser = named
    ? resolve(command.cwd, named)
    : BROWSERS.flatMap((pattern) => matching(expandHome(pattern, home))).find((path) => isVisible(realPath(path)));
  if (!browser) return undefined;
  const content = `#!/bin/sh\nexec '${realPath(browser).replaceAll("'", "'\\''")}' ${FLAGS} "$@"\n`;
  return {
    ...command,
    args: variable && !flag ? args : [...args, flags[0] as string, SCRIPT],
    env: { ...command.env, ...(variable && { [variable]: SCRIPT }) },
    script: { kind: "text", path: SCRIPT, content, executable: true },
  };
}

/** The newest first. */
function matching(pattern: string): string[] {
  const step = (directory: string, name: string): string[] =>
    (name.endsWith("*") ? realDisk.list(directory).filter((each) => each.startsWith(name.slice(0, -1))) : [name])
      .sort((a, b) => b.localeCompare(a, "en", { numeric: true }))
      .map((each) => join(directory, each));
  return pattern
    .split("/")
    .reduce((found, name) => found.flatMap((directory) => step(directory, name)), ["/"])
    .filter((path) => kindBehind(path) === "file");
}
