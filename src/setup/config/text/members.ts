/** Changes some members of a JSON or TOML text, and no other byte. Comments always stay. */

import type { KeyPath } from "../../../policy/config/source.js";
import type { Range } from "../../../redact/ranges.js";

/** A key with its value, an item of a list, or a TOML table's header. */
export interface Member {
  readonly path: KeyPath;
  /** How many keys of the path are those of the object or table that it is written in. */
  readonly depth: number;
  readonly start: number;
  readonly end: number;
  /** Where its object begins, if commas part that object's members. */
  readonly braces?: number;
  /** Where the comma after it is. */
  readonly comma?: number;
  /** The last place before it at which a line of comment may stand. */
  readonly statement: number;
  readonly isHeader?: true;
}

export interface Syntax {
  /** In the order of the text: at least the member at `path`, its neighbours, and its own members. */
  members(text: string, path: KeyPath): Member[];
  comments(text: string): string[];
  key(keys: KeyPath): string;
  member(keys: KeyPath, value: unknown): string;
}

type Edit = readonly [...Range, replacement: string];

/** Stands where something was taken out, until the space around it is tidied. */
const GAP = "\0";

export function leadsTo(prefix: KeyPath, path: KeyPath): boolean {
  return prefix.length <= path.length && prefix.every((key, index) => key === path[index]);
}

/** Takes `keys` out of the object at `path`, and writes `values` where the first of them stood. */
export function replaceMembers(
  syntax: Syntax,
  text: string,
  path: KeyPath,
  keys: readonly (string | number)[],
  values: Readonly<Record<string, unknown>> = {},
): string {
  const all = syntax.members(text, path);
  const named = all.filter((member) => keys.some((key) => leadsTo([...path, key], member.path)));
  const leaving = named.filter((member) => !named.some(({ start, end }) => start < member.start && member.start < end));
  const written = Object.entries(values);
  const place = written.length > 0 && leaving.find(({ depth, isHeader }) => depth <= path.length && !isHeader);
  const newline = /\r\n|\n|\r/.exec(text)?.[0] ?? "\n";
  const lineBreakAt = (offset: number): string => newline + (indentBefore(text, offset) ?? "");

  // A TOML entry may have these keys only as tables of their own. The values then go under the entry's header.
  const lines = written.map(([key, value]) => newline + syntax.member([key], value)).join("");
  const header =
    place === undefined
      ? all.find((each) => each.isHeader && leadsTo(each.path, path) && leadsTo(path, each.path))
      : undefined;
  const becomesHeader = place === undefined && !header ? leaving.find(({ isHeader }) => isHeader) : undefined;

  const edits = leaving.flatMap((member): Edit[] => {
    const { start, end, comma, statement, depth, braces } = member;
    const comments = syntax.comments(text.slice(start, end)).map((comment) => comment + lineBreakAt(statement));
    const kept: Edit = [statement, statement, comments.join("")];
    if (member === becomesHeader) return [[start, end, `[${syntax.key(path)}]${lines}`]];
    if (member !== place) return [kept, [start, end, GAP], ...gapAt(comma)];
    const space = indentBefore(text, start) === undefined ? " " : lineBreakAt(start);
    const members = written.map(([key, value]) => syntax.member([...path.slice(depth), key], value));
    return [kept, [start, end, members.join(braces === undefined ? space : `,${space}`)]];
  });
  if (header) edits.push([header.end, header.end, lines]);
  const last = leaving.find((member) => member !== place && member.braces !== undefined && member.comma === undefined);
  const newLast = all.findLast((each) => each.braces === last?.braces && (each === place || !leaving.includes(each)));
  return tidied(applied(text, [...edits, ...gapAt(last && newLast?.comma)]));
}

/** A value on one line. */
export function inline(value: unknown, member: Syntax["member"]): string {
  if (Array.isArray(value)) return `[${value.map((item) => inline(item, member)).join(", ")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const members = Object.entries(value).map(([key, inner]) => member([key], inner));
  return members.length > 0 ? `{ ${members.join(", ")} }` : "{}";
}

function gapAt(offset: number | undefined): Edit[] {
  return offset === undefined ? [] : [[offset, offset + 1, GAP]];
}

/** Undefined unless `offset` begins its line. */
export function indentBefore(text: string, offset: number): string | undefined {
  let start = offset;
  while (text[start - 1] === " " || text[start - 1] === "\t") start--;
  return /[\n\r\ufeff]/.test(text[start - 1] ?? "\n") ? text.slice(start, offset) : undefined;
}

function applied(text: string, edits: readonly Edit[]): string {
  let output = "";
  let position = 0;
  for (const [start, end, replacement] of edits.toSorted((a, b) => a[0] - b[0] || a[1] - b[1])) {
    output += text.slice(position, start) + replacement;
    position = end;
  }
  return output + text.slice(position);
}

function tidied(text: string): string {
  return text
    .replace(new RegExp(`^([ \t]*)${GAP}[${GAP} \t]*(\r\n|\n|\r)?`, "gm"), (_, indent, end) => (end ? "" : indent))
    .replace(new RegExp(` ?${GAP}`, "g"), "");
}
