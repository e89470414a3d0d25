/** What an entry's command line really runs, and where that comes from. */
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { kindBehind, realPath, upwards } from "../../base/disk.js";
import { attempt } from "../../base/errors.js";
import { readText } from "../../policy/config/source.js";
import { isWithin, outermost } from "../../policy/paths.js";
import { isSystemPath } from "../../sandbox/system.js";
import { modulesAbove, packageOf } from "../../sandbox/toolchain.js";
import {
  type Executable,
  findExecutable,
  isInProject,
  requireExecutable,
  type Search,
  together,
} from "./executable.js";
import { commandLineOf, type PackageRequest, registrySpec, requestOf } from "./launchers.js";
import { uvRun } from "./uv-run.js";

export interface Program extends Executable {
  readonly args: readonly string[];
  readonly origin: "system" | "toolchain" | "project" | "registry";
  /** Present when there are packages to install. `path` is then the launcher. */
  readonly request?: PackageRequest;
  /** Where it runs, if its command line says. */
  readonly cwd?: string;
}

export interface Manifest {
  readonly name?: string;
  readonly version?: string;
  readonly bin?: string | Readonly<Record<string, string>>;
  readonly directories?: { readonly bin?: string };
  readonly scripts?: Readonly<Record<string, string>>;
  readonly dependencies?: Readonly<Record<string, string>>;
  readonly optionalDependencies?: Readonly<Record<string, string>>;
  readonly peerDependencies?: Readonly<Record<string, string>>;
  readonly peerDependenciesMeta?: Readonly<Record<string, { readonly optional?: boolean }>>;
}

const INTERPRETER = /^(node|nodejs|bun|deno|tsx|python[\d.]*|ruby|perl|php|java|bash|sh)$/;
const SCRIPT = /\.([cm]?[jt]s|py|rb|pl|php|jar|sh)$/;

const ENGINE = "hands its work to a container engine, which runs outside any sandbox of ours.";
const UNCONFINABLE: Readonly<Record<string, string>> = {
  docker: ENGINE,
  "docker-compose": ENGINE,
  podman: ENGINE,
  nerdctl: ENGINE,
  kubectl: ENGINE,
  flatpak: "needs namespaces of its own, which the sandbox refuses.",
  sudo: "needs privileges, which the sandbox drops.",
  "systemd-run": "hands its work to systemd, which runs outside any sandbox of ours.",
};

export function locateProgram(command: string, args: readonly string[], search: Search): Program {
  const ownLauncher = basename(command) !== command && isInProject(resolve(search.cwd, command), search);
  const line = ownLauncher ? undefined : commandLineOf([basename(command), ...args], search.terms);
  if (!line) return withHoisted(ordinaryProgram(command, args, search), search);

  const request = line.spelling.runsProject ? uvRun(line, search) : requestOf(line);
  if ("path" in request) return { ...request, origin: "project" };
  const installed = installedInProject(request, search);
  if (installed) return withHoisted({ ...installed, args: request.args, origin: "project" }, search);
  const launcher = requireExecutable(command, outsideProject(search));
  const mounts = [...launcher.mounts, ...(request.project?.mounts ?? [])];
  return { ...launcher, mounts, args, origin: request.project ? "project" : "registry", request };
}

function ordinaryProgram(command: string, args: readonly string[], search: Search): Program {
  const inProject = (path: string): boolean => isInProject(path, search);
  const executable = requireExecutable(command, search);
  // Only a script that the entry names outside the project: the project's own symlinks open nothing.
  const named = scriptOf(command, args);
  const script = named && resolve(search.cwd, named);
  const outside = script && !inProject(script) && kindBehind(script) === "file";
  const real = realPath(executable.path);
  return {
    ...together(
      executable,
      outside ? { path: script, mounts: packageOf(script, search.places), chain: [script] } : undefined,
    ),
    args,
    origin: inProject(executable.path) || inProject(real) ? "project" : isSystemPath(real) ? "system" : "toolchain",
  };
}

/** A script, or a program of the project's, imports from the `node_modules` above it as it does without a sandbox. */
function withHoisted(program: Program, search: Search): Program {
  const named = scriptOf(program.path, program.args);
  const file = named ? resolve(search.cwd, named) : program.origin === "project" && program.path;
  const onNode = program.chain.some((path) => /^(node|nodejs|bun|deno)$/.test(basename(path)));
  if (!file || !onNode || search.terms === 1) return program;
  const from = isInProject(file, search) ? search.places.projectRoot : realPath(file);
  return { ...program, mounts: outermost([...program.mounts, ...modulesAbove(dirname(from), search.places)]) };
}

/** The script that an interpreter is given, as the entry names it. */
export function scriptOf(command: string, args: readonly string[]): string | undefined {
  if (!INTERPRETER.test(basename(command))) return undefined;
  return args.find((word) => SCRIPT.test(word) && !word.startsWith("-"));
}

/** A package manager is given the registry's credentials, so PATH must not lead to one that the project supplies. */
export function outsideProject(search: Search): Search {
  const isForeign = (directory: string): boolean => isInProject(realPath(directory), search);
  return {
    ...search,
    searchPath: search.searchPath
      .split(delimiter)
      .filter((directory) => !isForeign(directory))
      .join(delimiter),
  };
}

export function whyUnconfinable(command: string): string | undefined {
  const name = basename(command);
  return Object.hasOwn(UNCONFINABLE, name) ? `${name} ${UNCONFINABLE[name]}` : undefined;
}

export function readManifest(directory: string): Manifest | undefined {
  return attempt(() => JSON.parse(readText(join(directory, "package.json")) ?? ""));
}

/** The program that npx picks from a package: its only one, or the one that is named after it. */
export function defaultBin({ name = "", bin }: Manifest): string | undefined {
  if (typeof bin === "string") return basename(name);
  const names = Object.keys(bin ?? {});
  return new Set(Object.values(bin ?? {})).size === 1 ? names[0] : names.find((each) => each === basename(name));
}

function installedInProject({ launcher, specs, bin }: PackageRequest, search: Search): Executable | undefined {
  const looksThere = (launcher === "npx" || launcher === "bunx") && specs.length === 1;
  const wanted = looksThere && registrySpec(launcher, specs[0] as string);
  if (!wanted) return undefined;
  const counts = (directory: string): boolean =>
    isWithin(search.places.projectRoot, directory) ||
    (search.terms > 1 && modulesAbove(directory, search.places).includes(join(directory, "node_modules")));
  for (const directory of upwards(search.cwd).filter(counts)) {
    const manifest = readManifest(join(directory, "node_modules", wanted.name));
    if (wanted.version !== undefined && wanted.version !== manifest?.version) continue;
    const name = bin ?? (manifest ? defaultBin(manifest) : wanted.name);
    const found = name && findExecutable(join(directory, "node_modules", ".bin", basename(name)), search);
    if (found && (manifest || !wanted.name.includes("/"))) return found;
  }
  return undefined;
}
