/** One of the user's own servers runs in any project with the user's secrets, so no project may supply code to it. */
import { basename, delimiter, isAbsolute, resolve } from "node:path";
import { realPath } from "../../base/disk.js";
import type { Command } from "../../install/programs/browser.js";
import { SANDBOX_HOME } from "../system.js";

/** These take code or settings from the working directory, or may start a program that does. */
const OBEY_THEIR_FOLDER =
  /^(bunx?|deno|tsx|ts-node|npm|npx|pnpm|yarn|uv|poetry|pipenv|pdm|hatch|uvicorn|fastmcp|bundle|go|cargo|dotnet|mvn|gradle|make|R|Rscript|(ba|da|z)?sh)$/;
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

/** Where a runtime would obey the project, it starts in its HOME instead, and `.` and `./x` are spelled out for it. */
export function apartFromProject(command: Command, chain: readonly string[]): Command {
  const { args, env, cwd } = command;
  const names = chain.flatMap((path) => [basename(path), basename(realPath(path))]);
  const runs = (pattern: RegExp): boolean => names.some((name) => pattern.test(name));
  const firstFile = args.findIndex(isAbsolute);
  const loadsByName =
    runs(/^python/) && args.slice(0, firstFile < 0 ? undefined : firstFile).some((word) => PYTHON_LOADS.test(word));
  const obeys =
    runs(OBEY_THEIR_FOLDER) ||
    (loadsByName && !runs(TELLABLE_PYTHON)) ||
    (runs(/^node/) && NODE_LOADS.test([env.NODE_OPTIONS, ...args].join(" "))) ||
    (runs(/^java$/) && !args.includes("-jar")) ||
    SEARCH_PATHS.some((name) => env[name]?.split(delimiter).some((path) => !isAbsolute(path)));
  if (!obeys) return loadsByName ? { ...command, env: { ...env, PYTHONSAFEPATH: "1" } } : command;
  const spelledOut = (word: string, at: number): string =>
    /^\.(\/|$)/.test(word) && !/^-(r|I|cp|classpath|-require|-import|-preload)$/.test(args[at - 1] ?? "")
      ? resolve(cwd, word)
      : word;
  return { env, args: args.map(spelledOut), cwd: SANDBOX_HOME };
}
