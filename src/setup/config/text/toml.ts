/** Where the members of a valid TOML text are. */
import { type AST, parseTOML } from "toml-eslint-parser";
import type { KeyPath } from "../../../policy/config/source.js";
import { inline, type Member, type Syntax } from "./members.js";

export const TOML_SYNTAX: Syntax = {
  members: membersOf,
  comments: (text) => syntaxTreeOf(text).comments.map(({ range }) => text.slice(...range)),
  key: (keys) => keys.map((each) => (/^[\w-]+$/.test(String(each)) ? each : JSON.stringify(each))).join("."),
  member: (keys, value) => `${TOML_SYNTAX.key(keys)} = ${inline(value, TOML_SYNTAX.member)}`,
};

function membersOf(text: string): Member[] {
  const { body, tokens } = syntaxTreeOf(text);
  const indexByEnd = new Map(tokens.map(({ range }, index) => [range[1], index]));
  const tokenAfter = (end: number): AST.Token | undefined => tokens[(indexByEnd.get(end) as number) + 1];

  const pair = (node: AST.TOMLKeyValue, table: KeyPath, statement = node.range[0], braces?: number): Member[] => {
    const [start, end] = node.range;
    const path = [...table, ...keysOf(node.key)];
    const next = tokenAfter(end);
    const comma = next?.value === "," ? next.range[0] : undefined;
    return [
      { path, depth: table.length, start, end, braces, comma, statement },
      ...within(node.value, path, statement),
    ];
  };
  const within = (node: AST.TOMLContentNode, path: KeyPath, statement: number): Member[] => {
    if (node.type === "TOMLArray") return node.elements.flatMap((item, at) => within(item, [...path, at], statement));
    if (node.type === "TOMLInlineTable") return node.body.flatMap((each) => pair(each, path, statement, node.range[0]));
    return [];
  };
  return body[0].body.flatMap((node) => {
    if (node.type === "TOMLKeyValue") return pair(node, []);
    const path = keysOf(node.key);
    const [start] = node.range;
    const end = (tokenAfter(node.key.range[1]) as AST.Token).range[1] + (node.kind === "array" ? 1 : 0);
    const header: Member = { path, depth: 0, start, end, statement: start, isHeader: true };
    return [header, ...node.body.flatMap((each) => pair(each, path))];
  });
}

/** A space stands for the byte order mark, so that offsets stay those of the text. */
function syntaxTreeOf(text: string): AST.TOMLProgram {
  return parseTOML(text.replace(/^\ufeff/, " "), { tomlVersion: "1.1" });
}

function keysOf({ keys }: AST.TOMLKey): string[] {
  return keys.map((key) => (key.type === "TOMLBare" ? key.name : key.value));
}
