/** Where the members of a valid JSON text are. It may have comments and trailing commas. */
import { createScanner, findNodeAtLocation, type Node, parseTree } from "jsonc-parser";
import { BOM, type KeyPath } from "../../../policy/config/source.js";
import { inline, type Member, type Syntax } from "./members.js";

const STRING_OR_COMMENT = /"(?:[^"\\]|\\.)*"|\/\/[^\r\n]*|\/\*.*?\*\//gs;

export const JSON_SYNTAX: Syntax = {
  members(text, path) {
    const root = nodeAt(text, []) as Node;
    const levels = path.length > 0 ? [path.slice(0, -1), path] : [path];
    return levels.flatMap((level) => membersAt(text, root, level)).sort((a, b) => a.start - b.start);
  },
  comments: (text) => text.match(STRING_OR_COMMENT)?.filter((token) => token.startsWith("/")) ?? [],
  key: ([key]) => JSON.stringify(key),
  member: (keys, value) => `${JSON_SYNTAX.key(keys)}: ${inline(value, JSON_SYNTAX.member)}`,
};

export function nodeAt(text: string, path: KeyPath): Node | undefined {
  const root = parseTree(text.startsWith(BOM) ? ` ${text.slice(1)}` : text, [], { allowTrailingComma: true });
  return root && findNodeAtLocation(root, [...path]);
}

/** Where the comma is, if that is what comes next. */
export function commaAfter(text: string, position: number): number | undefined {
  const scanner = createScanner(text, true);
  scanner.setPosition(position);
  scanner.scan();
  return text[scanner.getTokenOffset()] === "," ? scanner.getTokenOffset() : undefined;
}

function membersAt(text: string, root: Node, path: KeyPath): Member[] {
  const container = findNodeAtLocation(root, [...path]);
  return (container?.children ?? []).map(({ type, children, offset, length }, index) => ({
    path: [...path, type === "property" ? children?.[0]?.value : index],
    depth: path.length,
    start: offset,
    end: offset + length,
    braces: container?.offset,
    comma: commaAfter(text, offset + length),
    statement: offset,
  }));
}
