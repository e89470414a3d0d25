import { MASK } from "./secret.js";

/** Part of a text, from `start` up to but not including `end`. */
export type Range = readonly [start: number, end: number];
export type Finder = (text: string) => Range[];

/** Replaces once, after all finders have seen the original: one mask must not hide a match from another finder. */
export function maskRanges(text: string, ranges: Range[]): string {
  if (ranges.length === 0) return text;
  let output = "";
  let position = 0;
  for (const [start, end] of merged(ranges.filter((range) => !insideMask(text, ...range)))) {
    output += text.slice(position, start) + MASK;
    position = end;
  }
  return output + text.slice(position);
}

/** In order, with those that overlap or touch made one. */
export function merged(ranges: readonly Range[]): Range[] {
  const result: [number, number][] = [];
  for (const [start, end] of ranges.toSorted((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else result.push([start, end]);
  }
  return result;
}

export function occurrences(text: string, needle: string): Range[] {
  const ranges: Range[] = [];
  for (let at = text.indexOf(needle); at >= 0; at = text.indexOf(needle, at + 1)) ranges.push([at, at + needle.length]);
  return ranges;
}

function insideMask(text: string, start: number, end: number): boolean {
  const from = Math.max(end - MASK.length, 0);
  return end - start <= MASK.length && text.slice(from, start + MASK.length).includes(MASK);
}

/** The match of a sticky pattern at one position. */
export function matchAt(pattern: RegExp, text: string, position: number): RegExpExecArray | null {
  pattern.lastIndex = position;
  return pattern.exec(text);
}

export function lineStart(text: string, position: number): number {
  return position === 0 ? 0 : text.lastIndexOf("\n", position - 1) + 1;
}
