/** Reads a host's JSON file in one pass. It can be tens of megabytes, so no tree of positions is built. */
import { visit } from "jsonc-parser";
import { BOM, DEEPEST, type KeyPath } from "../../../policy/config/source.js";
import type { Range } from "../../../redact/ranges.js";

export interface Outline {
  readonly value: unknown;
  /** False where the text has a fault, or keys that parsers read differently. */
  readonly isPlain: boolean;
  /** Where the object or list at `path` is, from its key to its closing bracket. */
  rangeOf(path: KeyPath): Range | undefined;
}

type Container = Record<string | number, unknown>;

/** `projects.<root>.mcpServers.<name>` is as deep as an entry lies. */
const DEEPEST_ENTRY = 4;

export function outlineOf(text: string): Outline {
  const top: unknown[] = [];
  const open: { container: Container | unknown[]; start: number }[] = [{ container: top, start: 0 }];
  const ranges = new Map<unknown, Range>();
  let property = { name: "", offset: 0 };
  let isPlain = true;

  /** Returns where the member begins. */
  const add = (value: unknown, offset: number): number => {
    const { container } = open.at(-1) as (typeof open)[number];
    if (Array.isArray(container)) {
      container.push(value);
      return offset;
    }
    if (Object.hasOwn(container, property.name) || property.name === "__proto__") isPlain = false;
    if (property.name !== "__proto__") container[property.name] = value;
    return property.offset;
  };
  const begin = (container: Container | unknown[], offset: number): void => {
    if (open.length > DEEPEST) throw new RangeError("Too deep");
    open.push({ container, start: add(container, offset) });
  };
  const end = (offset: number): void => {
    const { container, start } = open.pop() as (typeof open)[number];
    if (open.length <= DEEPEST_ENTRY + 1) ranges.set(container, [start, offset + 1]);
  };

  visit(
    text.startsWith(BOM) ? ` ${text.slice(1)}` : text,
    {
      onObjectBegin: (offset) => begin({}, offset),
      onArrayBegin: (offset) => begin([], offset),
      onObjectEnd: end,
      onArrayEnd: end,
      onObjectProperty(name, offset) {
        property = { name, offset };
      },
      onLiteralValue(value, offset, length) {
        // An unquoted id or version is text to the server, and a double would change its digits.
        const written = typeof value === "number" ? text.slice(offset, offset + length) : undefined;
        add(written !== undefined && written !== String(value) ? written : value, offset);
      },
      onError() {
        isPlain = false;
      },
    },
    { allowTrailingComma: true, allowEmptyContent: true },
  );
  const [value] = top;
  const at = (path: KeyPath): unknown => path.reduce((inner, key) => (inner as Container | undefined)?.[key], value);
  return { value, isPlain, rangeOf: (path) => ranges.get(at(path)) };
}
