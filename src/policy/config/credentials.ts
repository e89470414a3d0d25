/** Which of an entry's values are credentials. */

import { mapValues } from "../../base/values.js";
import { credentialRanges, isCredential, valuesAt } from "../../redact/credentials.js";
import { maskRanges, type Range } from "../../redact/ranges.js";
import { guessesIn, isOnlyToken } from "../../redact/review.js";
import { MASK } from "../../redact/secret.js";
import type { Entry } from "./entry.js";
import { authVariableOf, mapLiterals, namesIn, variablesIn } from "./placeholders.js";

/** Stands for a value that has not been looked up. */
const SOME_TOKEN = "x9Kq2mVw7Lp4Rt8z";
const WORDS_OF_CONTEXT = 12;
/** A query, or a segment long enough to be a token. */
const PERSONAL_URL = /\?|[^/]\/[^/]{20}/;

/** The entry as it may be shown or stored for approval. Placeholders, and whatever could run, stay visible. */
export function masked(entry: Entry): Entry {
  if (entry.transport === "stdio") {
    const words = [entry.command, ...entry.args];
    const [command = "", ...args] = words.map((word, index) => maskRanges(word, findInWord(words, index, guessesIn)));
    const env = mapValues(entry.env, (value, name) => maskedText(value, name));
    return { ...entry, command, args, env };
  }
  // Nothing in a header runs, and a service may take its token under any name.
  const headers = mapValues(entry.headers, (value, name) =>
    isCredential(name, value) || (value.length >= SOME_TOKEN.length && isOnlyToken(value, [0, value.length]))
      ? mapLiterals(value, (text) =>
          text.replace(/^(Bearer |Basic |)(.*)$/s, (_, scheme, rest) => scheme + (rest && MASK)),
        )
      : maskedText(value),
  );
  return { ...entry, url: maskedText(entry.url), headers };
}

/** Every credential that the entry holds once its placeholders are expanded. */
export function credentialsOf(written: Entry, expanded: Entry, lookUp: (name: string) => string): string[] {
  const isLocal = expanded.transport === "stdio";
  const named = Object.entries(isLocal ? expanded.env : expanded.headers);
  const line = isLocal ? [expanded.command, ...expanded.args] : [expanded.url];
  const authVariable = isLocal ? undefined : authVariableOf(expanded);
  const found = [
    ...variablesIn(written)
      .filter((name) => name === authVariable || isCredential(name, lookUp(name)))
      .map(lookUp),
    ...named
      .filter(([name, value]) => isCredential(name, value) || Object.hasOwn(expanded.permissions.secrets ?? {}, name))
      .map(([, value]) => value),
    ...named.flatMap(([name, value]) => valuesAt(value, credentialRanges(value, name))),
    ...line.flatMap((word, index) => valuesAt(word, findInWord(line, index, credentialRanges))),
  ];
  return [...new Set(found)];
}

/** The variables that hold credentials, judged by name and by literal value: nothing is looked up. */
export function credentialNames(entry: Entry): string[] {
  const isTelling = (name: string): boolean => isCredential(name, SOME_TOKEN);
  if (entry.transport !== "stdio") return variablesIn(entry).filter(isTelling);
  return Object.entries(entry.env)
    .filter(([name, value]) => {
      const sources = namesIn(value);
      return sources.length > 0 ? [name, ...sources].some(isTelling) : isCredential(name, value);
    })
    .map(([name]) => name);
}

/** Whether it is given any variable, or has a credential written anywhere in it. */
export function mayHoldCredential(entry: Entry): boolean {
  if (variablesIn(entry).length + credentialNames(entry).length > 0) return true;
  if (entry.transport === "stdio")
    return entry.args.some((_, index) => findInWord(entry.args, index, credentialRanges).length > 0);
  return entry.auth.type !== "none" || Object.keys(entry.headers).length > 0 || PERSONAL_URL.test(entry.url);
}

/** The credentials in one word of a command line. The words before it may tell: `--token x`, `curl -u a:x`. */
export function findInWord(
  line: readonly string[],
  index: number,
  find: (text: string, key?: string) => Range[],
): Range[] {
  const word = line[index] as string;
  const before = line.slice(Math.max(index - WORDS_OF_CONTEXT, 0), index);
  const flag = word.startsWith("-") ? undefined : before.at(-1)?.match(/^--?[\w-]+$/)?.[0];
  const [, name = flag, value = word] = /^(--[\w-]+)=(.*)$/s.exec(word) ?? [];
  if (name !== undefined && isCredential(name, value)) return moved(find(value, name), word.length - value.length);
  const lead = `${before.join(" ")} `;
  return [...find(word), ...moved(find(lead + word), -lead.length).filter(([start]) => start >= 0)];
}

function moved(ranges: readonly Range[], by: number): Range[] {
  return ranges.map(([start, end]) => [start + by, end + by]);
}

function maskedText(text: string, key?: string): string {
  return maskRanges(text, guessesIn(text, key));
}
