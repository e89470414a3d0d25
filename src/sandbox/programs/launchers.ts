/** Reads an `npx`, `bunx` or `uvx` command line: which packages it wants, and what it then runs. */
import { createRequire } from "node:module";
import type parseNpmSpec from "npm-package-arg";
import { GateError } from "../../errors.js";

export type Launcher = "npx" | "bunx" | "uvx";

export interface PackageRequest {
  readonly launcher: Launcher;
  /** As the package manager takes them. The first is the server's. */
  readonly specs: readonly string[];
  /** The program to run, when the command line names one apart from the package. */
  readonly bin: string | undefined;
  readonly args: readonly string[];
  /** `--bun`, or the value of `--python`. */
  readonly runtime: string | undefined;
}

type Role = "ignored" | "package" | "with" | "python" | "bun";

const QUIET = { "-q": "ignored", "--quiet": "ignored", "--silent": "ignored" } as const;
const YES = { "-y": "ignored", "--yes": "ignored", "-p": "package", "--package": "package" } as const;
const FLAGS: Readonly<Record<Launcher, Readonly<Record<string, Role>>>> = {
  npx: {
    ...QUIET,
    ...YES,
    "--no": "ignored",
    "--no-install": "ignored",
    "--prefer-offline": "ignored",
    "--prefer-online": "ignored",
  },
  bunx: { ...QUIET, ...YES, "-b": "bun", "--bun": "bun" },
  uvx: {
    ...QUIET,
    "--from": "package",
    "--with": "with",
    "-w": "with",
    "-p": "python",
    "--python": "python",
    "--isolated": "ignored",
    "--refresh": "ignored",
    "--no-cache": "ignored",
    "--native-tls": "ignored",
  },
};

const SPELLINGS: readonly (readonly [Launcher, string[]])[] = [
  ["npx", ["npx"]],
  ["npx", ["npm", "exec"]],
  ["bunx", ["bunx"]],
  ["bunx", ["bun", "x"]],
  ["uvx", ["uvx"]],
  ["uvx", ["uv", "tool", "run"]],
];

const NPM_SPEC = /^((?:@[a-z0-9][\w.-]*\/)?[a-z0-9][\w.-]*)(?:@([\w.^~<>=*+| -]+))?$/i;
const PYTHON_SPEC = /^([a-z0-9][\w.-]*)(\[[\w,. -]+\])?\s*(?:@([\w.+!]+)|([<>=~!][\w.<>=~!*+, ]+))?$/i;
const SOURCE_URL = /^(?:\w[\w.[\],-]*\s*@\s*)?(git\+)?(https?:\/\/\S+)$/;

export function packageRequestOf(words: readonly string[]): PackageRequest | undefined {
  const [launcher, spelling] = SPELLINGS.find(([, each]) => each.every((word, index) => words[index] === word)) ?? [];
  if (!launcher || !spelling) return undefined;
  const rest = words.slice(spelling.length);
  const given: Record<Role, string[]> = { ignored: [], package: [], with: [], python: [], bun: [] };
  while (rest[0]?.startsWith("-")) {
    const [flag = "", attached] = (rest.shift() as string).split(/=(.*)/s);
    if (flag === "--") break;
    const role = Object.hasOwn(FLAGS[launcher], flag) ? FLAGS[launcher][flag] : undefined;
    if (!role)
      throw unsupported(
        `${launcher} ${flag} is not supported.`,
        "Remove it. A registry or index comes from your own settings.",
      );
    given[role].push(role === "ignored" || role === "bun" ? role : (attached ?? rest.shift() ?? ""));
  }
  const [target, ...args] = rest;
  if (!target) throw unsupported(`${launcher} is given no package.`, 'Name one in "args".');
  const named = given.package.length > 0;
  const request: PackageRequest = {
    launcher,
    specs: [...(named ? given.package : [target]), ...given.with],
    bin: named ? target : undefined,
    args: spelling[0] === "npm" && args[0] === "--" ? args.slice(1) : args,
    runtime: given.bun[0] ?? given.python[0],
  };
  sourceHostsOf(request);
  return request;
}

/** The name and version in a spec that the registry answers for. A git or URL spec has neither. */
export function registrySpec(
  launcher: Launcher,
  spec: string,
): { name: string; extras: string; version?: string } | undefined {
  if (/\.(tgz|tar|tar.gz|whl)$|@\./i.test(spec)) return undefined;
  const match = (launcher === "uvx" ? PYTHON_SPEC : NPM_SPEC).exec(spec);
  if (!match) return undefined;
  const name = match[1] as string;
  return launcher === "uvx"
    ? { name, extras: match[2] ?? "", version: match[3] ?? match[4] }
    : { name, extras: "", version: match[2] };
}

/** The hosts, besides the registry's, that git and URL packages come from. */
export function sourceHostsOf({ launcher, specs }: PackageRequest): string[] {
  return specs
    .flatMap((spec) => sourceOf(launcher, spec).host ?? [])
    .flatMap((host) => (host === "github.com" ? [host, "codeload.github.com"] : host));
}

export function sourceOf(launcher: Launcher, spec: string): { host?: string; git: boolean } {
  if (registrySpec(launcher, spec)) return { git: false };
  const [, git, url = ""] = SOURCE_URL.exec(launcher === "uvx" ? spec : npmUrlOf(spec)) ?? [];
  if (URL.canParse(url)) return { host: new URL(url).host, git: git !== undefined };
  throw unsupported(
    `${launcher} is given something other than a registry, https or git+https package.`,
    "Run a local package with node or python directly.",
  );
}

/** Where npm would fetch it from. Its parser takes longer to load than a server to start, so a plain name goes without. */
function npmUrlOf(spec: string): string {
  const parse: typeof parseNpmSpec = createRequire(import.meta.url)("npm-package-arg");
  try {
    const { type, hosted, fetchSpec } = parse(spec);
    if (spec.startsWith("-") || (type !== "git" && type !== "remote")) return "";
    return `${type === "git" ? "git+" : ""}${fetchSpec ?? `https://${hosted?.domain}`}`;
  } catch {
    return "";
  }
}

function unsupported(cause: string, hint: string): GateError {
  return new GateError("spawn_failed", cause, hint);
}
