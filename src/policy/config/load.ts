/** File text to validated entries. A fault in one entry fails that server alone. */

import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { getNodeValue, type Node } from "jsonc-parser";
import { closest } from "../../base/closest.js";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { readText } from "../../base/text-file.js";
import { isRecord } from "../../base/values.js";
import type { Entry } from "./entry.js";
import type { FlowSetting } from "./schema/limiting.js";
import { settingsSchema } from "./schema/schema.js";
import type { Problem } from "./schema/spellings.js";
import { checkUnknownKey, parse, validateEntry, type Warn } from "./schema/validate.js";
import { type KeyPath, membersOf, Source } from "./source.js";

export type ServerConfig = {
  readonly id: string;
  /** Where the entry is in the file. */
  readonly path: KeyPath;
  readonly warnings: readonly string[];
  /** From the top of the file. */
  readonly flows?: FlowSetting;
  /** Names a key of the entry by file, line, column and JSON path. */
  place(path: KeyPath): string;
} & ({ readonly entry: Entry; readonly error?: undefined } | { readonly entry?: undefined; readonly error: GateError });

export interface Config {
  readonly redactPii: boolean;
  readonly flows?: FlowSetting;
  /** It counts only in the user's own file. */
  readonly credentialHelper?: readonly string[];
  /** Which of the two keys holds the servers, and whether as a list. */
  readonly list: { readonly key: string; readonly isArray: boolean };
  readonly servers: readonly ServerConfig[];
  readonly warnings: readonly string[];
}

const LIST_KEYS = ["servers", "mcpServers"];
const TOP_KEYS = ["$schema", "version", "redact", "flows", "credentialHelper", ...LIST_KEYS];
const MOST_SERVERS = 1_000;
const MOST_WARNINGS = 20;

export function findProjectRoot(from: string): string | undefined {
  for (let directory = resolve(from); ; directory = dirname(directory)) {
    if (existsSync(join(directory, ".soba", "mcp.json"))) return directory;
    if (dirname(directory) === directory) return undefined;
  }
}

export function loadConfig(file: string): Config {
  const text = readText(file);
  if (text !== undefined) return parseConfig(file, text);
  const hint = advise`Run ${cli("add <id> -- <command>")}, or ${cli("import <file>")}, or name a project with --project.`;
  throw new GateError("no_config", `There is no MCP config at ${file}.`, hint);
}

export function parseConfig(file: string, text: string): Config {
  const source = new Source(file, text);
  const { root } = source;
  if (root && root.type !== "object")
    throw source.problem([], "The file must hold an object.", 'Write { "servers": { } }.');
  if (root) source.refuseDuplicateKeys(root, [], 1);
  const members = new Map(root ? (membersOf(root) as [string, Node][]) : []);
  const { problem, warn, warnings } = reporter(source, []);

  const [key = "servers", second] = LIST_KEYS.filter((name) => members.has(name));
  if (second)
    throw problem([second], 'The file has both "servers" and "mcpServers".', "Move the entries under one of them.");
  const list = members.get(key);
  for (const [name, node] of members) {
    if (name !== key) source.refuseDuplicateKeys(node, [name]);
    if (TOP_KEYS.includes(name)) continue;
    const holdsServers =
      closest(name, LIST_KEYS) || membersOf(node).some(([field]) => field === "command" || field === "url");
    if (!list && holdsServers) throw problem([name], "Servers would be ignored here.", 'Put them under "servers".');
    checkUnknownKey(name, TOP_KEYS, problem, warn);
  }
  const settings = parse(settingsSchema, source.value ?? {}, problem);
  if (list && !list.children)
    throw problem([key], "This must be an object or a list of servers.", 'Write "servers": { }.');
  if ((list?.children?.length ?? 0) > MOST_SERVERS) {
    throw problem([key], `This is past the limit of ${MOST_SERVERS} servers.`, "Remove some.");
  }

  const servers = new Map<string, ServerConfig>();
  for (const [name, node] of list ? membersOf(list) : []) {
    const server = { ...readServer(source, [key, name], node), flows: settings.flows };
    const duplicate = (): GateError =>
      problem(server.path, `Duplicate server id "${server.id}".`, "Rename or remove one.", node);
    servers.set(server.id, servers.has(server.id) ? { ...server, entry: undefined, error: duplicate() } : server);
  }
  const isArray = list?.type === "array";
  return {
    redactPii: settings.redact?.pii ?? false,
    flows: settings.flows,
    credentialHelper: settings.credentialHelper,
    list: { key, isArray },
    servers: [...servers.values()],
    warnings,
  };
}

function readServer(source: Source, path: readonly [string, string | number], node: Node): ServerConfig {
  const { problem, warn, warnings } = reporter(source, path);
  const written: unknown = getNodeValue(node);
  const ownId = isRecord(written) ? written.id : undefined;
  const id = typeof ownId === "string" ? ownId : typeof path[1] === "string" ? path[1] : `${path[0]}[${path[1]}]`;
  const server = { id, path, warnings, place: (inner: KeyPath) => source.place([...path, ...inner]) };
  try {
    if (!isRecord(written))
      throw problem([], "An entry must be an object.", 'Write { "command": "…" } or { "url": "…" }.');
    source.refuseDuplicateKeys(node, path);
    if (typeof ownId !== "string" && (ownId !== undefined || typeof path[1] === "number")) {
      throw problem(["id"], "The entry needs an id, in quotes.", 'Add "id": "name".');
    }
    return { ...server, entry: validateEntry(id, written, problem, warn) };
  } catch (error) {
    if (error instanceof GateError) return { ...server, error };
    throw error;
  }
}

function reporter(source: Source, base: KeyPath): { problem: Problem; warn: Warn; warnings: string[] } {
  const warnings: string[] = [];
  return {
    warnings,
    problem: (path, cause, hint, node) => source.problem([...base, ...path], cause, hint, node),
    warn: (path, message) => {
      if (warnings.length < MOST_WARNINGS) warnings.push(`${source.place([...base, ...path])}: ${message}`);
    },
  };
}
