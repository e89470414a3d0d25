/**
 * What `uv run` would run. uv itself would build the project and write into it, so it is not started: the project's
 * `.venv` is used if it has what is needed, and otherwise the declared dependencies are installed like any package.
 */

import { basename, dirname, join, resolve } from "node:path";
import { kindBehind, realDisk, realPath, upwards } from "../../base/disk.js";
import type { PackageRequest, Search } from "../../gate/approval/program.js";
import { isInProject } from "../../gate/approval/program.js";
import { isWithin } from "../../policy/paths.js";
import type { Executable } from "../../sandbox/toolchain.js";
import { mountable, packageOf } from "../../sandbox/toolchain.js";
import { findExecutable, together } from "./executable.js";
import { type CommandLine, registrySpec, requestOf, unsupported } from "./launchers.js";
import {
  type Declared,
  inlineMetadataOf,
  pinnedPythonIn,
  plainName,
  projectIn,
  requirementsIn,
  workspaceOf,
} from "./python-project.js";

type Ready = Executable & { readonly args: readonly string[]; readonly cwd: string };

/** What the command line and the files that it leads to say. Paths are as they are spelled. */
interface Reading {
  readonly cwd: string;
  readonly root: string | undefined;
  readonly script: string | undefined;
  readonly declared: Declared | undefined;
  readonly requirements: readonly string[];
  readonly environment: string | undefined;
  readonly python: string | undefined;
  readonly words: readonly string[];
}

const PYTHON = /^python[\d.]*$/;
const CALL_ENTRY_POINT = [
  "import pkgutil, sys",
  "main = sys.argv[1].replace(' ', '')",
  "del sys.argv[:2]",
  "sys.exit(pkgutil.resolve_name(main)())",
].join("; ");

export function uvRun(line: CommandLine, search: Search): Ready | PackageRequest {
  const request = requestOf(line);
  const { cwd, root, script, declared, requirements, environment, python, words } = read(line, search);
  const [bin = "", ...args] = words;
  // Only what the entry names outside the project: the project's own symlinks open nothing.
  const outside = [root ?? cwd, script ?? []].flat().filter((path) => !isInProject(path, search));
  const mounts = outside.flatMap((path) =>
    path === script ? packageOf(path, search.places) : mountable([realPath(path)], search.places),
  );
  const spelled = outside.filter((path) => path === script);

  const suffices =
    environment &&
    holds(environment, [...(line.given.noSync.length > 0 ? [] : requirements), ...request.specs]) &&
    !request.specs.some((spec) => registrySpec("uvx", spec)?.version);
  const [program, interpreter] = suffices
    ? [basename(bin), "python"].map((name) => findExecutable(join(environment, "bin", name), search))
    : [];
  if (program && interpreter)
    return { ...together(program, interpreter, { path: cwd, mounts, chain: spelled }), args, cwd: realPath(cwd) };

  // The project can change these without a new approval, so they must not lead an install to any other host.
  const { constraints = [], scripts = {}, file = "A requirements file" } = declared ?? {};
  if (declared?.needsUv || [...requirements, ...constraints].some((spec) => !registrySpec("uvx", spec))) {
    throw unsupported(
      `${file} takes packages from elsewhere than your index, or works them out when it is built.`,
      root && file !== script
        ? `Run uv sync in ${root}: its .venv is then used.`
        : "Install them in a virtual environment, and run its python.",
    );
  }
  const entryPoint = Object.hasOwn(scripts, bin) ? scripts[bin] : undefined;
  const importPath = importPathOf(declared);
  return {
    ...request,
    specs: [...request.specs, ...requirements],
    bin: entryPoint ? "python" : bin,
    args: entryPoint ? ["-c", CALL_ENTRY_POINT, entryPoint, bin, ...args] : args,
    runtime: request.runtime ?? python,
    project: {
      name: declared?.name ?? basename(script ?? line.target),
      version: declared?.version,
      cwd: realPath(cwd),
      mounts,
      spelled,
      importPath,
      constraints,
      code: [script ?? [], declared?.file ?? [], importPath.flatMap(modulesIn)].flat(),
    },
  };
}

function read(line: CommandLine, search: Search): Reading {
  const { given, target } = line;
  const cwd = resolve(search.cwd, ...given.directory);
  if (kindBehind(cwd) !== "directory")
    throw unsupported(`The directory ${cwd} does not exist.`, 'Correct --directory in "args".');
  const isScript = given.module.length === 0 && /\.pyw?$/.test(target);
  const inline = isScript ? inlineMetadataOf(resolve(cwd, target)) : undefined;
  const around = directoriesAround(resolve(cwd, ...given.project.slice(-1)), search);
  const root = around.find((each) => realDisk.kind(join(each, "pyproject.toml")));
  const groups = [...given.group, ...(given.noDev.length > 0 ? [] : ["dev"])];
  const selection = { extras: given.allExtras.length > 0 ? ("all" as const) : given.extra, groups };
  const declared = inline ?? (root && given.noProject.length === 0 ? projectIn(root, selection) : undefined);
  // As in `fastmcp run server.py:app`.
  const script = [target, ...line.args].map((word) => /^(.+\.pyw?)(:\w+)?$/.exec(word)?.[1]).find(Boolean);
  const homes = inline ? [] : root ? [workspaceOf(root)] : around;
  return {
    cwd,
    root,
    script: script && resolve(cwd, script),
    declared,
    requirements: [
      ...(declared?.requirements ?? []),
      ...given.requirements.flatMap((file) => requirementsIn(resolve(cwd, file))),
    ],
    environment: homes.map((each) => join(each, ".venv")).find((path) => realDisk.kind(path)),
    python: (inline ? undefined : [...around, ...homes].map(pinnedPythonIn).find(Boolean)) ?? declared?.python,
    words: [...wordsFor(line, isScript), ...line.args],
  };
}

function wordsFor({ given, target }: CommandLine, isScript: boolean): string[] {
  if (given.module.length > 0) return ["python", "-m", target];
  return isScript ? ["python", target] : [PYTHON.test(target) ? "python" : target];
}

/** As uv looks upward, but never above what the entry names or the project holds. */
function directoriesAround(start: string, search: Search): string[] {
  return isInProject(start, search)
    ? upwards(start).filter((each) => isWithin(search.places.projectRoot, each))
    : [start];
}

function importPathOf(declared: Declared | undefined): string[] {
  if (!declared?.name) return [];
  const root = realPath(dirname(declared.file));
  return [join(root, "src"), root].filter((each) => realDisk.kind(each));
}

function modulesIn(directory: string): string[] {
  return realDisk
    .list(directory)
    .map((name) => join(directory, name.endsWith(".py") ? name : `${name}/__init__.py`))
    .filter((path) => realDisk.kind(path));
}

/** By name alone. One with a marker may rightly be absent. */
function holds(environment: string, requirements: readonly string[]): boolean {
  const installed = distributionsIn(environment).map(({ name }) => plainName(name));
  return requirements.every(
    (spec) => spec.includes(";") || installed.includes(plainName(/^[\w.-]*/.exec(spec)?.[0] ?? "")),
  );
}

export function distributionsIn(environment: string): { name: string; version: string; path: string }[] {
  const library = join(environment, "lib");
  const site = join(library, realDisk.list(library).find((name) => name.startsWith("python")) ?? "", "site-packages");
  return realDisk.list(site).flatMap((record) => {
    const [, name, version] = /^([^-]+)-(.+)\.dist-info$/.exec(record) ?? [];
    return name && version ? { name, version, path: join(site, record) } : [];
  });
}
