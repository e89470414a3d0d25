/** Takes literal credentials out of a new entry, since the config file is meant to be committed. */

import { mapValues } from "../../base/values.js";
import { findInWord } from "../../policy/config/credentials.js";
import { FOREIGN_PLACEHOLDER, variableNamed } from "../../policy/config/foreign-placeholders.js";
import { isScript, mapLiterals, namesIn, SPECIAL_IN_QUERY } from "../../policy/config/placeholders.js";
import { credentialRanges } from "../../redact/credentials.js";
import { merged, occurrences, type Range } from "../../redact/ranges.js";
import { guessesIn } from "../../redact/review.js";
import { Secret } from "../../redact/secret.js";
import { isGuessable } from "../../redact/words.js";
import { type Fields, record, words } from "./foreign.js";

const SUBSTITUTION = /\$\(.*\)|`.*`/s;

export class Literals {
  /** What the new placeholders stand for. */
  readonly found = new Map<string, Secret>();
  readonly #isTaken: (variable: string, value: string) => boolean;
  readonly #prefix: string;

  /** `prefix` begins each new variable's name. */
  constructor(isTaken: (variable: string, value: string) => boolean, prefix = "") {
    this.#isTaken = isTaken;
    this.#prefix = prefix;
  }

  /** Expanding the result gives back the entry exactly. */
  extract(id: string, written: Fields): Fields {
    const { clientSecret, ...auth } = record(written.auth);
    const clientSecretEnv = clientSecret && this.#variableFor(id, `${id}_CLIENT_SECRET`, String(clientSecret));
    const entry = clientSecretEnv ? { ...written, auth: { ...auth, clientSecretEnv } } : written;
    // A credential that is recognised in one place is also taken from the others.
    const tokens = new Set<string>();
    mapTexts(id, entry, (text, ranges) => {
      for (const value of ranges.map((range) => text.slice(...range))) if (!isGuessable(value)) tokens.add(value);
      return text;
    });
    return mapTexts(id, entry, (text, ranges, label = `${id}_SECRET`, query = text.length) => {
      const secrets = merged([...ranges, ...[...tokens].flatMap((token) => occurrences(text, token))]);
      // A leading `~/` means home only where it is written out.
      const first = text.startsWith("~/") ? 2 : 0;
      const extracted = (value: string, start: number): string =>
        // What expansion would escape in a query stays in the file.
        (start > query ? value.split(SPECIAL_IN_QUERY) : [value])
          .map((part, index) =>
            index % 2 === 1 || part === "" ? part : `\${ENV:${this.#variableFor(id, label, part)}}`,
          )
          .join("");
      return mapLiterals(text, (literal, offset) => {
        const within = (at: number): number => Math.min(Math.max(at - offset, first - offset, 0), literal.length);
        let output = "";
        let position = 0;
        for (const [start, end] of secrets) {
          output +=
            literal.slice(position, within(start)) + extracted(literal.slice(within(start), within(end)), start);
          position = within(end);
        }
        return output + literal.slice(position);
      });
    });
  }

  /** Two servers often use one name for different tokens, and neither may get the other's. */
  #variableFor(id: string, label: string, value: string): string {
    for (let attempt = 0; ; attempt++) {
      const prefixed = label.startsWith(`${id}_`) ? label : `${id}_${label}`;
      const name = this.#prefix + variableNamed([label, prefixed][attempt] ?? `${prefixed}_${attempt}`);
      if ((this.found.get(name)?.reveal() ?? value) !== value || this.#isTaken(name, value)) continue;
      this.found.set(name, new Secret(value));
      return name;
    }
  }
}

/** In the keychain, code, a path or another host's placeholder would be out of sight of the person who approves. */
function extractable(text: string, key?: string): Range[] {
  const foreign = [...text.matchAll(FOREIGN_PLACEHOLDER)].filter(([written]) => namesIn(written).length === 0);
  return (SUBSTITUTION.test(text) ? guessesIn : credentialRanges)(text, text.startsWith("~/") ? undefined : key).filter(
    ([start, end]) => !foreign.some(({ 0: written, index }) => index < end && start < index + written.length),
  );
}

/** `label` names the variable for a text that is a credential as a whole. `query` is where a URL's query begins. */
type Change = (text: string, credentials: Range[], label?: string, query?: number) => string;

function mapTexts(id: string, entry: Fields, change: Change): Fields {
  const named = (block: unknown, label: (name: string) => string): Fields =>
    mapValues(record(block), (value, name) => {
      const ranges = extractable(String(value), name);
      return change(String(value), ranges, ranges[0]?.[1] === String(value).length ? label(name) : undefined);
    });
  const line = [String(entry.command), ...words(entry.args)];
  const [command, ...args] = line.map((word, index) =>
    change(word, findInWord(line, index, isScript(line, index) ? guessesIn : extractable)),
  );
  const { url } = entry;
  return {
    ...entry,
    ...(entry.command !== undefined && { command }),
    ...(entry.args !== undefined && { args }),
    ...(entry.env !== undefined && { env: named(entry.env, (name) => name) }),
    ...(typeof url === "string" && { url: change(url, extractable(url), undefined, `${url}?`.indexOf("?")) }),
    ...(entry.headers !== undefined && {
      headers: named(entry.headers, (name) => `${id}_${name.replace(/^authorization$/i, "token").replace(/^x-/i, "")}`),
    }),
  };
}
