/** Tells the credentials in a config from its other values. */
import { findAssignments } from "./assignments.js";
import { findThroughEscapes, unescaped } from "./escapes.js";
import { isSecretValue, kindOfKey } from "./keys.js";
import type { Range } from "./ranges.js";
import { findShapes } from "./shapes.js";

/** A shorter value, masked wherever it occurs, would wreck results and hide nothing. */
const SHORTEST_CREDENTIAL = 4;

export function findCredentials(text: string): Range[] {
  return findAssignments(text).concat(findShapes(text));
}

/** Whether the name or the shape says that the whole value is a credential. */
export function isCredential(name: string, value: string): boolean {
  if (value.length < SHORTEST_CREDENTIAL) return false;
  const kind = kindOfKey(name);
  if (kind !== undefined && isSecretValue(name, kind, value)) return true;
  return findShapes(value).some(([start, end]) => end - start === value.length);
}

/** The credentials inside a value such as a URL or a command line, each also without its scheme or user name. */
export function credentialsIn(text: string): string[] {
  const found = findThroughEscapes(text, findCredentials).flatMap((range) => {
    const value = text.slice(...range);
    const inner =
      text[range[1]] === "@" ? value.slice(value.indexOf(":") + 1) : value.replace(/^[A-Za-z]+ (?=\S+$)/, "");
    return [value, inner, unescaped(inner)];
  });
  return [...new Set(found)].filter((value) => value.length >= SHORTEST_CREDENTIAL);
}
