/** Foreign values as lines and tables in which none of them can pose as anything else. */
import { ExactNumber } from "../base/json.js";
import { printableJson, printableLine } from "./printable.js";

export type Row = readonly [label: string, values: readonly string[]];
export type Leaf = readonly [path: string, value: string];

const LABEL_WIDTH = 11;

export function table(rows: readonly Row[]): string {
  return rows
    .flatMap(([label, values]) =>
      values.map((value, index) => (index ? "" : label).padEnd(LABEL_WIDTH) + printableLine(value)),
    )
    .join("\n");
}

/** Nested values get a line each, so that padding in one cannot push another out of sight. */
export function leaves(path: string, value: unknown): Leaf[] {
  const entries = typeof value === "object" && value && !(value instanceof ExactNumber) ? Object.entries(value) : [];
  if (entries.length === 0) return [[path, printableJson(value)]];
  return entries.flatMap(([key, inner]) =>
    leaves(Array.isArray(value) ? `${path}[${key}]` : `${path}.${keyText(key)}`, inner),
  );
}

/** Anything but a plain word is quoted, so that a name cannot pose as part of a prompt. */
export function keyText(key: string): string {
  return /^[\w$-]+$/.test(key) ? key : printableJson(key);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function leavesOf(value: object): Leaf[] {
  return Object.entries(value).flatMap(([key, inner]) => (inner === undefined ? [] : leaves(keyText(key), inner)));
}

export function lineOf([path, text]: Leaf): string {
  return `${path}: ${text}`;
}

export function linesOf(value: object): string[] {
  return leavesOf(value).map(lineOf);
}
