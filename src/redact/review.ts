/**
 * What a guess may hide from a person who decides. Whoever wrote the text may want a command, a path or a host to go
 * unseen, and can put it under any key. So a guess hides only text that could be nothing but a token.
 */
import { credentialRanges } from "./credentials.js";
import { unescaped } from "./escapes.js";
import { isSecretField } from "./keys.js";
import type { Range } from "./ranges.js";
import { readsAsWords } from "./words.js";

const ONE_WORD = /^\w[\w+=~!%^-]*$/;
const DOTTED = /^\w[\w.+=~-]*\.([\w+=~-]{8,})$/;
const BASE64 = /^(?:1\/\/|4\/)?[A-Za-z\d+/_-]{24,}={0,2}$/;

/** `key` is the name of the field whose whole value the text is. */
export function guessesIn(text: string, key?: string): Range[] {
  // A field has no syntax around it, so more characters are harmless there, and a plain word runs nothing.
  const whole = isSecretField(key, text) ? credentialRanges(text, key) : [];
  if (whole.some((range) => isInert(text.slice(...range).replace(/[@#*]/g, "_")))) return whole;
  return credentialRanges(text)
    .flatMap((range) => partsOf(text, range))
    .filter((range) => isOnlyToken(text.slice(...range)));
}

/** A plain word is not: `token=reboot; $token`. */
export function isOnlyToken(value: string): boolean {
  return isInert(unescaped(value)) && (/\d/.test(value) || !readsAsWords(value));
}

function isInert(value: string): boolean {
  if (value.includes("/")) return BASE64.test(value) && !/(?:^|\/)[A-Z]?[a-z_-]{3,}\d*(?:\/|$)/.test(value);
  const ending = DOTTED.exec(value)?.[1];
  return ending === undefined ? ONE_WORD.test(value) : !readsAsWords(ending);
}

/** A private key is judged line by line, since anything can stand between its first line and its last. */
function partsOf(text: string, [start, end]: Range): Range[] {
  if (!text.startsWith("-----BEGIN ", start)) return [[start, end]];
  const lines = text.slice(start, end).matchAll(/(?<=\n|\\n)[A-Za-z\d+/=]+(?=\r?\n|\\[rn]|$)/g);
  return [...lines].map(({ 0: line, index }) => [start + index, start + index + line.length]);
}
