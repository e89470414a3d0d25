import { createHash } from "node:crypto";
import { isRecord } from "./values.js";

/** SHA-256 of a JSON value, whatever the order of its keys. Stored approvals and pins depend on this never changing. */
export function digestOf(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value, sortKeys)).digest("hex");
}

function sortKeys(_key: string, value: unknown): unknown {
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}
