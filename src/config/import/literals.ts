/** Takes literal credentials out of a new entry, since the config file is meant to be committed. */
import { credentialRanges } from "../../redact/credentials.js";
import { merged, occurrences, type Range } from "../../redact/ranges.js";
import { guessesIn } from "../../redact/review.js";
import { Secret } from "../../redact/secret.js";
import { isGuessable } from "../../redact/words.js";
import { findInWord } from "../credentials.js";
import { isScript, mapLiterals, SPECIAL_IN_QUERY } from "../placeholders.js";
import { mapValues } from "../values.js";
import { type Fields, record, words } from "./foreign.js";
import { FOREIGN_PLACEHOLDER, variableNamed } from "./placeholders.js";

/** In the keychain, a command or a path would be out of sight of the person who approves the entry. */
const NO_LITERAL = /\$\(.*\)|`.*`|^~\//s;

export class Literals {
  /** What the new placeholders stand for. */
  readonly found = new Map<string, Secret>();
  readonly #isTaken: (variable: string, value: string) => boolean;

  constructor(isTaken: (variable: string, value: string) => boolean) {
    this.#isTaken = isTaken;
  }

  /** Expanding the result gives back the entry exactly. */
  lift(id: string, entry: Fields): Fields {
    // A credential that is recognised in one place is also taken from the others.
    const tokens = new Set<string>();
    mapTexts(id, entry, (text, ranges) => {
      for (const value of ranges.map((range) => text.slice(...range)))
        if (isLiteral(value) && !isGuessable(value)) tokens.add(value);
      return text;
    });
    return mapTexts(id, entry, (text, ranges, label, isUrl) => {
      const places = ranges.filter((range) => isLiteral(text.slice(...range)));
      const repeats = [...tokens].flatMap((token) => occurrences(text, token));
      const secrets = merged([...places, ...repeats]);
      const query = isUrl && text.includes("?") ? text.indexOf("?") : text.length;
      const lifted = (value: string): string => value && this.#placeholder(id, label ?? `${id}_SECRET`, value);
      return mapLiterals(text, (literal, offset) => {
        let [output, position] = ["", 0];
        for (const range of secrets) {
          const [start, end] = range.map((at) => Math.min(Math.max(at - offset, 0), literal.length)) as [
            number,
            number,
          ];
          // What expansion would escape in a query stays in the file.
          const parts =
            range[0] > query ? literal.slice(start, end).split(SPECIAL_IN_QUERY) : [literal.slice(start, end)];
          output += literal.slice(position, start) + parts.map((part, at) => (at % 2 ? part : lifted(part))).join("");
          position = end;
        }
        return output + literal.slice(position);
      });
    });
  }

  /** Two servers often use one name for different tokens, and neither may get the other's. */
  #placeholder(id: string, label: string, value: string): string {
    for (let attempt = 0; ; attempt++) {
      const prefixed = label.startsWith(`${id}_`) ? label : `${id}_${label}`;
      const name = variableNamed([label, prefixed][attempt] ?? `${prefixed}_${attempt}`);
      if ((this.found.get(name)?.reveal() ?? value) !== value || this.#isTaken(name, value)) continue;
      this.found.set(name, new Secret(value));
      return `\${ENV:${name}}`;
    }
  }
}

function isLiteral(value: string): boolean {
  return !NO_LITERAL.test(value) && value.replace(FOREIGN_PLACEHOLDER, "") !== "";
}

/** `label` names the variable for a text that is a credential as a whole. */
type Change = (text: string, credentials: Range[], label?: string, isUrl?: boolean) => string;

function mapTexts(id: string, entry: Fields, change: Change): Fields {
  const named = (block: unknown, label: (name: string) => string): Fields =>
    mapValues(record(block), (value, name) => {
      const ranges = credentialRanges(String(value), name);
      return change(String(value), ranges, ranges[0]?.[1] === String(value).length ? label(name) : undefined);
    });
  const line = [String(entry.command), ...words(entry.args)];
  const [command, ...args] = line.map((word, index) =>
    change(word, findInWord(line, index, isScript(line, index) ? guessesIn : credentialRanges)),
  );
  const { url } = entry;
  return {
    ...entry,
    ...(entry.command !== undefined && { command }),
    ...(entry.args !== undefined && { args }),
    ...(entry.env !== undefined && { env: named(entry.env, (name) => name) }),
    ...(typeof url === "string" && { url: change(url, credentialRanges(url), undefined, true) }),
    ...(entry.headers !== undefined && {
      headers: named(entry.headers, (name) => `${id}_${name.replace(/^authorization$/i, "token").replace(/^x-/i, "")}`),
    }),
  };
}
