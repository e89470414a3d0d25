import type { Executable } from "../../sandbox/toolchain.js";
import type { RegistrySettings } from "./settings.js";
import type { Tree } from "./tree.js";

export interface Contents {
  readonly name: string;
  readonly version: string;
  /** The program that runs when the command line names none. */
  readonly bin: string | undefined;
}

export interface Resolution {
  readonly tree: Tree;
  /** What tells the package manager to fetch just that tree, by file name. */
  readonly files: Readonly<Record<string, string>>;
}

/** The one directory that a step may change. */
export interface Site {
  readonly directory: string;
  readonly withCredentials: boolean;
  /** Runs the manager's tool, or a program in the directory, and gives what it printed. A failure is thrown. */
  run(args: readonly string[], program?: string): Promise<string>;
  /** Only for a directory in which no package's code has run yet. */
  write(files: Readonly<Record<string, string>>): void;
  read(name: string): string;
}

/** What differs between npm, Bun, uv and pip. */
export interface Manager {
  readonly tool: Executable;
  readonly settings: RegistrySettings;
  readonly env: Readonly<Record<string, string>>;
  /** Asks the registry about one package, running none of its code, to learn its hosts. Gives any more that it names. */
  survey(site: Site, spec: string): Promise<string[]>;
  resolve(site: Site, specs: readonly string[], locked: Tree | undefined): Promise<Resolution>;
  fetch(site: Site, locked: Tree | undefined): Promise<void>;
  /** The arguments that run the install scripts, if there are any: those of all packages, then those of each alone. */
  scripts(directory: string): string[][];
  inspect(directory: string): Contents | undefined;
  exactly(spec: string, version: string): string;
}
