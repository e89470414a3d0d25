/** An npm package's `package.json`. */

import { join } from "node:path";
import { attempt } from "./errors.js";
import { readText } from "./text-file.js";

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

export function readManifest(directory: string): Manifest | undefined {
  return attempt(() => JSON.parse(readText(join(directory, "package.json")) ?? ""));
}
