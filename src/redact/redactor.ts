import type { Transform } from "node:stream";
import { findCredentials, standingAsCredentials } from "./credentials.js";
import { findThroughEscapes } from "./escapes.js";
import { unfinishedListAt } from "./finders/assignments.js";
import { isSecretField, looksIssued } from "./finders/keys.js";
import { KnownValues } from "./finders/known.js";
import { loadPersonalDataFinder } from "./finders/personal.js";
import { unfinishedKeyAt } from "./finders/shapes.js";
import { type Finder, maskRanges, type Range } from "./ranges.js";
import { guessesIn, isOnlyToken, passwordsIn } from "./review.js";
import { MASK, type Secret } from "./secret.js";
import { redactingStream } from "./stream.js";
import { mapStrings, redactStructure } from "./structure.js";
import { hasRandomPart, isGuessable } from "./words.js";

/** A mask can join two pieces of text into a new match, so the output is searched again until it stands still. */
const MOST_PASSES = 4;
const SHORTEST_HIDDEN = 4;
const SURELY_ISSUED = 16;
const LONGEST_NAME = 256;
const MOST_NAMES = 1_000;

/** A secret that straddles a cut cannot be recognised, so where text had to be cut first, this much of it is never shown. */
export const UNSAFE_CHARACTERS = 16 * 1024;

export type OnHeld = (credential: string) => void;

/** What a redactor shares with every view of it. */
interface Shared {
  readonly credentials: KnownValues;
  readonly guessable: KnownValues;
  findPersonalData?: Finder;
}

/**
 * `text`, `value` and `stream` are for diagnostics. The `known…` pair is for results, which must stay intact.
 * `forReview` is for what a person decides on.
 */
export class Redactor {
  readonly #shared: Shared;
  /** This view's own values come first, then those of the redactors that it is a view of. */
  readonly #issued: readonly [KnownValues, ...KnownValues[]];
  readonly #hidden: readonly [KnownValues, ...KnownValues[]];
  /** The values that are masked wherever they occur. */
  readonly #tokens: readonly KnownValues[];
  /** Those, and the guessable ones. */
  readonly #sets: readonly KnownValues[];
  readonly #onHeld: OnHeld | undefined;
  /** Records repeat the same few names. How each is shown holds until more is known, and nothing is ever forgotten. */
  #names = { known: 0, shown: new Map<string, string>() };

  constructor(parent?: Redactor, onHeld?: OnHeld) {
    this.#onHeld = onHeld;
    this.#shared = parent ? parent.#shared : { credentials: new KnownValues(), guessable: new KnownValues() };
    this.#issued = [new KnownValues(), ...(parent ? parent.#issued : [])];
    this.#hidden = [new KnownValues(), ...(parent ? parent.#hidden : [])];
    this.#tokens = [this.#shared.credentials, ...this.#issued];
    this.#sets = [...this.#tokens, this.#shared.guessable];
  }

  /** One server's view. What that server chooses cannot change what is shown of another. */
  scoped(onHeld?: OnHeld): Redactor {
    return new Redactor(this, onHeld);
  }

  /** Masked wherever it occurs. */
  add(secret: string | Secret): void {
    this.#shared.credentials.add(revealed(secret));
  }

  /** For a credential from an entry or the keychain. A guessable one is masked only where it stands as a credential. */
  addFound(secret: string | Secret): void {
    const value = revealed(secret);
    this.#shared[isGuessable(value) ? "guessable" : "credentials"].add(value);
  }

  /** The same, for a credential that this view's server holds. */
  addHeld(value: string): void {
    this.addFound(value);
    this.#onHeld?.(value);
  }

  /** For a value that the server chose, such as a session id. It stays in this view. */
  addIssued(value: string): void {
    if (value.length >= SURELY_ISSUED || looksIssued(value)) this.#issued[0].add(value);
    else this.hideInDiagnostics(value);
  }

  /** For a token from a login. It leaves this view only if it could be no name or phrase in another server's text. */
  addToken(value: string): void {
    if (hasRandomPart(value) && looksIssued(value.replace(/[!*|$]/g, "-"))) this.addHeld(value);
    else this.addIssued(value);
  }

