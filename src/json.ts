/** JSON that keeps the numbers which a double would change, such as a 64-bit id. */
import { randomUUID } from "node:crypto";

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
  const mark = randomUUID();
  let marked = "";
  let copied = 0;
  const token = /"|-?\d[-+.\deE]*/g;
  for (let found = token.exec(text); found; found = token.exec(text)) {
    if (found[0] === '"') token.lastIndex = endOfString(text, token.lastIndex);
    else if (!survives(found[0])) {
      marked += `${text.slice(copied, found.index)}"${mark}${found[0]}"`;
      copied = token.lastIndex;
    }
  }
  if (copied === 0) return plain;
  return JSON.parse(marked + text.slice(copied), (_key, value) =>
    typeof value === "string" && value.startsWith(mark) ? new ExactNumber(value.slice(mark.length)) : value,
  );
}

type Replacer = (key: string, value: unknown) => unknown;

/** `JSON.stringify`, but an `ExactNumber`, a bigint and -0 are written as the numbers that they are. */
export function stringifyExact(value: unknown, replacer?: Replacer | null, indent?: number): string {
  if (!holdsExact(value)) return JSON.stringify(value, replacer ?? undefined, indent);
  const mark = randomUUID();
  function marking(this: Record<string, unknown>, key: string, converted: unknown): unknown {
    const given = isExact(this[key]) ? this[key] : converted;
    const item = replacer ? replacer(key, given) : given;
    return isExact(item) ? `${mark}${item === 0 ? "-0" : String(item)}` : item;
  }
  return JSON.stringify(value, marking, indent).replace(new RegExp(`"${mark}([^"]*)"`, "g"), "$1");
}

export function holdsExact(value: unknown): boolean {
  if (isExact(value)) return true;
  if (typeof value !== "object" || value === null || ("toJSON" in value && typeof value.toJSON === "function"))
    return false;
  return (Array.isArray(value) ? value : Object.values(value)).some(holdsExact);
}

function isExact(value: unknown): boolean {
  return value instanceof ExactNumber || typeof value === "bigint" || Object.is(value, -0);
}

/** `1.50` survives as `1.5`. An integer must keep its spelling, since many languages read `1e+21` as a float. */
function survives(literal: string): boolean {
  const value = Number(literal);
  if (!/[.eE]/.test(literal)) return String(value) === literal || literal === "-0";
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
