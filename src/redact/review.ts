/**
 * What a guess may hide from a person who decides. Whoever wrote the text may want a command, a path or a host to go
 * unseen, and can put it under any key. So a guess hides only text that could be nothing but a token.
 */
import { credentialRanges } from "./credentials.js";
import { unescaped } from "./escapes.js";
import { isSecretField } from "./finders/keys.js";
import type { Range } from "./ranges.js";
import { readsAsWords } from "./words.js";

const SHORTEST_TOKEN = 8;
const SHORTEST_WITH_DIGIT = 4;
const ONE_WORD = /^\w[\w+=~!%^-]*$/;
const SHELL_CHARACTER = /[$&*?#!;|<>()]/;
const RUNS_OR_EXPANDS = /^\$|\$[({]|[\s`/]/;
const DOTTED = /^\w[\w.+=~-]*\.([\w+=~-]{8,})$/;
const BASE64 = /^(?:1\/\/|4\/)?[A-Za-z\d+/_-]{24,}={0,2}$/;
const LONG_BASE64 = /^[A-Za-z\d+/]{60,}={0,2}$/;
const KEY_LINE = /(?<=\n|\\n)[A-Za-z\d+/=]+(?=\r?\n|\\[rn]|$)/g;
const COOKIE_VALUE = /(?<=(?:^|; )[\w.-]{1,64}=)[^\s;]+/g;

/** `key` is the name of the field whose whole value the text is. */
export function guessesIn(text: string, key?: string): Range[] {
  // A field has no syntax around it, so more characters are harmless there, and a plain word runs nothing.
  const whole = isSecretField(key, text) ? credentialRanges(text, key) : [];
  if (whole.some((range) => isInert(text.slice(...range).replace(/[@#*]/g, "_")))) return whole;
  return credentialRanges(text)
    .flatMap((range) => partsOf(text, range))
    .filter((range) => isOnlyToken(text, range));
}

/**
 * The values that a field's name or a URL's syntax calls a credential, and those that an assignment does and that are
 * one word. A person is shown such a value if it has a character that a shell acts on. The log is not.
 */
export function passwordsIn(text: string, key?: string): Range[] {
  if (isSecretField(key, text)) return credentialRanges(text, key);
  if (!SHELL_CHARACTER.test(text)) return [];
  return credentialRanges(text).filter(([start, end]) => {
    const value = text.slice(start, end);
    const isLogin = text[start - 1] === ":" && text[end] === "@";
    return isLogin || (SHELL_CHARACTER.test(value) && !RUNS_OR_EXPANDS.test(value) && text[start - 1] !== "`");
  });
}

/** A word could name a program or a file: `token=reboot; $token`, `password= python3`. Not as a URL's password. */
export function isOnlyToken(text: string, [start, end]: Range): boolean {
  const before = text.charAt(start - 1);
  const value = text.slice(start, end);
  if (before === "`" || !isInert(value)) return false;
  if (before === ":" && text[end] === "@") return true;
  if (/\d/.test(value) && value.length >= SHORTEST_WITH_DIGIT && (/\S/.test(before) || /[A-Z]/.test(value)))
    return true;
  return value.length >= SHORTEST_TOKEN && !readsAsWords(value);
}

function isInert(written: string): boolean {
  const value = unescaped(written);
  if (LONG_BASE64.test(value)) return !readsAsWords(value);
  if (value.includes("/")) return BASE64.test(value) && !/(?:^|\/)[A-Z]?[a-z_-]{3,}\d*(?:\/|$)/.test(value);
  const ending = DOTTED.exec(value)?.[1];
  return ending === undefined ? ONE_WORD.test(value) : !readsAsWords(ending);
}

/** A private key is judged line by line and a list of cookies value by value, since anything can stand between them. */
function partsOf(text: string, [start, end]: Range): Range[] {
  const parts = text.slice(start, end).matchAll(text.startsWith("-----BEGIN ", start) ? KEY_LINE : COOKIE_VALUE);
  return [[start, end], ...[...parts].map(({ 0: part, index }): Range => [start + index, start + index + part.length])];
}
