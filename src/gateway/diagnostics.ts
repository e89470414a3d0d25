/** The one way out for errors and other diagnostic text: redacted first, then shortened, then made printable. */
import { asGateError, GateError } from "../errors.js";
import { printable } from "../redact/printable.js";
import { type Redactor, UNSAFE_CHARACTERS } from "../redact/redactor.js";

const LONGEST_DIAGNOSTIC = 4_000;
/** A server can send 32 MiB of whatever is slowest to redact, and nobody would see it. */
const LONGEST_REDACTED = 4 * UNSAFE_CHARACTERS;

export function diagnostic(redactor: Redactor, text: string): string {
  const whole = text.length <= LONGEST_REDACTED;
  const redacted = whole
    ? redactor.text(text)
    : `${redactor.text(text.slice(0, LONGEST_REDACTED)).slice(0, -UNSAFE_CHARACTERS)}…`;
  return printable(shorten(redacted, LONGEST_DIAGNOSTIC));
}

export function publicError(redactor: Redactor, thrown: unknown): GateError {
  const { code, message, hint } = asGateError(thrown);
  return new GateError(code, diagnostic(redactor, message), diagnostic(redactor, hint));
}

/** Keeps both ends, since the end of a path or a command matters as much as its start. */
export function shorten(text: string, length: number): string {
  if (text.length <= length + 40) return text;
  const tail = Math.floor(length / 4);
  return `${text.slice(0, length - tail)} […${text.length - length} more characters…] ${text.slice(-tail)}`;
}
