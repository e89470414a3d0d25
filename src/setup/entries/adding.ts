/** Puts a new entry into a host's JSON file, and takes it out again. */

import { attempt } from "../../base/errors.js";
import type { KeyPath } from "../../policy/config/source.js";
import { JSON_SYNTAX } from "../config/text/json.js";
import { replaceMembers } from "../config/text/members.js";
import { ForeignFile } from "../import/foreign.js";
import { cannotEdit } from "./rewrite.js";

/** It becomes the first member of the nearest object that is there. Returns the text that went in, too. */
export function withEntry(foreign: ForeignFile, path: KeyPath, fields: object): { next: ForeignFile; added: string } {
  const { file, text } = foreign;
  if (text.trim() === "") return withEntry(new ForeignFile(file, "{}\n"), path, fields);
  const depth = path.findIndex((_, index) => foreign.at(path.slice(0, index + 1)) === undefined);
  const piece = depth < 0 ? undefined : foreign.cut(path.slice(0, depth));
  if (!piece) throw cannotEdit(file);
  const [start, end] = piece.range;
  const key = depth === 0 ? "" : JSON.stringify(path[depth - 1]);
  const inside = text.indexOf("{", start + key.length) + 1;
  const value = path.slice(depth + 1).reduceRight<object>((inner, name) => ({ [name]: inner }), fields);
  const isAlone = Object.keys(foreign.at(path.slice(0, depth)) as object).length === 0;
  const space = /^\s*/.exec(text.slice(inside, end))?.[0] ?? "";
  const added = space + JSON_SYNTAX.member([path[depth] as string], value) + (isAlone ? "" : ",");
  const next = attempt(() => new ForeignFile(file, text.slice(0, inside) + added + text.slice(inside)));
  if (next?.at(path) === undefined) throw cannotEdit(file);
  return { next, added };
}

/** The very bytes go, where they are as `withEntry` left them. */
export function withoutEntry(foreign: ForeignFile, path: KeyPath, added: string): ForeignFile {
  const { file, text } = foreign;
  const exact = attempt(() => new ForeignFile(file, text.replace(added, "")));
  if (exact && exact.at(path) === undefined) return exact;
  const piece = foreign.cut(path.slice(0, -1));
  if (!piece) throw cannotEdit(file);
  const { range, before, after } = piece;
  const list = replaceMembers(JSON_SYNTAX, before + text.slice(...range) + after, piece.path, path.slice(-1));
  const inner = list.slice(before.length, list.length - after.length);
  return new ForeignFile(file, text.slice(0, range[0]) + inner + text.slice(range[1]));
}
