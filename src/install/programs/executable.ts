/** Finds a command as a shell would, along with everything that it takes to run it. It runs nothing. */

import { accessSync, closeSync, constants, openSync, readSync, statSync } from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import { realPath } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import type { Search } from "../../gate/approval/program.js";
import { FOREIGN_PLACEHOLDER, ourSpellingOf } from "../../policy/config/foreign-placeholders.js";
import type { Executable } from "../../sandbox/toolchain.js";
import { toolchainOf } from "../../sandbox/toolchain.js";
import { behindShim } from "./shims.js";

const MOST_INTERPRETERS = 3;
const WINDOWS_ENDINGS = [".exe", ".cmd", ".bat"];

export function findExecutable(command: string, search: Search, depth = 0): Executable | undefined {
  const path = candidatesFor(command, search).find(isExecutable);
  if (path === undefined) return undefined;
  const name = depth < MOST_INTERPRETERS ? interpreterOf(path) : undefined;
  // Where PATH has no `node`, `npx` still has the one beside it.
  const beside = { ...search, searchPath: search.searchPath + delimiter + dirname(path) };
  const interpreter = name === undefined ? undefined : findExecutable(name, beside, depth + 1);
  const program = { path, mounts: toolchainOf(path, search.places), chain: [path] };
  return name && isAbsolute(name) ? together(program, interpreter) : runBy(program, interpreter);
}

/** The sandbox's PATH follows the chain. So the interpreter goes first where another of its name lies beside the program. */
export function runBy(program: Executable, interpreter: Executable | undefined): Executable {
  if (!interpreter) return program;
  const rival = join(dirname(program.path), basename(interpreter.path));
  const isHidden = isExecutable(rival) && realPath(rival) !== realPath(interpreter.path);
  return isHidden ? { ...together(interpreter, program), path: program.path } : together(program, interpreter);
}

export function requireExecutable(command: string, search: Search): Executable {
  const found = findExecutable(command, search);
  if (found) return found;
  const [placeholder] = command.match(FOREIGN_PLACEHOLDER) ?? [];
  if (placeholder && !placeholder.startsWith("${ENV:"))
    throw new GateError(
      "spawn_failed",
      `The command "${command}" holds another agent's placeholder.`,
      ourSpellingOf(placeholder),
    );
  const hint = /\s/.test(command)
    ? 'There is no shell: put only the program in "command", and the rest in "args".'
    : 'Install it, or give its full path in "command".';
  throw new GateError("spawn_failed", `The command "${command}" was not found, or is not executable.`, hint);
}

/** The first, able to run the others too. */
export function together(first: Executable, ...others: (Executable | undefined)[]): Executable {
  const all = [first, ...others.filter((other) => other !== undefined)];
  const merged = (key: "mounts" | "chain"): string[] => [...new Set(all.flatMap((each) => each[key]))];
  return { path: first.path, mounts: merged("mounts"), chain: merged("chain") };
}

function candidatesFor(command: string, search: Search): string[] {
  const { cwd, searchPath } = search;
  const directories = searchPath.split(delimiter).filter(isAbsolute);
  const paths =
    basename(command) === command ? directories.map((each) => join(each, command)) : [resolve(cwd, command)];
  return paths.flatMap((path) => {
    if (process.platform === "win32") return [...WINDOWS_ENDINGS.map((ending) => path + ending), path];
    const isShim =
      basename(dirname(path)) === "shims" || (isExecutable(path) && realPath(path).endsWith("/volta-shim"));
    return isShim ? (isExecutable(path) && behindShim(path, search)) || [] : path;
  });
}

function isExecutable(path: string): boolean {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function interpreterOf(path: string): string | undefined {
  const head = Buffer.alloc(256);
  try {
    const descriptor = openSync(path, "r");
    readSync(descriptor, head);
    closeSync(descriptor);
  } catch {
    return undefined;
  }
  const [program, ...words] = /^#![ \t]*([^\r\n\0]+)/.exec(head.toString())?.[1]?.split(/[ \t]+/) ?? [];
  return program?.endsWith("/env") ? words.find((word) => !/^-|=/.test(word)) : program;
}
