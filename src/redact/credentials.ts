/** Tells the credentials in a config from its other values. */
import { findAssignments } from "./assignments.js";
import { findThroughEscapes, unescaped } from "./escapes.js";
import { isSecretField } from "./keys.js";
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
  return isSecretField(name, value) || findShapes(value).some(([start, end]) => end - start === value.length);
}

/** The credentials inside a value such as a URL or a command line, as written and decoded. */
export function credentialsIn(text: string): string[] {
  const found = findThroughEscapes(text, findCredentials).map((range) => text.slice(...secretPartOf(text, range)));
  return [...new Set([...found, ...found.map(unescaped)])].filter((value) => value.length >= SHORTEST_CREDENTIAL);
}

/** A credential without the user name or the scheme before it. */
export function secretPartOf(text: string, [start, end]: Range): Range {
  const lead = text[end] === "@" ? /^[^:]*:(?=.)/ : /^(?:Bearer|Basic|Token|Bot|Api-?Key|Key|SSWS) (?=\S+$)/i;
  return [start + (lead.exec(text.slice(start, end))?.[0].length ?? 0), end];
}

/** Those of the places at which a credential stands. In `postgres:postgres@host` that is the second. */
export function standingAsCredentials(text: string, places: Range[]): Range[] {
  if (places.length === 0) return places;
  const starts = new Set(places.map(([start]) => start));
  const exact = new Set(places.map(String));
  return findCredentials(text)
    .map((range) => secretPartOf(text, range))
    .filter(([start, end]) => {
      if (!/basic $/i.test(text.slice(Math.max(start - 6, 0), start))) return exact.has(String([start, end]));
      return Array.from({ length: end - start }).some((_, offset) => starts.has(start + offset));
    });
}
