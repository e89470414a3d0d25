/**
 * Chromium needs namespaces for a sandbox of its own, and a display, and has neither in ours. So a package that drives
 * it is given a script in its place, which starts the same browser with the flags for that.
 */
import { basename, join, resolve } from "node:path";
import { kindBehind, realDisk, realPath } from "../../base/disk.js";
import { expandHome } from "../../policy/config/placeholders.js";
import type { Mount } from "../../sandbox/plan.js";
import { SANDBOX_DIRECTORY } from "../../sandbox/system.js";
import { registrySpec } from "./launchers.js";
import type { Program } from "./program.js";

export interface BrowserDriver {
  readonly packages: readonly string[];
  /** How it is told which program to run. Without a variable, the first flag is added. */
  readonly variable?: string;
  readonly flags?: readonly string[];
  /** Arguments with which it runs another browser, or none. */
  readonly unless?: RegExp;
}

export const BROWSER_DRIVERS: readonly BrowserDriver[] = [
  {
    packages: ["@playwright/mcp"],
    variable: "PLAYWRIGHT_MCP_EXECUTABLE_PATH",
    flags: ["--executable-path"],
    unless: /--browser[ =](firefox|webkit)|--(cdp-endpoint|extension)/,
  },
  {
    packages: ["chrome-devtools-mcp"],
    flags: ["--executablePath", "--executable-path", "-e"],
    unless: /--(browser-?url|ws-?endpoint|auto-?connect|channel)|(^| )-[uw]\b/i,
  },
  {
    packages: ["@modelcontextprotocol/server-puppeteer", "puppeteer-mcp-server"],
    variable: "PUPPETEER_EXECUTABLE_PATH",
  },
  { packages: ["@executeautomation/playwright-mcp-server"], variable: "CHROME_EXECUTABLE_PATH" },
];

/** In order of preference. A final `*` in a name stands for a version. */
const BROWSERS = [
  "/opt/google/chrome/chrome",
  "~/.cache/ms-playwright/chromium-*/chrome-linux*/chrome",
  "~/.cache/puppeteer/chrome/linux*/chrome-linux*/chrome",
  "/usr/bin/chromium",
  "/usr/lib64/chromium-browser/chromium-browser.sh",
  "/opt/microsoft/msedge/msedge",
  "~/.cache/ms-playwright/chromium_headless_shell-*/chrome-*/chrome-headless-shell",
  "~/.cache/ms-playwright/chromium_headless_shell-*/chrome-*/headless_shell",
  "~/.cache/puppeteer/chrome-headless-shell/linux*/chrome-*/chrome-headless-shell",
];

const SCRIPT = `${SANDBOX_DIRECTORY}/browser`;
const FLAGS = "--no-sandbox --headless --disable-background-networking --disable-component-update";

export interface Command {
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
}

/** The first of these packages that a program is, or runs. */
export function packageRun({ request, path, args, chain }: Program, packages: readonly string[]): string | undefined {
  const names = request ? request.specs.map((spec) => registrySpec(request.launcher, spec)?.name) : [basename(path)];
  const files = [...chain, realPath(path), ...args];
  return packages.find((name) => names.includes(name) || files.some((file) => file.includes(`node_modules/${name}/`)));
}

export function browserDriverOf(program: Program | undefined): BrowserDriver | undefined {
  return program && BROWSER_DRIVERS.find(({ packages }) => packageRun(program, packages));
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
