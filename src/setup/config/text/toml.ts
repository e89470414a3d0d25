/** Where the members of a valid TOML text are. The parser gives values, but no positions. */
import { parse } from "smol-toml";
import { isRecord } from "../../../base/values.js";
import type { KeyPath } from "../../../policy/config/source.js";
import { inline, type Member, type Syntax } from "./members.js";

const TOKEN = new RegExp(
  [
    String.raw`"""(?:[^\\]|\\.)*?"{3,5}`,
    "'''.*?'{3,5}",
    String.raw`"(?:[^"\\]|\\.)*"`,
    "'[^']*'",
    String.raw`#[^\r\n]*`,
    String.raw`[\n[\]{},=]`,
    String.raw`[^\s[\]{},="'#]+`,
  ].join("|"),
  "gs",
);

export const TOML_SYNTAX: Syntax = {
  members: (text) => new Scan(text).members.sort((a, b) => a.start - b.start),
  comments: (text) => text.match(TOKEN)?.filter((token) => token.startsWith("#")) ?? [],
  key: (keys) => keys.map((each) => (/^[\w-]+$/.test(String(each)) ? each : JSON.stringify(each))).join("."),
  member: (keys, value) => `${TOML_SYNTAX.key(keys)} = ${inline(value, TOML_SYNTAX.member)}`,
};

class Scan {
  readonly members: Member[] = [];
  readonly #text: string;
  readonly #tokens: RegExpExecArray[];
  #next = 0;

  constructor(text: string) {
    this.#text = text;
    this.#tokens = [...text.matchAll(TOKEN)].filter(([token]) => !token.startsWith("#"));
    let table: KeyPath = [];
    while (this.#skip("\n")) {
      if (this.#token === "[") table = this.#header();
      else this.#pair(table, this.#start);
    }
  }

  get #token(): string | undefined {
    return this.#tokens[this.#next]?.[0];
  }

  get #start(): number {
    return this.#tokens[this.#next]?.index ?? this.#text.length;
  }

  /** Where the last token that was passed ends. */
  get #end(): number {
    const { index, 0: token } = this.#tokens[this.#next - 1] as RegExpExecArray;
    return index + token.length;
  }

  #header(): KeyPath {
    const start = this.#start;
    this.#skip("[");
    const path = this.#keyUpTo("]");
    this.#skip("]");
    this.members.push({ path, depth: 0, start, end: this.#end, statement: start, isHeader: true });
    return path;
  }

  #pair(table: KeyPath, statement: number, braces?: number): void {
    const start = this.#start;
    const path = [...table, ...this.#keyUpTo("=")];
    this.#skip("=");
    this.#value(path, statement);
    const end = this.#end;
    this.#skip("\n");
    const comma = this.#token === "," ? this.#start : undefined;
    this.members.push({ path, depth: table.length, start, end, braces, comma, statement });
  }

  #value(path: KeyPath, statement: number): void {
    const opening = this.#token;
    const start = this.#start;
    this.#next++;
    if (opening !== "{" && opening !== "[") {
      // A date and its time may stand apart.
      while (!/^[\n,\]}]/.test(this.#token ?? "\n")) this.#next++;
      return;
    }
    for (let index = 0; this.#skip("\n,") && this.#token !== (opening === "{" ? "}" : "]"); index++) {
      if (opening === "{") this.#pair(path, statement, start);
      else this.#value([...path, index], statement);
    }
    this.#next++;
  }

  #keyUpTo(closing: string): string[] {
    const start = this.#start;
    while ((this.#token ?? closing) !== closing) this.#next++;
    return keysOf(parse(`${this.#text.slice(start, this.#end)} = 0`));
  }

  /** Passes any of these marks, and says whether more follows. */
  #skip(marks: string): boolean {
    while (this.#token?.length === 1 && marks.includes(this.#token)) this.#next++;
    return this.#token !== undefined;
  }
}

function keysOf(nested: unknown): string[] {
  return isRecord(nested) ? Object.entries(nested).flatMap(([key, inner]) => [key, ...keysOf(inner)]) : [];
}