  /** For a value that is private but no credential, such as a configured header. It stays in this view. */
  hideInDiagnostics(value: string): void {
    if (value.length >= SHORTEST_HIDDEN) this.#hidden[0].add(value);
  }

  enablePii(): void {
    this.#shared.findPersonalData ??= loadPersonalDataFinder();
  }

  readonly text = (text: string): string => {
    let output = text;
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const input = output;
      output = masked(input, this.#findAny);
      if (output === input) break;
    }
    return this.#impersonal(output);
  };

  /**
   * For the audit log, which is kept and shipped elsewhere: what `forReview` shows, less every password whatever
   * characters it has, and less personal data if that is to be masked.
   */
  forRecord<T>(value: T): T {
    if (typeof value !== "string" || value.length > LONGEST_NAME) return this.#forRecord(value);
    const known = this.#sets.reduce((count, set) => count + set.size, this.#shared.findPersonalData ? 1 : 0);
    if (known !== this.#names.known || this.#names.shown.size >= MOST_NAMES) this.#names = { known, shown: new Map() };
    const shown = this.#names.shown.get(value) ?? this.#forRecord(value);
    this.#names.shown.set(value, shown);
    return shown as T;
  }

  value(value: unknown): unknown {
    return redactStructure(value, this.text);
  }

  stream(): Transform {
    return redactingStream({
      text: this.text,
      find: this.#findAny,
      unfinishedAt: (text) =>
        Math.min(unfinishedKeyAt(text), unfinishedListAt(text), ...this.#tokens.map((set) => set.unfinishedAt(text))),
    });
  }

  /** An escape only makes a value longer, so a text that is shorter than every value holds none. */
  readonly knownText = (text: string): string =>
    this.#sets.every((set) => text.length < set.shortest) ? text : masked(text, this.#findKnown);

  knownValue<T>(value: T): T {
    return this.#sets.every((set) => set.size === 0) ? value : (mapStrings(value, this.#knownField) as T);
  }

  /** Masks guessable values too, wherever they occur. */
  everyKnown<T>(value: T): T {
    return mapStrings(value, (text) => masked(text, (line) => findIn(this.#sets, line))) as T;
  }

  /** Known credentials are masked. Anything else is hidden only if it could be nothing but a token: `guessed`. */
  forReview<T>(value: T): { shown: T; guessed: boolean } {
    let guessed = false;
    const shown = mapStrings(value, (text, key) => {
      if (this.#isGuessableField(key, text)) return MASK;
      // A server could choose a command as its session id.
      const issued = findIn(this.#issued, text).filter((range) => isOnlyToken(text, range));
      const known = findThroughEscapes(text, this.#findConfigured).concat(issued);
      const output = maskRanges(text, known.concat(guessesIn(text, key)));
      guessed ||= output !== maskRanges(text, known);
      return output;
    });
    return { shown: shown as T, guessed };
  }

  #forRecord<T>(value: T): T {
    const { shown } = this.forReview(mapStrings(value, (text, key) => maskRanges(text, passwordsIn(text, key))));
    return (this.#shared.findPersonalData ? mapStrings(shown, this.#impersonal) : shown) as T;
  }

  readonly #knownField = (text: string, key?: string): string =>
    this.#isGuessableField(key, text) ? MASK : this.knownText(text);

  readonly #impersonal = (text: string): string => maskRanges(text, this.#shared.findPersonalData?.(text) ?? []);

  readonly #findConfigured: Finder = (text) =>
    this.#shared.credentials.find(text).concat(standingAsCredentials(text, this.#shared.guessable.find(text)));
  readonly #findKnown: Finder = (text) => this.#findConfigured(text).concat(findIn(this.#issued, text));
  readonly #findAny: Finder = (text) => findCredentials(text).concat(this.#findKnown(text), findIn(this.#hidden, text));

  #isGuessableField(key: string | undefined, text: string): boolean {
    return this.#shared.guessable.has(text) && isSecretField(key, text);
  }
}

function masked(text: string, find: Finder): string {
  return maskRanges(text, findThroughEscapes(text, find));
}

function findIn(sets: readonly KnownValues[], text: string): Range[] {
  return sets.reduce((ranges: Range[], set) => ranges.concat(set.find(text)), []);
}

function revealed(secret: string | Secret): string {
  return typeof secret === "string" ? secret : secret.reveal();
}
