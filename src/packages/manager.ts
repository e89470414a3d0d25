import type { Executable } from "../sandbox/programs/executable.js";
import type { RegistrySettings } from "./settings.js";

export interface Contents {
  readonly name: string;
  readonly version: string;
  /** The program that runs when the command line names none. */
  readonly bin: string | undefined;
}

/** What differs between npm, Bun and uv. Each command is arguments to `tool`, run in the package's directory. */
export interface Manager {
  readonly tool: Executable;
  readonly settings: RegistrySettings;
  readonly env: Readonly<Record<string, string>>;
  /** Asks the registry about the one package, running none of its code, to learn which hosts the registry uses. */
  survey(specs: readonly string[]): string[];
  install(specs: readonly string[], withCredentials: boolean): string[][];
  /** The command that runs the install scripts, if there are any. */
  scripts(directory: string): string[] | undefined;
  inspect(directory: string): Contents | undefined;
  exactly(spec: string, version: string): string;
}
