/** What a `docker run` entry asks for, and the same entry with its flags spelled out as variables and grants. */
import { isAbsolute, join } from "node:path";
import { GateError } from "../../base/errors.js";
import type { StdioEntry } from "../config/entry.js";
import { expand, expandHome } from "../config/placeholders.js";
import type { KeyPath } from "../config/source.js";
import { readRunLine, unsupported, type Word } from "./command-line.js";
import { type Reference, referenceOf } from "./reference.js";
import { mountOf, tmpfsOf, type Volume, volumeOf } from "./volumes.js";

/** The user's paths in it are written as grants are: from the project's root, or from `~`, or in full. */
export interface Container {
  readonly reference: Reference;
  readonly volumes: readonly Volume[];
  readonly envFiles: readonly string[];
  /** The names in the entry's `env` that the server is given. */
  readonly variables: readonly string[];
  readonly entrypoint: string | undefined;
  readonly user: string | undefined;
  readonly workdir: string | undefined;
  readonly offline: boolean;
  /** How many of the entry's arguments come before the server's own. */
  readonly skipped: number;
  /** The values of the placeholders in all of the above. */
  readonly filledIn: Readonly<Record<string, string>>;
}

export interface Translated {
  readonly container: Container;
  readonly entry: StdioEntry;
  /** The argument that a key of `entry` came from, or else that key. */
  origin(key: KeyPath): KeyPath;
}

export function translate(written: StdioEntry, start: number, exported: NodeJS.ProcessEnv): Translated {
  const { given, image } = readRunLine(written.args, start);
  const filledIn: Record<string, string> = {};
  const text = ({ value }: Word): string =>
    expand(value, (name) => {
      filledIn[name] = exported[name] ?? notExported(name);
      return filledIn[name];
    });
  const last = (words: readonly Word[]): string | undefined => words.map(text).at(-1);
  const asGrant = (path: string): string =>
    isAbsolute(expandHome(path, "/")) ? path : join(text({ value: written.cwd, at: 0 }), path);

  const network = last(given.network) ?? "default";
  if (!["default", "bridge", "host", "none"].includes(network)) throw unsupported(`--network ${network}`);
  const volumes = [
    ...given.volume.map((word) => ({ ...volumeOf(text(word)), at: word.at })),
    ...given.mount.map((word) => ({ ...mountOf(text(word)), at: word.at })),
    ...given.tmpfs.map((word) => ({ ...tmpfsOf(text(word)), at: word.at })),
  ].map((volume) => (volume.type === "bind" ? { ...volume, source: asGrant(volume.source) } : volume));
  const binds = volumes.filter(({ type }) => type === "bind");
  const envFiles = given["env-file"].map((word) => ({ source: asGrant(text(word)), at: word.at }));
  const variables = Object.fromEntries(given.env.map(({ value }) => variableOf(value, written)));

  const added = {
    read: [...binds.filter(({ readOnly }) => readOnly), ...envFiles],
    write: binds.filter(({ readOnly }) => !readOnly),
  };
  const own = { read: written.permissions.read ?? [], write: written.permissions.write ?? [] };
  const all = (key: "read" | "write"): string[] => [...own[key], ...added[key].map(({ source }) => source)];
  const atOwnPath = (key: "read" | "write"): Volume[] =>
    own[key].map((source) => ({ type: "bind", source, target: "", readOnly: key === "read" }));
  return {
    container: {
      reference: referenceOf(text(image)),
      volumes: [...volumes, ...atOwnPath("read"), ...atOwnPath("write")],
      envFiles: envFiles.map(({ source }) => source),
      variables: Object.keys(variables),
      entrypoint: last(given.entrypoint),
      user: last(given.user),
      workdir: last(given.workdir),
      offline: network === "none",
      skipped: image.at + 1,
      filledIn,
    },
    entry: {
      ...written,
      env: { ...written.env, ...variables },
      permissions: { ...written.permissions, read: all("read"), write: all("write") },
    },
    origin(key) {
      const [, kind, index] = key;
      const from = (kind === "read" || kind === "write") && added[kind][Number(index) - own[kind].length];
      return from ? ["args", from.at] : key;
    },
  };
}

/** A bare name is the entry's variable, or else the user's. */
function variableOf(text: string, { env }: StdioEntry): [name: string, value: string] {
  const [, name, value] = /^([A-Za-z_](?:\w*|[\w.-]*(?==)))(?:=(.*))?$/s.exec(text) ?? [];
  if (name === undefined)
    throw new GateError("config_invalid", "One -e does not start with a variable's name.", "Write -e NAME=value.");
  return [name, value ?? (Object.hasOwn(env, name) ? (env[name] as string) : `\${ENV:${name}}`)];
}

function notExported(name: string): never {
  const cause = `${name} must be shown to you for approval, but it is not set.`;
  throw new GateError("missing_variable", cause, "Export it, or write its value in the entry.");
}
