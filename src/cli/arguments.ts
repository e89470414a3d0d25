/** `key=value` words as a tool's arguments. The schema says what a word means; it is never run. */

import { closest } from "../base/closest.js";
import { GateError } from "../base/errors.js";
import { ExactNumber, parseExact } from "../base/json.js";
import { isRecord, parseJson } from "../base/values.js";

type Schema = Readonly<Record<string, unknown>>;

const NUMBER = /^(?:\+|(-))?(?=\.?\d)(\d*)(?:\.(\d*))?(e[-+]?\d+)?$/i;

export function parseJsonArguments(json: string | undefined): Record<string, unknown> {
  const value = json === undefined ? {} : parseJson(json, parseExact);
  if (isRecord(value)) return value;
  throw new GateError(
    "invalid_arguments",
    "--args is not a JSON object.",
    `Quote it whole: --args '{"path": "a.txt"}'`,
  );
}

export function splitPairs(words: readonly string[]): [key: string, text: string][] {
  return words.map((word, index) => {
    const [, key, text = ""] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
    if (key) return [key, text];
    throw new GateError(
      "invalid_arguments",
      `Argument ${index + 1} is not key=value.`,
      "Write path=a.txt, and quote a value that has spaces.",
    );
  });
}

export function coerce(pairs: readonly [string, string][], root: Schema): Record<string, unknown> {
  const properties = isRecord(root.properties) ? root.properties : {};
  const values = new Map<string, unknown>();
  for (const [key, text] of pairs) {
    const guess =
      Object.hasOwn(properties, key) || root.additionalProperties ? undefined : closest(key, Object.keys(properties));
    if (guess)
      throw new GateError(
        "invalid_arguments",
        `The tool has no argument "${key}".`,
        `Did you mean "${guess}"? To send it anyway, use --args.`,
      );
    const value = typedValue(key, text, properties[key], root);
    const earlier = values.get(key);
    const isList = Array.isArray(earlier) && Array.isArray(value);
    if (values.has(key) && !isList)
      throw new GateError("invalid_arguments", `"${key}" is given twice.`, "Keep one of the two.");
    values.set(key, isList ? [...earlier, ...value] : value);
  }
  return Object.fromEntries(values);
}

function typedValue(key: string, text: string, schema: unknown, root: Schema, inList = false): unknown {
  const forms = alternatives(schema, root);
  const literals = forms.flatMap((form) => (Array.isArray(form.enum) ? form.enum : []));
  const types = [...forms.flatMap((form) => form.type ?? []), ...literals.map(typeOf)];
  const json = parseJson(inJsonSpelling(text), parseExact);
  if (types.includes("string")) return text;
  if (types.length === 0)
    return json === undefined || (typeOf(json) === "number" && String(json) !== text) ? text : json;
  if (types.includes(typeOf(json)) || (types.includes("integer") && isInteger(json))) return json;
  if (types.includes("array") && !inList && !text.startsWith("[")) {
    return [typedValue(key, text, forms.find((form) => form.items)?.items, root, true)];
  }
  throw new GateError(
    "invalid_arguments",
    `"${key}" must be of type ${[...new Set(types)].join(" or ")}.`,
    "Write lists and objects as JSON, and true or false in lower case.",
  );
}

function alternatives(schema: unknown, root: Schema, depth = 0): Schema[] {
  if (!isRecord(schema) || depth > 3) return [];
  const path =
    typeof schema.$ref === "string" && schema.$ref.startsWith("#/") ? schema.$ref.split("/").slice(1) : undefined;
  const target = path?.reduce<unknown>((inside, name) => (isRecord(inside) ? inside[name] : undefined), root);
  const others = [target, schema.anyOf, schema.oneOf, schema.allOf].flat().slice(0, 12);
  return [schema, ...others.flatMap((other) => alternatives(other, root, depth + 1))];
}

/** People also write +5, 007, .5 and 5. */
function inJsonSpelling(text: string): string {
  const [number, sign = "", whole = "", fraction, exponent = ""] = NUMBER.exec(text) ?? [];
  return number ? `${sign}${whole.replace(/^0+/, "") || "0"}${fraction ? `.${fraction}` : ""}${exponent}` : text;
}

function isInteger(value: unknown): boolean {
  return value instanceof ExactNumber ? /^-?\d+$/.test(String(value)) : Number.isInteger(value);
}

function typeOf(value: unknown): string {
  if (value instanceof ExactNumber) return "number";
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}
