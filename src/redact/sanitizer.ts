/** The output sanitiser: what each kind of text loses on its way out of the gateway. */

import type { Transform } from "node:stream";
import { adviceOf, asGateError, GateError } from "../base/errors.js";
import type { Spelling } from "../base/hint.js";
import { type Hint, withFlags } from "../base/hint.js";
import { printable } from "./printable.js";
import { type OnHeld, Redactor, UNSAFE_CHARACTERS } from "./redactor.js";
import { mapStrings } from "./structure.js";

const LONGEST_DIAGNOSTIC = 4_000;
/** A server can send 32 MiB of whatever is slowest to redact, and a diagnostic would show none of it. */
const LONGEST_REDACTED = 4 * UNSAFE_CHARACTERS;

const spellings = new WeakMap<GateError, Spelling>();

/** What a mechanism needs of the redactor: to tell it of credentials, and to mask a diagnostic. */
export type SecretSink = Pick<
  Redactor,
  "add" | "addFound" | "addHeld" | "addIssued" | "addToken" | "hideInDiagnostics" | "enablePii" | "text"
>;

export class Sanitizer {
  readonly #spelling: Spelling;
  readonly #redactor: Redactor;
  readonly #common: Redactor;

  /** `spelling` is for the commands in advice. */
  constructor(spelling: Spelling = withFlags([]), common?: Redactor, onHeld?: OnHeld) {
    this.#spelling = spelling;
    this.#common = common ?? new Redactor();
    this.#redactor = common ? common.scoped(onHeld) : this.#common;
  }

  get redactor(): SecretSink {
    return this.#redactor;
  }

  /** One server's own. What that server chooses, such as a session id, is masked there and nowhere else. */
  forServer(onHeld?: OnHeld): Sanitizer {
    return new Sanitizer(this.#spelling, this.#common, onHeld);
  }

  /** Redacted first, then shortened, then made printable. Lines after the first may be a server's, so they are quoted. */
  diagnostic(given: string | Hint, spelling = this.#spelling): string {
    const text = typeof given === "string" ? given : given.spelled(spelling);
    const redacted =
      text.length <= LONGEST_REDACTED
        ? this.#redactor.text(text)
        : `${this.#redactor.text(text.slice(0, LONGEST_REDACTED)).slice(0, -UNSAFE_CHARACTERS)}…`;
    return printable(shorten(redacted, LONGEST_DIAGNOSTIC)).replace(/\n(?!> )/g, "\n> ");
  }

  /** Unless `respelling` is given, advice keeps the spelling of the first gateway that it left. */
  error(thrown: unknown, respelling?: Spelling): GateError {
    const error = asGateError(thrown);
    const spelling = respelling ?? spellings.get(error) ?? this.#spelling;
    const advice = adviceOf(error).map((text) => this.data(text));
    const rpcError = error.rpcError && this.data(error.rpcError);
    const safe = new GateError(error.code, this.diagnostic(error.message), advice, rpcError);
    spellings.set(safe, spelling);
    return Object.assign(safe, { hint: this.diagnostic(advice, spelling) });
  }

  /** The user's data, which loses known credentials and nothing else. */
  data<T>(value: T): T {
    return this.#redactor.knownValue(value);
  }

  /** A diagnostic that has a structure, such as a failed result. */
  failure<T>(value: T): T {
    return this.#redactor.value(value) as T;
  }

  /** What a person decides on. It also loses text that can only be a token. A command, path or host always stays. */
  review<T>(value: T): { shown: T; guessed: boolean } {
    return this.#redactor.forReview(value);
  }

  /** Our own account of a server. Its keys are ours, so they say nothing of what is a credential: `secrets.TOKEN` holds hosts. */
  account<T>(value: T): T {
    return mapStrings(value, (text) => this.#redactor.forReview(text).shown) as T;
  }

  /** For the audit log: see `Redactor.forRecord`. */
  record<T>(value: T): T {
    return this.#redactor.forRecord(value);
  }

  /** A diagnostic that its holder will shorten. */
  text(text: string): string {
    return this.#redactor.text(text);
  }

  /** A diagnostic that comes in pieces. */
  stream(): Transform {
    return this.#redactor.stream();
  }

  /** Whether a name holds no credential. Rules and routing depend on a name, so one that does is left out whole. */
  canShow(name: string): boolean {
    return this.#common.knownValue(name) === name;
  }

  /** Masks even a credential that is an ordinary word, wherever it occurs. For comparing, never for showing. */
  everyKnown<T>(value: T): T {
    return this.#redactor.everyKnown(value);
  }
}

/** Keeps both ends, since the end of a path or a command matters as much as its start. */
export function shorten(text: string, length: number): string {
  if (text.length <= length + 40) return text;
  const tail = Math.floor(length / 4);
  return `${text.slice(0, length - tail)} […${text.length - length} more characters…] ${text.slice(text.length - tail)}`;
}
