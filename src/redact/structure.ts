/** Redaction of objects. Neither walk changes what it is given. */
import { ExactNumber } from "../base/json.js";
import { isSecretField, kindOfKey } from "./finders/keys.js";
import { MASK } from "./secret.js";

type Clean = (text: string) => string;

const DEEPEST = 200;

/** A copy as plain data, with every string cleaned and every value under a telling key masked. */
export function redactStructure(root: unknown, clean: Clean): unknown {
  const ancestors = new Set<object>();
  const visit = (value: unknown, key: string | undefined): unknown => {
    if (["string", "number", "bigint"].includes(typeof value) || value instanceof ExactNumber) {
      if (isSecretField(key, String(value))) return MASK;
      return typeof value === "string" ? clean(value) : value;
    }
    if (typeof value !== "object" || value === null) return value;
    if (ancestors.has(value)) return "[circular]";
    if (ancestors.size >= DEEPEST) return "[too deep]";
    ancestors.add(value);
    const copy = visitData(asData(value), key);
    ancestors.delete(value);
    return copy;
  };
  const visitData = (data: unknown, key: string | undefined): unknown => {
    if (typeof data !== "object" || data === null) return visit(data, key);
    if (Array.isArray(data)) return data.map((item, index) => visit(item, labelOf(data[index - 1]) ?? key));
    const outer = key !== undefined && /cookie|credential|secret|password/i.test(key) ? key : undefined;
    const keyOf = (field: string): string | undefined => {
      if (field === "value") return pairNameOf(data) ?? key;
      return kindOfKey(field) === undefined ? outer : field;
    };
    return Object.fromEntries(Object.entries(data).map(([field, item]) => [clean(field), visit(item, keyOf(field))]));
  };
  return visit(root, undefined);
}

/** Cleans every string of parsed JSON, and copies only the parts that change. `clean` is told what names the string. */
export function mapStrings(value: unknown, clean: (text: string, key?: string) => string, key?: string): unknown {
  if (typeof value === "string") return clean(value, key);
  if (typeof value === "number" && isSecretField(key, `${value}`))
    return clean(`${value}`, key) === MASK ? MASK : value;
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) {
    const items = value.map((item, index) => mapStrings(item, clean, labelOf(value[index - 1]) ?? key));
    return items.some((item, index) => item !== value[index]) ? items : value;
  }
  const fields = Object.keys(value);
  const record = value as Record<string, unknown>;
  let entries: [string, unknown][] | undefined;
  for (const [index, field] of fields.entries()) {
    const name = clean(field);
    const item = mapStrings(record[field], clean, field === "value" ? (pairNameOf(value) ?? key) : field);
    if (name !== field || item !== record[field]) entries ??= Object.entries(record).slice(0, index);
    entries?.push([name, item]);
  }
  return entries ? Object.fromEntries(entries) : value;
}

/** In `{ name: "TOKEN", value: "x" }`, one field names another. */
function pairNameOf({ name, key }: { name?: unknown; key?: unknown }): string | undefined {
  return [name, key].find((label) => typeof label === "string");
}

/** In `["--token", "x"]` and `["Authorization", "x"]`, one item names the next. */
function labelOf(item: unknown): string | undefined {
  const names = typeof item === "string" && /^(?:[\w-]*-[\w-]+|authorization|cookie)$/i.test(item);
  return names && kindOfKey(item) !== undefined ? item : undefined;
}

function asData(value: object): unknown {
  if (Array.isArray(value)) return value;
  if (value instanceof Error) {
    const { name, message, stack, cause } = value;
    return { ...value, name, message, stack, ...(cause !== undefined && { cause }) };
  }
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (value instanceof Set) return [...value];
  if (Symbol.iterator in value && "get" in value) return Object.fromEntries(value as Iterable<[string, unknown]>);
  return "toJSON" in value && typeof value.toJSON === "function" ? value.toJSON() : value;
}
