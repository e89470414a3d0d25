/** Tells the credentials in a config from its other values. */

import { findThroughEscapes, unescaped } from "./escapes.js";
import { findAssignments } from "./finders/assignments.js";
import { isSecretField } from "./finders/keys.js";
import { findShapes } from "./finders/shapes.js";
import type { Range } from "./ranges.js";
import { readsAsWords } from "./words.js";

/** A shorter value, masked wherever it occurs, would wreck results and hide nothing. */
const SHORTEST_CREDENTIAL = 4;
const LONGEST_USER = 16;
const SCHEME = /^(?:Bearer|Basic|Token|Bot|Api-?Key|Key|SSWS) (?=\S+$)/i;

export function findCredentials(text: string): Range[] {
  return findAssignments(text).concat(findShapes(text));
}

/** Whether the name or the shape says that the whole value is a credential. */
export function isCredential(name: string, value: string): boolean {
  if (value.length < SHORTEST_CREDENTIAL) return false;
  return isSecretField(name, value) || findShapes(value).some(([start, end]) => end - start === value.length);
}

/** Where the credentials are in a value such as a URL or a command line. `key` names the value, if anything does. */
export function credentialRanges(text: string, key?: string): Range[] {
  const ranges: Range[] = isSecretField(key, text) ? [[0, text.length]] : findThroughEscapes(text, findCredentials);
  return ranges.flatMap((range) => secretPartsOf(text, range));
}

/** The credentials at those places, as written and decoded. */
export function valuesAt(text: string, ranges: readonly Range[]): string[] {
  const found = ranges.map((range) => text.slice(...range));
  return [...new Set([...found, ...found.map(unescaped)])].filter((value) => value.length >= SHORTEST_CREDENTIAL);
}

/** A credential without the scheme before it, and without the user name unless that is a token too. */
function secretPartsOf(text: string, [start, end]: Range): Range[] {
  const isLogin = text[end] === "@";
  const lead = (isLogin ? /^[^:]*:(?=.)/ : SCHEME).exec(text.slice(start, end))?.[0] ?? "";
  const rest: Range = [start + lead.length, end];
  return lead.length > LONGEST_USER && !readsAsWords(lead) ? [[start, rest[0] - 1], rest] : [rest];
}

/** Those of the places at which a credential stands. In `postgres:postgres@host` that is the second. */
export function standingAsCredentials(text: string, places: Range[]): Range[] {
  if (places.length === 0) return places;
  const starts = new Set(places.map(([start]) => start));
  const exact = new Set(places.map(String));
  return findCredentials(text)
    .flatMap((range) => secretPartsOf(text, range))
    .filter(([start, end]) => {
      if (!/basic $/i.test(text.slice(Math.max(start - 6, 0), start))) return exact.has(String([start, end]));
      return Array.from({ length: end - start }).some((_, offset) => starts.has(start + offset));
    });
}
