/** The part of a large text that holds one member, as a small document of its own. Editing that costs no more than its size. */

import type { KeyPath } from "../../../policy/config/source.js";
import type { Range } from "../../../redact/ranges.js";
import { indentBefore, leadsTo, type Member } from "./members.js";
import { TOML_SYNTAX } from "./toml.js";

export interface Piece {
  readonly range: Range;
  /** What must stand around that part for it to be valid alone. */
  readonly before: string;
  readonly after: string;
  /** Where the member is in the small document. */
  readonly path: KeyPath;
}

/** The piece is at least `least` characters long, where that is up to the syntax. */
export type Cutter = (path: KeyPath, least?: number) => Piece | undefined;

export function jsonCutter(rangeOf: (path: KeyPath) => Range | undefined): Cutter {
  return (path) => {
    const range = rangeOf(path);
    const key = path.at(-1);
    if (!range) return undefined;
    if (key === undefined) return { range, before: "", after: "", path: [] };
    return typeof key === "string"
      ? { range, before: "{", after: "}", path: [key] }
      : { range, before: '{"list":[', after: "]}", path: ["list", 0] };
  };
}

/** A table's members can lie apart, so a piece runs from the first of them to the statement after the last. */
export function tomlCutter(text: string): Cutter {
  const members = TOML_SYNTAX.members(text, []);
  const lineOf = ({ statement }: Member): number => statement - (indentBefore(text, statement)?.length ?? 0);
  return (path, least = 0) => {
    const own = members.filter((member) => leadsTo(path, member.path));
    const [first] = own;
    const last = own.at(-1);
    if (!first || !last) return undefined;
    const next = members.find(({ statement }) => statement >= Math.max(last.end, first.statement + least));
    const header = first.isHeader
      ? undefined
      : members.findLast(({ isHeader, start }) => isHeader && start < first.start);
    const newline = /\r?\n/.exec(text)?.[0] ?? "\n";
    return {
      range: [lineOf(first), next ? lineOf(next) : text.length],
      before: header ? text.slice(header.start, header.end) + newline : "",
      after: "",
      path,
    };
  };
}
