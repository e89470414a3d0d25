/** Edits the config file's text, so that comments, layout and placeholders stay as they were. */

import { getNodeValue, type Node } from "jsonc-parser";
import { GateError } from "../../base/errors.js";
import { readText } from "../../base/text-file.js";
import { isRecord } from "../../base/values.js";
import { type Config, parseConfig, type ServerConfig } from "../../policy/config/load.js";
import type { KeyPath } from "../../policy/config/source.js";
import { replaceText } from "./replace.js";
import { commaAfter, JSON_SYNTAX, nodeAt } from "./text/json.js";
import { inline, replaceMembers } from "./text/members.js";

/** `label` is a key with its colon, or nothing for an item of a list. */
type Member = readonly [label: string, value: unknown];

const NEW_FILE = '{\n  "version": 1,\n  "servers": {}\n}\n';

/** The file as it would be after some edits. Making one parses the file, so a broken file is never overwritten. */
export class Draft {
  config: Config;
  readonly #file: string;
  readonly #original: string | undefined;
  #text: string;

  constructor(file: string, original = readText(file)) {
    this.#file = file;
    this.#original = original;
    const text = this.#original ?? "";
    this.config = parseConfig(file, text);
    this.#text = nodeAt(text, []) ? text : `${text}${/[^\n\ufeff]$/.test(text) ? "\n" : ""}${NEW_FILE}`;
  }

  /** A draft that holds one entry and is never saved. Work on it costs nothing for the file's other entries. */
  static alone(file: string, id: string, entry: object): { draft: Draft; server: ServerConfig } {
    const draft = new Draft(file, "");
    draft.addServers(new Map([[id, entry]]));
    return { draft, server: draft.config.servers[0] as ServerConfig };
  }

  addServers(entries: ReadonlyMap<string, object>): void {
    const { key, isArray } = this.config.list;
    if (entries.size === 0) return;
    const taken = this.config.servers.find(({ id, path }) => entries.has(id) || entries.has(path.at(-1) as string));
    if (taken) throw new GateError("usage", `There is already a server "${taken.id}".`, "Run the command again.");
    const list = nodeAt(this.#text, [key]);
    const members = [...entries].map(
      ([id, entry]): Member => (isArray ? ["", { id, ...entry }] : [`${JSON.stringify(id)}: `, entry]),
    );
    if (list) this.#insert(list, members);
    else this.set([key], Object.fromEntries(entries));
  }

  /** Each server's entry as it is written, by its id. */
  entries(): Map<string, Record<string, unknown>> {
    const list = this.valueAt([this.config.list.key]) as Record<string | number, Record<string, unknown>>;
    return new Map(
      this.config.servers.map(({ id, path }) => {
        const { id: _, ...entry } = list[path.at(-1) as string] ?? {};
        return [id, JSON.parse(JSON.stringify(entry))];
      }),
    );
  }

  removeServer({ path }: ServerConfig): void {
    this.remove(path.slice(0, -1), path.slice(-1));
  }

  /** Takes members out of the object or list at `path`. */
  remove(path: KeyPath, keys: KeyPath): void {
    this.#splice(0, this.#text.length, replaceMembers(JSON_SYNTAX, this.#text, path, keys));
  }

  valueAt(path: KeyPath): unknown {
    const node = nodeAt(this.#text, path);
    return node && getNodeValue(node);
  }

  set(path: KeyPath, value: unknown): void {
    const existing = nodeAt(this.#text, path);
    const parent = nodeAt(this.#text, path.slice(0, -1));
    if (existing) this.#splice(existing.offset, existing.offset + existing.length, JSON.stringify(value));
    else if (parent) this.#insert(parent, [[`${JSON.stringify(path.at(-1))}: `, value]]);
    else this.set(path.slice(0, -1), { [path.at(-1) as string]: value });
  }

  append(path: KeyPath, value: unknown): void {
    const list = nodeAt(this.#text, path);
    if (list) this.#insert(list, [["", value]]);
    else this.set(path, [value]);
  }

  save(): void {
    replaceText(this.#file, this.#original, this.#text);
  }

  /** The library's own `modify` reformats the neighbouring lines and moves a trailing comment to the new member. */
  #insert(container: Node, members: readonly Member[]): void {
    const text = this.#text;
    const last = container.children?.at(-1);
    const close = container.offset + container.length - 1;
    const lastEnd = last ? last.offset + last.length : container.offset + 1;
    const trailingComma = last !== undefined && commaAfter(text, lastEnd) !== undefined;
    const comma = last && !trailingComma ? "," : "";
    const end = container.offset + text.slice(container.offset, close).trimEnd().length;
    const oneLine = !text.slice(container.offset, close).includes("\n");
    if (oneLine && (last || typeof members[0]?.[1] === "string")) {
      const member =
        (last ? " " : "") + members.map(([label, value]) => label + inline(value, JSON_SYNTAX.member)).join(", ");
      this.#splice(lastEnd, end, comma + text.slice(lastEnd, end) + member);
      return;
    }
    const newline = text.includes("\r\n") ? "\r\n" : "\n";
    const unit = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
    const outer = indentAt(text, container.offset);
    const indent = outer + unit;
    const lines = members.map(([label, value]) => `\n${label}${layOut(value, unit)}`).join(",");
    const member = lines.replaceAll("\n", newline + indent) + (trailingComma ? "," : "");
    this.#splice(lastEnd, close, comma + text.slice(lastEnd, end) + member + newline + outer);
  }

  #splice(start: number, end: number, replacement: string): void {
    this.#text = this.#text.slice(0, start) + replacement + this.#text.slice(end);
    this.config = parseConfig(this.#file, this.#text);
  }
}

function indentAt(text: string, offset: number): string {
  return /^[ \t]*/.exec(text.slice(text.lastIndexOf("\n", offset) + 1, offset))?.[0] ?? "";
}

/** Objects take a line for each key; lists of words stay on one line. */
function layOut(value: unknown, unit: string): string {
  if (!isRecord(value)) return inline(value, JSON_SYNTAX.member);
  const members = Object.entries(value).map(([key, inner]) => `\n${JSON.stringify(key)}: ${layOut(inner, unit)}`);
  return `{${members.join(",").replaceAll("\n", `\n${unit}`)}\n}`;
}
