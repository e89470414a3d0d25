/** What a command line runs, as far as its words alone tell. */

import { basename, isAbsolute } from "node:path";
import type { StdioEntry } from "./config/entry.js";

const INTERPRETER = /^(node|nodejs|bun|deno|tsx|python[\d.]*|ruby|perl|php|java|bash|sh)$/;

const SCRIPT = /\.([cm]?[jt]s|py|rb|pl|php|jar|sh)$/;

/** These take code or settings from the working directory, or may start a program that does. */
export const OBEYS_ITS_FOLDER =
  /^(bunx?|deno|tsx|ts-node|npm|npx|pnpm|yarn|uv|poetry|pipenv|pdm|hatch|uvicorn|fastmcp|bundle|go|cargo|dotnet|mvn|gradle|make|R|Rscript|(ba|da|z|k|fi|pw)?sh|lua(jit)?[\d.]*|julia|elixir|mix|nodemon)$/;
/** These run the command that follows their own options. */
const WRAPPER = /^(env|nice|ionice|nohup|timeout|stdbuf|setsid|time|xargs|taskset|chrt|flock|unbuffer|busybox)$/;
/** A flag with no `=`, which may take the next word as its value. */
const BARE_FLAG = /^--?[^-=][^=]*$/;
/** What follows is the program's text, or the name of a module. */
const INLINE_FLAG = /^(-[a-zA-Z]{0,4}[cemp]|--eval|--print)$/;
/** What follows is loaded before the program. */
const PRELOAD_FLAG = /^-(r|I|-require|-import|-preload|-(experimental-)?loader|-rcfile|-init-file|-config)$/;
const ASSIGNMENT = /^([A-Za-z_]\w*)=(.*)$/s;
/** Such as `npm:name` or `example.com/tool@latest`. */
const REMOTE_PROGRAM = /^[a-z]+:|^\w.*@/;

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

/** The first words of a command line, which say what runs. The rest are that program's own arguments. */
export interface Invocation {
  readonly length: number;
  /** The interpreters, build tools and wrappers among those words. */
  readonly runners: readonly string[];
  /** The variables that a wrapper sets. */
  readonly assigned: Readonly<Record<string, string>>;
  /** Whether any of the words may be looked for in the working directory. */
  readonly mayBeRelative: boolean;
  /** The index of a word that is plainly a relative path to code. */
  readonly relativeAt: number | undefined;
}

/** A word that cannot be placed counts as part of the invocation, and as possibly relative. */
export function invocationOf(words: readonly string[]): Invocation {
  const runners: string[] = [];
  const assigned: Record<string, string> = {};
  let length = 1;
  let mayBeRelative = false;
  let relativeAt: number | undefined;
  /** The runner that has not been given its program yet. */
  let runner: string | undefined;

  for (const [at, word] of words.entries()) {
    const flag = BARE_FLAG.test(words[at - 1] ?? "") ? words[at - 1] : undefined;
    const wrapped = runner !== undefined && WRAPPER.test(runner);
    // Any other program may be a wrapper too, as in `op run -- node x.js`.
    const isRunner =
      [INTERPRETER, OBEYS_ITS_FOLDER, WRAPPER].some((names) => names.test(basename(word))) && (runner || !flag);
    if (at > 0 && !isRunner && !runner) continue;
    const [, variable, value = ""] = (wrapped && ASSIGNMENT.exec(word)) || [];
    if (!flag && !variable && isRelativePath(word)) relativeAt ??= at;

    if (variable) {
      assigned[variable] = value;
    } else if (isRunner) {
      mayBeRelative ||= runner !== undefined && !wrapped;
      runner = basename(word);
      runners.push(runner);
      length = words.length;
    } else if (!runner) {
      // The command itself is the program.
    } else if (!wrapped && runner !== "java" && (INLINE_FLAG.test(word) || /^-m\w/.test(word))) {
      // Python can be told to leave the working directory alone.
      mayBeRelative ||= !runner.startsWith("python");
      length = INLINE_FLAG.test(word) ? at + 2 : at + 1;
      break;
    } else if (word.startsWith("-")) {
      mayBeRelative ||= /=\.|^-[IrCS]./.test(word);
    } else if (wrapped && !flag && !/^\d/.test(word)) {
      runner = undefined;
      length = at + 1;
    } else if (!wrapped && namesProgram(word, flag)) {
      length = at + 1;
      break;
    } else {
      mayBeRelative ||= !isAbsolute(word) && !((wrapped || flag) && /^[\d.]+[smh]?$/.test(word) && /\d/.test(word));
    }
  }
  return { length, runners, assigned, mayBeRelative: mayBeRelative || relativeAt !== undefined, relativeAt };
}

function namesProgram(word: string, flag: string | undefined): boolean {
  if (flag && PRELOAD_FLAG.test(flag)) return false;
  return isAbsolute(word) ? !flag || SCRIPT.test(word) : REMOTE_PROGRAM.test(word);
}

function isRelativePath(word: string): boolean {
  if (isAbsolute(word) || word.startsWith("-") || REMOTE_PROGRAM.test(word)) return false;
  return word === "." || word === ".." || word.includes("/") || SCRIPT.test(word);
}

/** The script that an interpreter is given, as the entry names it. */
export function scriptOf(command: string, args: readonly string[]): string | undefined {
  const words = [command, ...args];
  const isInterpreter = (word: string): boolean => INTERPRETER.test(basename(word));
  const at = isInterpreter(command) || WRAPPER.test(basename(command)) ? words.findIndex(isInterpreter) : -1;
  return at < 0 ? undefined : words.slice(at + 1).find((word) => SCRIPT.test(word) && !word.startsWith("-"));
}

export function whyUnconfinable(command: string): string | undefined {
  const name = basename(command);
  return Object.hasOwn(UNCONFINABLE, name) ? `${name} ${UNCONFINABLE[name]}` : undefined;
}

export function launchesItself({ command, args }: Pick<StdioEntry, "command" | "args">): boolean {
  return args.includes("serve") && [command, ...args].some((word) => /(^|[\\/])soba-gate(\.js|@[^/]*)?$/.test(word));
}
