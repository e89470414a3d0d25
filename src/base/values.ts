/** Helpers for plain data, as JSON gives it. */

import { attempt } from "./errors.js";
import { ExactNumber } from "./json.js";

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof ExactNumber);
}

export function mapValues<T, U>(
  record: Readonly<Record<string, T>>,
  change: (value: T, name: string) => U,
): Record<string, U> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value, name)]));
}

/** Undefined for text that is not JSON. */
export function parseJson(text: string, parse: (text: string) => unknown = JSON.parse): unknown {
  return attempt(() => parse(text));
}

/** Every string among the values, at any depth. */
export function* stringsIn(value: unknown): Generator<string> {
  if (typeof value === "string") yield value;
  else if (isRecord(value) || Array.isArray(value)) for (const inner of Object.values(value)) yield* stringsIn(inner);
}
