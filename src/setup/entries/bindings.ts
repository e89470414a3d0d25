/** Reads the values of stored tokens off an entry that has them written out, by laying our entry over it. */

import { namesIn } from "../../policy/config/placeholders.js";
import { record } from "../import/foreign.js";

/** An exported variable wins over a stored one, so a moved token gets a name that nobody exports. */
export const STORED = "STORED_";

/** By the variable's name. A text with several tokens gives none, since it could be split in more than one way. */
export function bindingsOf(ours: unknown, theirs: unknown): Map<string, string> {
  if (typeof ours === "object" && ours !== null) {
    const other = Array.isArray(theirs) ? { ...theirs } : record(theirs);
    return new Map(Object.entries(ours).flatMap(([key, inner]) => [...bindingsOf(inner, record(other)[key])]));
  }
  const [name, another] = typeof ours === "string" ? namesIn(ours).filter((each) => each.startsWith(STORED)) : [];
  if (name === undefined || another !== undefined || typeof theirs !== "string") return new Map();
  const [before = "", after = ""] = (ours as string).split(`\${ENV:${name}}`);
  const fits = theirs.length > before.length + after.length && theirs.startsWith(before) && theirs.endsWith(after);
  const value = theirs.slice(before.length, theirs.length - after.length);
  return new Map(fits && namesIn(value).length === 0 ? [[name, value]] : []);
}
