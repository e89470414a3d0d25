/** Finds the server list in another host's file. */
import { parse as parseToml, TomlError } from "smol-toml";
import { GateError } from "../../errors.js";
import { readText, Source } from "../source.js";
import { isRecord } from "../values.js";

export type Fields = Record<string, unknown>;

export interface ForeignServer {
  readonly name: string;
  readonly fields: Fields;
  /** By a list elsewhere in the file. */
  readonly disabled: boolean;
}

/** Claude Code keeps its history in the same file. */
const LARGEST_FILE_BYTES = 32 * 1024 * 1024;

export function readForeignServers(file: string, projectRoot: string): ForeignServer[] {
  const text = readText(file, LARGEST_FILE_BYTES);
  if (text === undefined)
    throw new GateError("usage", `There is no file ${file}.`, "docs/hosts.md says where each host keeps its list.");
  const root = record(/\.toml$/i.test(file) ? tomlIn(file, text) : jsonIn(file, text));
  const [mcp, project] = [record(root.mcp), record(record(root.projects)[projectRoot])];
  // Under "mcp", opencode keeps servers, and others keep settings.
  const direct = Object.fromEntries(Object.entries(mcp).filter(([, item]) => typeof record(item).type === "string"));
  const named = ["mcpServers", "servers", "mcp_servers", "mcp.servers", "context_servers"].map((key) => root[key]);
  const lists = [...named, direct, mcp.servers, project.mcpServers];
  const off = [
    mcp.excluded,
    root.excludeMCPServers,
    project.disabledMcpServers,
    project.disabledMcpjsonServers,
  ].flatMap(words);
  const allowed = mcp.allowed ?? root.allowMCPServers;
  const servers = Object.entries(Object.assign({}, ...lists.map(byName))).map(([name, fields]) => ({
    name,
    fields: withPlainCommand(record(fields)),
    disabled: off.includes(name) || (Array.isArray(allowed) && !allowed.includes(name)),
  }));
  if (servers.length > 0) return servers;
  throw new GateError(
    "usage",
    `${file} lists no MCP servers.`,
    'Give a file with "mcpServers", "servers" or [mcp_servers].',
  );
}

export function record(value: unknown): Fields {
  return isRecord(value) ? value : {};
}

export function words(value: unknown): string[] {
  return Array.isArray(value) ? value.map(String) : [];
}

/** opencode's command is a list, and Zed's can be an object. */
function withPlainCommand({ environment, ...fields }: Fields): Fields {
  const { path, ...rest } = record(fields.command);
  const [command = path ?? fields.command, ...args] = words(fields.command);
  return { env: environment, ...fields, ...rest, command, ...(Array.isArray(fields.command) && { args }) };
}

function byName(list: unknown): Fields {
  return Array.isArray(list)
    ? Object.fromEntries(list.map((item, index) => [record(item).id ?? record(item).name ?? index, item]))
    : record(list);
}

function jsonIn(file: string, text: string): unknown {
  const source = new Source(file, text);
  if (source.root) source.refuseDuplicateKeys(source.root, []);
  return source.value;
}

function tomlIn(file: string, text: string): unknown {
  try {
    return parseToml(text.trimStart());
  } catch (error) {
    // The parser's message quotes the line, which may hold a token.
    const place = error instanceof TomlError ? `:${error.line}:${error.column}` : "";
    throw new GateError("config_invalid", `${file}${place}: This is not valid TOML.`, "Fix the file at that place.");
  }
}
