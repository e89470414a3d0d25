/** A JSON file as people save it, with the position of everything in it. No message here quotes a value. */
import {
  findNodeAtLocation,
  getNodeValue,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";
import { GateError } from "../../base/errors.js";

export type KeyPath = readonly (string | number)[];

export const DEEPEST = 64;
export const BOM = "\ufeff";

const SYNTAX_HINTS: Readonly<Record<string, string>> = {
  InvalidSymbol: "Put keys and text in straight double quotes, and remove anything around the JSON, such as ```.",
  InvalidEscapeCharacter: "Write each backslash twice.",
  CommaExpected: "Add a comma before it.",
};

export class Source {
  readonly file: string;
  /** Absent when the file holds only space and comments. */
  readonly root: Node | undefined;
  readonly #text: string;

  constructor(file: string, text: string) {
    this.file = file;
    this.#text = text.startsWith(BOM) ? text.slice(1) : text;
    const errors: ParseError[] = [];
    try {
      this.root = parseTree(this.#text, errors, { allowTrailingComma: true, allowEmptyContent: true });
      if (this.root) checkDepth(this.root, 0);
    } catch {
      throw tooDeep(file);
    }
    const [first] = errors;
    if (!first) return;
    const code = printParseErrorCode(first.error);
    const nul = this.#text.slice(first.offset, first.offset + first.length).includes("\0");
    const cause = nul ? "a NUL character" : code.replace(/(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
    const hint = nul ? "Remove it, and save the file as UTF-8." : (SYNTAX_HINTS[code] ?? "Fix the JSON at that place.");
    throw new GateError("config_invalid", `${this.#position(first.offset)}: This is not valid JSON: ${cause}.`, hint);
  }

  get value(): unknown {
    return this.root && getNodeValue(this.root);
  }

  /** `file:line:column: json.path`, at the nearest part of the path that exists. */
  place(path: KeyPath, node = this.#nearest(path)): string {
    const names = path.map((key) =>
      typeof key === "string" && /^[\w$-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`,
    );
    const position = this.#position((node?.parent?.type === "property" ? node.parent : node)?.offset ?? 0);
    return path.length > 0 ? `${position}: ${names.join("").replace(/^\./, "")}` : position;
  }

  problem(path: KeyPath, cause: string, hint: string, node?: Node): GateError {
    return new GateError("config_invalid", `${this.place(path, node)}: ${cause}`, hint);
  }

  /** Parsers disagree on which of two equal keys wins, so a reviewer could read one and we another. */
  refuseDuplicateKeys(node: Node, path: KeyPath, depth = DEEPEST): void {
    const seen = new Set<string | number>();
    for (const [key, child] of membersOf(node)) {
      if (seen.has(key)) throw this.problem([...path, key], "Duplicate key.", "Keep one of the two.", child);
      if (key === "__proto__") throw this.problem([...path, key], "This name is reserved.", "Rename it.", child);
      seen.add(key);
      if (depth > 1) this.refuseDuplicateKeys(child, [...path, key], depth - 1);
    }
  }

  #nearest(path: KeyPath): Node | undefined {
    if (!this.root || path.length === 0) return this.root;
    return findNodeAtLocation(this.root, [...path]) ?? this.#nearest(path.slice(0, -1));
  }

  #position(offset: number): string {
    const lines = this.#text.slice(0, offset).split(/\r\n?|\n/);
    return `${this.file}:${lines.length}:${(lines.at(-1)?.length ?? 0) + 1}`;
  }
}

export function tooDeep(file: string): GateError {
  return new GateError("config_invalid", `${file} is past the nesting limit of ${DEEPEST} levels.`, "Flatten it.");
}

export function membersOf(node: Node): [key: string | number, value: Node][] {
  return (node.children ?? []).map((child, index) =>
    node.type === "object" ? [child.children?.[0]?.value, child.children?.[1] as Node] : [index, child],
  );
}

function checkDepth(node: Node, depth: number): void {
  if (depth > 2 * DEEPEST) throw new RangeError("Too deep");
  for (const child of node.children ?? []) checkDepth(child, depth + 1);
}
