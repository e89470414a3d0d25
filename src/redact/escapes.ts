/**
 * Lets a finder see through escapes. Each line that has any is decoded, searched again, and the finds are mapped back.
 * So no rule needs to know about nested JSON, percent-encoding, entities or colours, in any mix or letter case.
 */
import { type Finder, lineStart, type Range } from "./ranges.js";

const LAYERS = 3;
const ESCAPE = new RegExp(
  [
    `%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}`,
    String.raw`\\(?:u[0-9a-f]{4}|x[0-9a-f]{2}|["'\\/nrt])`,
    "&(?:amp|quot|apos|lt|gt|#\\d{1,5}|#x[0-9a-f]{1,4});",
    // A terminal's control sequence, also as a shell, a pager or syslog writes it.
    String.raw`(?:\x1b|\\e|\\033|#033|\^\[)(?:\[[\d;:?]{0,32}[a-z]|\(B)`,
  ].join("|"),
  "gi",
);
const NAMED: Readonly<Record<string, string>> = {
  "\\n": "\n",
  "\\r": "\r",
  "\\t": "\t",
  "&amp;": "&",
  "&quot;": '"',
  "&apos;": "'",
  "&lt;": "<",
  "&gt;": ">",
};

export function unescaped(text: string): string {
  return text.replace(ESCAPE, decode);
}

export function findThroughEscapes(text: string, find: Finder, layers = LAYERS): Range[] {
  const ranges = find(text);
  for (let end = 0; layers > 0; ) {
    ESCAPE.lastIndex = end;
    const first = ESCAPE.exec(text);
    if (!first) break;
    const start = lineStart(text, first.index);
    end = text.indexOf("\n", first.index) + 1 || text.length;
    const line = text.slice(start, end);
    const inner = findThroughEscapes(unescaped(line), find, layers - 1);
    for (const [from, to] of mapBack(line, inner)) ranges.push([start + from, start + to]);
  }
  return ranges;
}

function decode(sequence: string): string {
  if (/[[(]/.test(sequence)) return "";
  if (sequence[0] === "%") return Buffer.from(sequence.replaceAll("%", ""), "hex").toString();
  if (sequence.length === 2 || /^&[a-z]/i.test(sequence)) return NAMED[sequence] ?? sequence.slice(1);
  const hexadecimal = /[ux]/i.test(sequence);
  return String.fromCharCode(Number.parseInt(sequence.replace(/[\\ux&#;]/gi, ""), hexadecimal ? 16 : 10));
}

/** Turns ranges of the decoded line into ranges of the line as written, in one pass and with no table. */
function mapBack(line: string, ranges: Range[]): Range[] {
  if (ranges.length === 0) return ranges;
  const wanted = [...new Set(ranges.flatMap(([start, end]) => [start, end - 1]))].sort((a, b) => b - a);
  const sources = new Map<number, Range>();
  let shift = 0;
  const placeBefore = (limit: number, source: (position: number) => Range): void => {
    for (let next = wanted.at(-1); next !== undefined && next < limit; next = wanted.at(-1)) {
      sources.set(next, source(next));
      wanted.pop();
    }
  };
  const plain = (position: number): Range => [position + shift, position + shift + 1];
  ESCAPE.lastIndex = 0;
  for (const { 0: sequence, index } of line.matchAll(ESCAPE)) {
    const { length } = decode(sequence);
    placeBefore(index - shift, plain);
    placeBefore(index - shift + length, () => [index, index + sequence.length]);
    shift += sequence.length - length;
  }
  placeBefore(Number.POSITIVE_INFINITY, plain);
  return ranges.map(([start, end]) => [(sources.get(start) as Range)[0], (sources.get(end - 1) as Range)[1]]);
}
