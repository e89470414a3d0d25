/** One server of one host, and what a host's own rules can say about it. */
import { join } from "node:path";
import { realDisk, upwards } from "../../base/disk.js";
import type { KeyPath } from "../../policy/config/source.js";
import type { Fields, ForeignServer } from "../import/foreign.js";
import type { Folders, KnownHost } from "./table.js";

export interface HostFile {
  readonly host: KnownHost;
  readonly file: string;
  /** Absent for the user's own. */
  readonly projectRoot: string | undefined;
  /** Why none of its entries can be changed from here. */
  readonly obstacle?: Obstacle;
}

export interface Obstacle {
  readonly message: string;
  readonly hint: string;
  /** Whether the host does not even read the file. */
  readonly isUnread?: true;
}

export interface Found extends HostFile {
  readonly server: ForeignServer;
  /** Why the host would not run it. */
  readonly refusal?: Obstacle;
  /** The entries of the same name whose keys the host merges into this one's, the weakest first. */
  readonly beneath?: readonly Found[];
  /** For a plugin's server: where an entry of the user's would take its place. */
  readonly override?: { readonly file: string; readonly path: KeyPath };
  /** For such an entry: the plugin's server that it stands in for. */
  readonly overrides?: Found;
}

export interface Machine {
  readonly folders: Folders;
  readonly projectRoot: string;
  /** What a JSON or TOML file holds, which is nothing if it is absent. Throws if it cannot be read. */
  read(file: string): Fields;
}

/** What a host does besides reading a list of servers. A host that has `refusal` says whether a project is trusted. */
export interface HostRules {
  refusal?(found: Found, machine: Machine): Obstacle | undefined;
  /** Why another command line in its place would change what else the host runs. */
  obstacle?(found: Found, all: readonly Found[]): Obstacle | undefined;
  moreFiles?(host: KnownHost, machine: Machine): HostFile[];
  plugins?(host: KnownHost, machine: Machine): Found[];
}

/** The file that `protect` changes for it. A plugin's own file never is. */
export function fileOf({ file, override }: Found): string {
  return override?.file ?? file;
}

/** The project and the folders above it, as far as the root of its repository if it is in one. */
export function upToRepository(projectRoot: string): string[] {
  const folders = upwards(projectRoot);
  const root = folders.findIndex((folder) => realDisk.kind(join(folder, ".git")));
  return root < 0 ? folders : folders.slice(0, root + 1);
}

export function untrusted({ name }: KnownHost): Obstacle {
  const message = `${name} does not trust this project, so it was not started.`;
  return { message, hint: `Open the project in ${name} and trust it, then run soba-gate protect`, isUnread: true };
}

export function turnedOff({ name }: KnownHost): Obstacle {
  return { message: `${name} is set not to run it, so it was not started.`, hint: "Turn it on there, or delete it." };
}

/** Such a file belongs to the project in that folder. */
export function filesAbove(host: KnownHost, folders: readonly string[], names: readonly string[]): HostFile[] {
  return folders.flatMap((folder) =>
    names.map((name) => ({
      host,
      file: join(folder, name),
      projectRoot: folder,
      obstacle: { message: "It is in a folder above this project.", hint: `Run soba-gate --project ${folder} protect` },
    })),
  );
}

/** `fields` with each `${name}` of `values` filled in. */
export function filledIn(fields: Fields, values: Readonly<Record<string, string>>): Fields {
  const fill = (text: string): string =>
    text.replace(/\$\{([^{}]+)\}/g, (whole, name) => (Object.hasOwn(values, name) ? (values[name] as string) : whole));
  return JSON.parse(JSON.stringify(fields), (_, value) => (typeof value === "string" ? fill(value) : value));
}
