/** JSON that keeps the numbers which a double would change, such as a 64-bit id. */
import { randomBytes } from "node:crypto";

const { rawJSON } = JSON as { rawJSON?: (text: string) => unknown };

/** A number as it was written. In arithmetic it is the nearest double; as text it has every digit. */
export class ExactNumber extends Number {
  readonly #text: string;

  constructor(text: string) {
    super(text);
    this.#text = text;
  }

  override toString(): string {
    return this.#text;
  }

  /** Where the runtime's `JSON.stringify` cannot write the digits as a number, a string is better than other digits. */
  toJSON(): unknown {
    return rawJSON?.(this.#text) ?? (significantDigits(this.#text) === "" ? 0 : this.#text);
  }
}

/** A double holds any 15 digits under a two-digit exponent, so most texts need no second look. */
const MAY_BE_INEXACT = /(?:^|[:,[])\s*(?:-0(?![.\d]*[1-9])|-?[\d.]{16}|-?[\d.]+[eE][-+]?\d{3})/;

/** `JSON.parse`, but with an `ExactNumber` for each number that `JSON.stringify` would not give back. */
export function parseExact(text: string): unknown {
  const plain: unknown = JSON.parse(text);
  if (!MAY_BE_INEXACT.test(text)) return plain;
  // Each such number is read as a string that no sender can have foreseen, and then put back.
  const mark = randomBytes(9).toString("base64");
  const pieces: string[] = [];
  let copied = 0;
  const token = /"|-?\d[-+.\deE]*/g;
  for (let found = token.exec(text); found; found = token.exec(text)) {
    if (found[0] === '"') token.lastIndex = endOfString(text, token.lastIndex);
    else if (!survives(found[0])) {
      pieces.push(text.slice(copied, found.index), `"${mark}`, found[0], '"');
      copied = token.lastIndex;
    }
  }
  return copied === 0 ? plain : unmarked(JSON.parse(pieces.join("") + text.slice(copied)), mark);
}

function unmarked(value: unknown, mark: string): unknown {
  if (typeof value === "string") return value.startsWith(mark) ? new ExactNumber(value.slice(mark.length)) : value;
  if (!isContainer(value)) return value;
  const keys = Array.isArray(value) ? value.keys() : Object.keys(value);
  for (const key of keys) value[key] = unmarked(value[key], mark);
  return value;
}

const snapshots = new WeakMap<object, string>();

/** Below this length, `JSON.stringify` writes a whole message faster than we could piece it together. */
const WORTH_SPLICING = 1024;

/** A private copy that nobody may change. It is serialised this once, and `stringifyExact` then reuses that text. */
export function snapshotOf(value: unknown): unknown {
  const text = stringifyExact(value);
  const copy = parseExact(text);
  if (isContainer(copy)) snapshots.set(copy, text);
  return copy;
}

/** `JSON.stringify`, but an `ExactNumber`, a bigint and -0 are written as the numbers that they are. */
export function stringifyExact(value: unknown, indent = 0): string {
  const whole = indent === 0 && snapshots.get(value as object);
  if (whole) return whole;
  if (!holds(value, isSpecial)) return JSON.stringify(value, null, indent);
  const step = " ".repeat(indent);
  const colon = indent > 0 ? ": " : ":";
  const write = (item: unknown, margin: string): string | undefined => {
    if (isExact(item)) return item === 0 ? "-0" : String(item);
    if (!isContainer(item)) return JSON.stringify(item);
    const known = indent === 0 && snapshots.get(item);
    if (known) return known;
    const inner = margin + step;
    const parts = Array.isArray(item)
      ? Array.from(item, (each) => write(each, inner) ?? "null")
      : Object.entries(item).flatMap(([key, each]) => {
          const written = write(each, inner);
          return written === undefined ? [] : JSON.stringify(key) + colon + written;
        });
    const body = parts.length === 0 ? "" : inner + parts.join(`,${inner}`) + margin;
    return Array.isArray(item) ? `[${body}]` : `{${body}}`;
  };
  return write(value, indent > 0 ? "\n" : "") as string;
}

export function holdsExact(value: unknown): boolean {
  return holds(value, isExact);
}

function holds(value: unknown, test: (value: unknown) => boolean): boolean {
  if (test(value)) return true;
  if (!isContainer(value)) return false;
  for (const item of Array.isArray(value) ? value : Object.values(value)) if (holds(item, test)) return true;
  return false;
}

/** Whether it is not left to `JSON.stringify`. */
function isSpecial(value: unknown): boolean {
  return (
    isExact(value) || (typeof value === "object" && (snapshots.get(value as object)?.length ?? 0) > WORTH_SPLICING)
  );
}

/** An array or object that JSON writes member by member. */
function isContainer(value: unknown): value is Record<string | number, unknown> {
  return typeof value === "object" && value !== null && typeof (value as { toJSON?: unknown }).toJSON !== "function";
}

function isExact(value: unknown): boolean {
  return typeof value === "object" ? value instanceof ExactNumber : typeof value === "bigint" || Object.is(value, -0);
}

/** `1.50` survives as `1.5`. An integer must keep its spelling, since many languages read `1e+21` as a float. */
function survives(literal: string): boolean {
  const value = Number(literal);
  if (String(value) === literal || literal === "-0") return true;
  if (!/[.eE]/.test(literal)) return false;
  return !Object.is(value, -0) && significantDigits(String(value)) === significantDigits(literal);
}

function significantDigits(literal: string): string {
  return /^-?0*(\d*[1-9])?/.exec(literal.replace(".", ""))?.[1] ?? "";
}

function endOfString(text: string, start: number): number {
  let index = start;
  while (text[index] !== '"') index += text[index] === "\\" ? 2 : 1;
  return index + 1;
}
