/** The one way out for text that a server, a provider or a config file had a hand in. */
import type { Transform } from "node:stream";
import { asGateError, GateError } from "../base/errors.js";
import type { Events } from "../gate/events.js";
import { printable } from "./printable.js";
import { Redactor, UNSAFE_CHARACTERS } from "./redactor.js";

const LONGEST_DIAGNOSTIC = 4_000;
/** A server can send 32 MiB of whatever is slowest to redact, and nobody would see it. */
const LONGEST_REDACTED = 4 * UNSAFE_CHARACTERS;

const COMMAND =
  /\bsoba-gate (?=(?:add|allow|approve|audit|auth|explain|import|lock|logs|remove|restart|revoke|secret|status|tools|update)\b)/g;

export class Sanitizer {
  /** For telling it credentials. Nothing else masks with it: a test sees to that. */
  readonly redactor: Redactor;
  readonly #events: Events | undefined;
  readonly #server: string;
  readonly #common: Redactor;
  /** What our advice needs after "soba-gate" in order to mean this gateway's config. */
  flags: readonly string[];

  /** With `of`, it is one server's: what that server chooses, such as a session id, is masked only here. */
  constructor(of?: { readonly gateway: Sanitizer; readonly server: string; readonly events: Events }) {
    this.#common = of?.gateway.redactor ?? new Redactor();
    this.redactor = of ? this.#common.scoped() : this.#common;
    this.flags = of?.gateway.flags ?? [];
    this.#events = of?.events;
    this.#server = of?.server ?? "";
  }

  /** Redacted first, then shortened, then made printable. Only its first line is ours, so the others are quoted. */
  readonly diagnostic = (text: string): string => {
    const whole = text.length <= LONGEST_REDACTED;
    const redacted = whole
      ? this.redactor.text(text)
      : `${this.redactor.text(text.slice(0, LONGEST_REDACTED)).slice(0, -UNSAFE_CHARACTERS)}…`;
    return printable(this.withFlags(shorten(redacted, LONGEST_DIAGNOSTIC))).replace(/\n(?!> )/g, "\n> ");
  };

  withFlags(advice: string): string {
    if (this.flags.length === 0) return advice;
    const words = this.flags.map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
    return advice.replace(COMMAND, () => `soba-gate ${words.join(" ")} `);
  }

  error(thrown: unknown): GateError {
    const { code, message, hint, rpcError } = asGateError(thrown);
    return new GateError(code, this.diagnostic(message), this.diagnostic(hint), rpcError && this.data(rpcError));
  }

  notice(message: string): void {
    this.#events?.emit("notice", { server: this.#server, message: this.diagnostic(message) });
  }

  /** The user's data, which loses known credentials and nothing else. */
  data<T>(value: T): T {
    return this.redactor.knownValue(value);
  }

  /** A diagnostic that has a structure, such as a failed result. */
  failure<T>(value: T): T {
    return this.redactor.value(value) as T;
  }

  /** What a person decides on. Nothing that could act is hidden. */
  review<T>(value: T): { shown: T; guessed: boolean } {
    return this.redactor.forReview(value);
  }

  /** The same for the log, where personal data is masked too if the config says so. */
  record<T>(value: T): T {
    return this.redactor.forRecord(value);
  }

  /** For text that its holder will shorten. */
  text(text: string): string {
    return this.redactor.text(text);
  }

  /** For text that comes in pieces. */
  stream(): Transform {
    return this.redactor.stream();
  }

  /** A name cannot be masked, since rules and routes depend on it. */
  canShow(name: string): boolean {
    return this.#common.knownValue(name) === name;
  }

  /** As 0.1.0 masked what it pinned. For comparing, never for showing. */
  asFirstPinned<T>(value: T): T {
    return this.redactor.everyKnown(value);
  }
}

/** Keeps both ends, since the end of a path or a command matters as much as its start. */
export function shorten(text: string, length: number): string {
  if (text.length <= length + 40) return text;
  const tail = Math.floor(length / 4);
  return `${text.slice(0, length - tail)} […${text.length - length} more characters…] ${text.slice(text.length - tail)}`;
}
