/**
 * What `uv run` would run. uv itself would build the project and write into it, so it is not started: the project's
 * `.venv` is used if it has what is needed, and otherwise the declared dependencies are installed like any package.
 */
import { basename, dirname, join, resolve } from "node:path";
import { isWithin } from "../../policy/paths.js";
import { realDisk, realPath, upwards } from "../disk.js";
import { type Executable, findExecutable, isInProject, type Search, together } from "./executable.js";
import { type CommandLine, type PackageRequest, registrySpec, requestOf, unsupported } from "./launchers.js";
import {
  type Declared,
  inlineMetadataOf,
  pinnedPythonBeside,
  plainName,
  projectIn,
  requirementsIn,
} from "./python-project.js";
import { mountable, packageOf } from "./toolchain.js";

export interface PythonProject {
  readonly name: string;
  readonly version: string | undefined;
  readonly cwd: string;
  /** Real paths outside the gateway's project that the command line names, and as it spells them. */
  readonly mounts: readonly string[];
  readonly spelled: readonly string[];
  /** Where its modules are, when it is a package. */
  readonly importPath: readonly string[];
  readonly constraints: readonly string[];
}

type Ready = Executable & { readonly args: readonly string[]; readonly cwd: string };

const PYTHON = /^python[\d.]*$/;

export function uvRun(line: CommandLine, search: Search): Ready | PackageRequest {
  const { given, target } = line;
  const cwd = resolve(search.cwd, ...given.directory);
  if (realDisk.kind(realPath(cwd)) !== "directory")
    throw unsupported(`The directory ${cwd} does not exist.`, 'Correct --directory in "args".');
  const isScript = given.module.length === 0 && /\.pyw?$/.test(target);
  const inline = isScript ? inlineMetadataOf(resolve(cwd, target)) : undefined;
  const around = directoriesAround(resolve(cwd, ...given.project.slice(-1)), search);
  const root = around.find((each) => realDisk.kind(join(each, "pyproject.toml")));
  const groups = [...given.group, ...(given.noDev.length > 0 ? [] : ["dev"])];
  const selection = { extras: given.allExtras.length > 0 ? ("all" as const) : given.extra, groups };
  const declared = inline ?? (root && given.noProject.length === 0 ? projectIn(root, selection) : undefined);
  const request = requestOf(line);
  const listed = given.requirements.flatMap((file) => requirementsIn(resolve(cwd, file)));
  const requirements = [...(declared?.requirements ?? []), ...listed];

  const script = [target, ...line.args]
    .map((word) => word.replace(/(?<=\.py):\w+$/, ""))
    .find((word) => word.endsWith(".py"));
  const outside = [root ?? cwd, ...(script ? [resolve(cwd, script)] : [])].filter((path) => !isInProject(path, search));
  const mounts = outside.flatMap((path) =>
    realDisk.kind(realPath(path)) === "directory"
      ? mountable([realPath(path)], search.places)
      : packageOf(path, search.places),
  );
  const [bin = "", ...args] = [...wordsFor(line, isScript), ...line.args];

  const environment = inline
    ? undefined
    : around.map((each) => join(each, ".venv")).find((path) => realDisk.kind(path));
  const needed = given.noSync.length > 0 ? [] : [...requirements, ...request.specs];
  const python = environment && holds(environment, needed) && findExecutable(join(environment, "bin/python"), search);
  const ready = python && findExecutable(join(environment, "bin", basename(bin)), search);
  if (ready) return { ...together(ready, python, { path: cwd, mounts, chain: [] }), args, cwd: realPath(cwd) };

  // The project can change these without a new approval, so they must not lead an install to any other host.
  const constraints = declared?.constraints ?? [];
  if (declared?.needsUv || [...requirements, ...constraints].some((spec) => !registrySpec("uvx", spec))) {
    throw unsupported(
      `${declared?.file ?? "A requirements file"} takes packages from elsewhere than your index, or works them out when it is built.`,
      inline
        ? "Install them in a virtual environment, and run its python."
        : `Run uv sync in ${root ?? cwd}: its .venv is then used.`,
    );
  }
  const entryPoint = declared && Object.hasOwn(declared.scripts, bin) ? declared.scripts[bin] : undefined;
  return {
    ...request,
    specs: [...request.specs, ...requirements],
    bin: entryPoint ? "python" : bin,
    args: entryPoint ? ["-c", CALL_ENTRY_POINT, entryPoint, bin, ...args] : args,
    runtime:
      request.runtime ?? ((!inline && pinnedPythonBeside(join(root ?? cwd, "pyproject.toml"))) || declared?.python),
    project: {
      name: declared?.name ?? basename(script ?? target),
      version: declared?.version,
      cwd: realPath(cwd),
      mounts,
      spelled: outside,
      importPath: importPathOf(declared),
      constraints,
    },
  };
}

const CALL_ENTRY_POINT = [
  "import pkgutil, sys",
  "main = sys.argv[1].replace(' ', '')",
  "del sys.argv[:2]",
  "sys.exit(pkgutil.resolve_name(main)())",
].join("; ");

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
