/** Edits the config file's text, so that comments, layout and placeholders stay as they were. */
import { existsSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { createScanner, findNodeAtLocation, type Node, parseTree } from "jsonc-parser";
import { GateError, messageOf } from "../errors.js";
import { writeAtomically } from "../state/atomic.js";
import { type Config, parseConfig, type ServerConfig } from "./load.js";
import { BOM, type KeyPath, readText } from "./source.js";
import { isRecord } from "./values.js";

const NEW_FILE = '{\n  "version": 1,\n  "servers": {}\n}\n';

/** The file as it would be after some edits. Making one parses the file, so a broken file is never overwritten. */
export class Draft {
  config: Config;
  readonly #file: string;
  readonly #original: string | undefined;
  #text: string;

  constructor(file: string) {
    this.#file = file;
    this.#original = readText(file);
    const text = this.#original ?? "";
    this.config = parseConfig(file, text);
    this.#text = this.#nodeAt([], text) ? text : `${text}${/[^\n\ufeff]$/.test(text) ? "\n" : ""}${NEW_FILE}`;
  }

  /** If `check` throws, the entry is taken out again. */
  addServer(id: string, entry: object, check: (server: ServerConfig) => void): void {
    const [text, config] = [this.#text, this.config];
    const { key, isArray } = config.list;
    try {
      if (this.#nodeAt([key, id]))
        throw new GateError("usage", `The key "${id}" is taken by another server.`, "Pick another id.");
      if (isArray) this.append([key], { id, ...entry });
      else this.set([key, id], entry);
      check(this.config.servers.at(-1) as ServerConfig);
    } catch (error) {
      [this.#text, this.config] = [text, config];
      throw error;
    }
  }

  set(path: KeyPath, value: unknown): void {
    const existing = this.#nodeAt(path);
    const parent = this.#nodeAt(path.slice(0, -1));
    if (existing) this.#splice(existing.offset, existing.offset + existing.length, JSON.stringify(value));
    else if (parent) this.#insert(parent, `${JSON.stringify(path.at(-1))}: `, value);
    else this.set(path.slice(0, -1), { [path.at(-1) as string]: value });
  }

  append(path: KeyPath, value: unknown): void {
    const list = this.#nodeAt(path);
    if (list) this.#insert(list, "", value);
    else this.set(path, [value]);
  }

  save(): void {
    if (readText(this.#file) !== this.#original) {
      throw new GateError(
        "config_invalid",
        `${this.#file} changed meanwhile, and was left as it is.`,
        "Run the command again.",
      );
    }
    try {
      mkdirSync(dirname(this.#file), { recursive: true });
      if (!existsSync(this.#file)) writeAtomically(this.#file, this.#text, 0o644);
      else writeAtomically(realpathSync(this.#file), this.#text, statSync(this.#file).mode & 0o777);
    } catch (error) {
      throw new GateError(
        "config_invalid",
        `Cannot write ${this.#file}: ${messageOf(error)}`,
        "Check its permissions.",
      );
    }
  }

  /** The library's own `modify` reformats the neighbouring lines and moves a trailing comment to the new member. */
  #insert(container: Node, label: string, value: unknown): void {
    const text = this.#text;
    const last = container.children?.at(-1);
    const close = container.offset + container.length - 1;
    const lastEnd = last ? last.offset + last.length : container.offset + 1;
    const trailingComma = last !== undefined && nextToken(text, lastEnd) === ",";
    const comma = last && !trailingComma ? "," : "";
    const end = container.offset + text.slice(container.offset, close).trimEnd().length;
    const oneLine = !text.slice(container.offset, close).includes("\n");
    if (oneLine && (last || typeof value === "string")) {
      const member = `${last ? " " : ""}${label}${inline(value)}`;
      this.#splice(lastEnd, end, comma + text.slice(lastEnd, end) + member);
      return;
    }
    const newline = text.includes("\r\n") ? "\r\n" : "\n";
    const unit = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
    const outer = indentAt(text, container.offset);
    const indent = outer + unit;
    const member = `\n${label}${layOut(value, unit)}`.replaceAll("\n", newline + indent) + (trailingComma ? "," : "");
    this.#splice(lastEnd, close, comma + text.slice(lastEnd, end) + member + newline + outer);
  }

  #splice(start: number, end: number, replacement: string): void {
    this.#text = this.#text.slice(0, start) + replacement + this.#text.slice(end);
    this.config = parseConfig(this.#file, this.#text);
  }

  #nodeAt(path: KeyPath, text = this.#text): Node | undefined {
    const root = parseTree(text.startsWith(BOM) ? ` ${text.slice(1)}` : text, [], { allowTrailingComma: true });
    return root && findNodeAtLocation(root, [...path]);
  }
}

function nextToken(text: string, position: number): string {
  const scanner = createScanner(text, true);
  scanner.setPosition(position);
  scanner.scan();
  return text.charAt(scanner.getTokenOffset());
}

function indentAt(text: string, offset: number): string {
  return /^[ \t]*/.exec(text.slice(text.lastIndexOf("\n", offset) + 1, offset))?.[0] ?? "";
}

function inline(value: unknown): string {
  return JSON.stringify(value, null, 1)
    .replace(/(?<=\[)\n *|\n *(?=\])/g, "")
    .replace(/\n */g, " ");
}

/** Objects take a line for each key; lists of words stay on one line. */
function layOut(value: unknown, unit: string): string {
  if (!isRecord(value)) return inline(value);
  const members = Object.entries(value).map(([key, inner]) => `\n${JSON.stringify(key)}: ${layOut(inner, unit)}`);
  return `{${members.join(",").replaceAll("\n", `\n${unit}`)}\n}`;
}
