/** The command line by which a host starts soba-gate: reading one, and spelling this copy so that an upgrade keeps it. */

import { basename, isAbsolute, sep } from "node:path";
import { parseArgs } from "node:util";
import { realPath } from "../../base/disk.js";
import { launchesItself } from "../../policy/command-line.js";
import type { Fields } from "../import/foreign.js";
import { commandLineIn } from "./serving.js";

export interface GateLine {
  /** The words that start soba-gate. */
  readonly program: readonly string[];
  readonly project?: string;
  readonly config?: string;
  readonly user?: boolean;
  /** From `serve` on. */
  readonly rest: readonly string[];
  /** Empty for all the servers of its config. */
  readonly ids: readonly string[];
}

/** As PATH finds it. Such a line holds no path of this machine. */
export const BY_NAME = ["soba-gate"];

const RUNTIME = /^(node|nodejs|bun)[\d.-]*(\.exe)?$/;

/** Package managers keep each version in a folder that the next one removes, and a link to the current one. */
const STABLE_SPELLINGS: readonly (readonly [RegExp, string])[] = [
  [/\/Cellar\/([^/]+)\/[^/]+\//, "/opt/$1/"],
  [/\/(?:node_modules\/)?\.pnpm\/[^/]+\/node_modules\//, "/node_modules/"],
  [/^\/snap\/([^/]+)\/\d+\//, "/snap/$1/current/"],
];

export function thisProgram(): string[] {
  return [process.execPath, process.argv[1] as string].map(stablePath);
}

function stablePath(path: string): string {
  const real = realPath(path);
  const spellings = STABLE_SPELLINGS.map(([versioned, current]) => real.replace(versioned, current));
  return spellings.find((spelling) => spelling !== real && realPath(spelling) === real) ?? real;
}

/** Hosts would start this very copy, long after npx has cleared it away. */
export function isPassing(program: readonly string[]): boolean {
  return program.some((path) => path.split(sep).includes("_npx"));
}

/** Only a line of a shape that starts soba-gate and nothing else: by its name, or by full paths. */
export function gateLineOf(fields: Fields): GateLine | undefined {
  const line = commandLineIn(fields);
  const [command = "", ...args] = line;
  if (!launchesItself({ command, args })) return undefined;
  const length = launchesItself({ command, args: ["serve"] }) ? 1 : 2;
  const program = line.slice(0, length);
  const [first = "", second] = program;
  const isNotRelative = isAbsolute(first) || basename(first) === first;
  const isPlain =
    second === undefined
      ? isAbsolute(first) || first === BY_NAME[0]
      : isNotRelative &&
        RUNTIME.test(basename(first)) &&
        isAbsolute(second) &&
        launchesItself({ command: second, args: ["serve"] });
  const { values, positionals } = parseArgs({
    args: line.slice(length),
    options: { project: { type: "string" }, config: { type: "string" } },
    strict: false,
  });
  const [verb, ...ids] = positionals;
  if (!isPlain || verb !== "serve") return undefined;
  const own = Object.keys(values).filter((flag) => !["project", "config", "user", "no-user"].includes(flag));
  return {
    program,
    project: values.project as string | undefined,
    config: values.config as string | undefined,
    user: values.user ? true : values["no-user"] ? false : undefined,
    rest: ["serve", ...ids, ...own.map((flag) => `--${flag}`)],
    ids,
  };
}

export function wordsOf({ program, project, config, user, rest }: Omit<GateLine, "ids">): string[] {
  return [
    ...program,
    ...(project === undefined ? [] : ["--project", project]),
    ...(config === undefined ? [] : ["--config", config]),
    ...(user === undefined ? [] : [user ? "--user" : "--no-user"]),
    ...rest,
  ];
}
