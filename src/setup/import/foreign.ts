/** Finds the servers in another host's file. */

import { parse as parseToml, TomlError } from "smol-toml";
import { attempt, GateError, messageOf } from "../../base/errors.js";
import { readText } from "../../base/text-file.js";
import { isRecord } from "../../base/values.js";
import { type KeyPath, Source, tooDeep } from "../../policy/config/source.js";
import { type Outline, outlineOf } from "../config/text/outline.js";
import { type Cutter, jsonCutter, tomlCutter } from "../config/text/pieces.js";
import { HOSTS } from "../hosts/table.js";

export type Fields = Record<string, unknown>;

export interface ForeignServer {
  readonly name: string;
  readonly path: KeyPath;
  readonly fields: Fields;
  /** For an entry that the file keeps for one project. */
  readonly project?: string;
}

/** Claude Code keeps its history in the same file. */
export const LARGEST_FILE_BYTES = 32 * 1024 * 1024;
const LISTS = [...new Map(HOSTS.flatMap(({ lists }) => lists).map((list) => [list.join("/"), list])).values()];
const TOP_KEYS = ["projects", ...LISTS.map(([key]) => key)];
const UNSEEN_SPACE = /(?! )[\p{Zs}\u200b]/u;
const ADDRESSES = ["command", "url", "httpUrl", "serverUrl"];

export class ForeignFile {
  readonly file: string;
  readonly text: string;
  readonly isToml: boolean;
  readonly root: Fields;
  #cutter: Cutter | undefined;

  constructor(file: string, text: string) {
    this.file = file;
    this.text = text;
    this.isToml = /\.toml$/i.test(file);
    const outline = this.isToml ? undefined : jsonIn(file, text);
    this.root = record(outline ? outline.value : tomlIn(file, text));
    this.#cutter = outline && jsonCutter(outline.rangeOf);
  }

  static read(file: string): ForeignFile | undefined {
    const text = readText(file, LARGEST_FILE_BYTES);
    return text === undefined ? undefined : new ForeignFile(file, text);
  }

  /** Where two have one name, the host runs the later. */
  get servers(): ForeignServer[] {
    const listed = [
      // Under "mcp", opencode keeps servers, and others keep settings.
      ...LISTS.flatMap((list) => this.#listAt(list).filter(({ fields }) => list.join() !== "mcp" || isEntry(fields))),
      ...Object.keys(record(this.root.projects)).flatMap((project) =>
        this.#listAt(["projects", project, "mcpServers"]).map((server) => ({ ...server, project })),
      ),
    ];
    const bare = this.#listAt([]).filter(({ fields }) => hasAddress(fields));
    return listed.length > 0 ? listed : bare;
  }

  /** Whether a list apart from the entries keeps this server from running in the project. */
  refuses(name: string, projectRoot = ""): boolean {
    const { root } = this;
    const mcp = record(root.mcp);
    const project = record(this.at(["projects", projectRoot]));
    const refused = [
      mcp.excluded,
      root.excludeMCPServers,
      root.disabledMcpjsonServers,
      project.disabledMcpServers,
      project.disabledMcpjsonServers,
    ];
    const allowed = mcp.allowed ?? root.allowMCPServers;
    return refused.flatMap(words).includes(name) || (Array.isArray(allowed) && !allowed.includes(name));
  }

  at(path: KeyPath): unknown {
    return path.reduce<unknown>((value, key) => (value as Fields | null | undefined)?.[key], this.root);
  }

  readonly cut: Cutter = (path, least) => {
    this.#cutter ??= tomlCutter(this.text);
    return this.#cutter(path, least);
  };

  #listAt(path: KeyPath): ForeignServer[] {
    const list = this.at(path);
    const items = Array.isArray(list) ? [...list.entries()] : Object.entries(record(list));
    return items.map(([key, item]) => {
      const fields = record(item);
      const name = typeof key === "string" ? key : String(fields.id ?? fields.name ?? key);
      return { name, path: [...path, key], fields };
    });
  }
}

export function record(value: unknown): Fields {
  return isRecord(value) ? value : {};
}

export function words(value: unknown): string[] {
  return Array.isArray(value) ? value.map(String) : [];
}

function hasAddress(fields: Fields): boolean {
  return ADDRESSES.some((key) => key in fields);
}

function isEntry(fields: Fields): boolean {
  return ["type", ...ADDRESSES].some((key) => typeof fields[key] === "string" || Array.isArray(fields[key]));
}

function jsonIn(file: string, text: string): Outline {
  const outline = attempt(() => outlineOf(text));
  if (!outline?.isPlain) refuseFaults(file, text);
  if (!outline) throw tooDeep(file);
  return outline;
}

function refuseFaults(file: string, text: string): void {
  const source = new Source(file, text);
  const { root, value } = source;
  // An editor's other settings often repeat a key, and are none of our business.
  const bearing = root?.children?.filter(({ children }) => {
    const key = children?.[0]?.value;
    return TOP_KEYS.includes(key) || hasAddress(record(record(value)[key]));
  });
  if (root?.type === "object") source.refuseDuplicateKeys({ ...root, children: bearing }, []);
}

function tomlIn(file: string, text: string): unknown {
  try {
    return parseToml(text.replace(/^\ufeff/, ""));
  } catch (error) {
    // After its first line, the parser's message quotes the file, which may hold a token.
    const cause = messageOf(error).split("\n")[0]?.replace("Invalid TOML document: ", "");
    const line = error instanceof TomlError ? (text.split("\n")[error.line - 1] ?? "") : "";
    const place = error instanceof TomlError ? `:${error.line}:${error.column}` : "";
    throw new GateError(
      "config_invalid",
      `${file}${place}: This is not valid TOML: ${cause}.`,
      UNSEEN_SPACE.test(line)
        ? "That line has a no-break or invisible space, as text from a web page often has. Type it again."
        : "Fix the file at that place.",
    );
  }
}
