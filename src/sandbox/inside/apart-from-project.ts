/** One of the user's own servers runs in any project with the user's secrets, so no project may supply code to it. */

import { basename, delimiter, isAbsolute, resolve } from "node:path";
import { realPath } from "../../base/disk.js";
import { invocationOf, OBEYS_ITS_FOLDER } from "../../policy/command-line.js";

export interface Command {
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly cwd: string;
}

import { SANDBOX_HOME } from "../system.js";

const SEARCH_PATHS = [
  "PYTHONPATH",
  "NODE_PATH",
  "CLASSPATH",
  "RUBYLIB",
  "PERL5LIB",
  "LD_LIBRARY_PATH",
  "LD_PRELOAD",
  "PATH",
];
const NODE_LOADS = /(^| )(-[rep]|--(require|import|loader|experimental-loader|eval|env-file))[ =](?!\/|file:)/;
const PYTHON_LOADS = /^-[A-Za-z]*[mc]/;
/** From 3.11 on, Python can be told to leave the working directory alone. */
const TELLABLE_PYTHON = /^python3\.(1[1-9]|[2-9]\d)/;

/**
 * Where a runtime would obey the project, the server starts in `home` instead. A `.` or `./x` among its own arguments
 * is then spelled out, so that it still means the project. `chain` is the program, then its interpreters.
 */
export function apartFromProject(command: Command, chain: readonly string[], home = SANDBOX_HOME): Command {
  const { args, env, cwd } = command;
  const invocation = invocationOf([chain[0] ?? "", ...args]);
  const variables = { ...env, ...invocation.assigned };
  const names = [...invocation.runners, ...chain.flatMap((path) => [basename(path), basename(realPath(path))])];
  const runs = (pattern: RegExp): boolean => names.some((name) => pattern.test(name));
  const leading = args.slice(0, invocation.length - 1);
  const loadsByName = runs(/^python/) && leading.some((word) => PYTHON_LOADS.test(word));
  const obeys =
    invocation.mayBeRelative ||
    runs(OBEYS_ITS_FOLDER) ||
    (loadsByName && !runs(TELLABLE_PYTHON)) ||
    (runs(/^node/) && NODE_LOADS.test([variables.NODE_OPTIONS, ...args].join(" "))) ||
    (runs(/^java$/) && !args.includes("-jar")) ||
    SEARCH_PATHS.some((name) => variables[name]?.split(delimiter).some((path) => !isAbsolute(path)));
  if (!obeys) return loadsByName ? { ...command, env: { ...env, PYTHONSAFEPATH: "1" } } : command;
  const own = args.slice(leading.length).map((word) => (/^\.(\/|$)/.test(word) ? resolve(cwd, word) : word));
  return { env, args: [...leading, ...own], cwd: home };
}
