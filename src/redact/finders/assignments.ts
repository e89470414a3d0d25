/** The second layer: a value under a telling key, in whatever syntax a program printed the pair. */

import { matchAt, type Range } from "../ranges.js";
import { isGuessable, readsAsWords } from "../words.js";
import { isSecretValue, KEY_STEMS, type KeyKind, kindOfKey, looksIssued } from "./keys.js";

const LONGEST_KEY_PART = 64;
const tableOf = (pattern: RegExp): boolean[] =>
  Array.from({ length: 128 }, (_, code) => pattern.test(String.fromCharCode(code)));
const BEFORE_STEM = tableOf(/[\w.-]/);
const AFTER_STEM = tableOf(/[\w-]/);

/**
 * What stands between a key and its value. The groups are forms that a plain list or sentence has too: an element's
 * end, a pair, prose, and "id" within the prose. Naming them would slow every match.
 */
const SEPARATOR = new RegExp(
  [
    String.raw`["']?[ \t]{0,3},?[ \t]{0,3}["']?value["']?[ \t]?[:=][ \t]?`,
    String.raw`["']?\]?[ \t]{0,32}(?:=>|:=|->|:(?!:|//)|=(?!=))[ \t]{0,32}`,
    `(["']?>)`,
    String.raw`(["'](?:[ \t]?,[ \t]?| )(?=b?["'])|, (?="))`,
    String.raw`(((?:(?: [a-z]{2,14}){0,2} with)?[ \t][Ii][Dd]\b)?(?:[ \t](?:is|was))?(?:[ \t]?[:=#][ \t]{0,3}|[ \t]{1,32}\(?))`,
  ].join("|"),
  "y",
);

const QUOTED = /[bu]?(?:"((?:[^"\\\n]|\\.){0,8192})|'((?:[^'\\\n]|\\.){0,8192})|`([^`\n]*))/y;
const LIST_OPEN = /(?:\[\]string\{|\[)[ \t\r]{0,3}(?:\n[ \t]{0,64})?(?=b?["'])/y;
const LIST_NEXT = /["'],[ \t\r]{0,3}(?:\n[ \t]{0,64})?(?=b?["'])/y;
const LIST_LENGTH = 32;
const UNFINISHED_LIST = new RegExp(String.raw`\[[ \t\r]{0,3}\n(?:[ \t]*b?["'][^\n]*\n){0,${LIST_LENGTH}}$`);

const MASKED = String.raw`\[REDACTED\]`;
const WORD = String.raw`(?:[^\s"'<\\&;,\x1b]|\\(?![nrt"']|u001b|x1b|e\[|033)|[&;,](?![\w.-]{1,64}[=:]|["'\s]|$)|["'<](?=\w)){1,8192}`;
const BARE = {
  bracketed: new RegExp(String.raw`(?!${MASKED})\[([^\]\n]{0,8192})(?=\])`, "y"),
  braced: /\{([^}\n]{0,8192})(?=\})/y,
  element: /(?:<!\[CDATA\[)?([^<\n]+?)(?=\]\]>|[<\n]|$)/y,
  query: /([^\s"'<>&#\\]+)/y,
  field: /([^;"'\r\n]+(?=;)|[^;"'\s]+)/y,
  header: new RegExp(
    String.raw`((?:Digest|OAuth|AWS4\S*|Signature|Hawk) [^\r\n']+|(?:[A-Za-z][\w-]{1,15} (?![\w-]+[=:][^=\s]))?${WORD})`,
    "y",
  ),
  cookie: /((?:="[^"\s]*"(?=[;\s]|$)|[^\s;"'\\]|; ?(?=[\w.$-])){1,8192})/y,
  word: new RegExp(`(${WORD})`, "y"),
};

/** An object as Java, Rust or Python prints one. Its fields are judged by their own keys. */
const OBJECT =
  /(?:[A-Z][a-z]{2,14}){1,4}(?: \{ |\{\w+[ =]|\(\w+=)|(?:[a-z]{2,12}\.){2,8}[A-Z][\w$]{2,64}@[\da-f]{4,8}\b/y;
const NEXT_WORD = /:? (?!(?:for|from|at|on|in|with|and)\b)["']?[A-Za-z][A-Za-z']*(?![\w=])/y;
const COMPLAINT =
  /\b(?:invalid|bad|wrong|incorrect|weak|(?:read|check|verify|hash|chang|sett?|reset|updat|gett?)(?:e|ing)?) (?:the )?$/i;

/** A call with no text of its own to give away, or a variable of the environment. */
const EXPRESSION =
  /(?:(?:await|new) [A-Za-z_$][\w$.]{0,64}\(|[a-z_$][A-Za-z_$.]{0,64}\()[A-Za-z_$., ]{0,64}\)(?=;|\r?\n|$)|(?:process\.env\.|os\.environ\[["'])[A-Z_]{1,64}\b(?!.{0,4}(?:\|\||\?\?| or ))/y;
const HOST_NAME = /^(?:[a-z-]{1,24}\.){1,4}(?:com|org|net|io|ai|app|dev)$/;

interface Key {
  readonly name: string;
  readonly kind: KeyKind;
  /** The character before it, which tells a URL's query from a connection string. */
  readonly lead: string;
  readonly before: string;
}

export function findAssignments(text: string): Range[] {
  const ranges: Range[] = [];
  for (let position = 0; ; ) {
    KEY_STEMS.lastIndex = position;
    const stem = KEY_STEMS.exec(text);
    if (!stem) return ranges;
    position = KEY_STEMS.lastIndex;
    for (const limit = position + LONGEST_KEY_PART; position < limit && AFTER_STEM[text.charCodeAt(position)]; )
      position++;
    let start = stem.index;
    while (start > stem.index - LONGEST_KEY_PART && BEFORE_STEM[text.charCodeAt(start - 1)]) start--;
    const key = keyAt(text, start, position);
    for (const range of key ? secretsAfter(key, text, position) : []) {
      ranges.push(range);
      position = range[1];
    }
  }
}

/** Where a list that is printed over several lines may still be open; else the text's length. */
export function unfinishedListAt(text: string): number {
  return UNFINISHED_LIST.exec(text)?.index ?? text.length;
}

function keyAt(text: string, start: number, end: number): Key | undefined {
  const name = text.slice(start, end);
  const kind = kindOfKey(name);
  if (kind === undefined) return undefined;
  const before = text.slice(Math.max(start - 16, 0), start);
  // `/password:x` is a flag on Windows, where `/run/password: no such file` is a path.
  const inPath = before.endsWith("/") && !(kind === "password" ? /^=|^:[^\s\d]/ : /^=/).test(text.slice(end, end + 2));
  // An ARN names a secret, after the account's number, and does not hold it.
  if (/:\d{12}:$/.test(before)) return undefined;
  if (inPath || /(unexpected|exit|error|status) $/i.test(before)) return undefined;
  const spelledOut = kind === "vague" && /\b(api|access|secret|private|auth|authorization) $/i.test(before);
  return { name, kind: spelledOut ? "secret" : kind, lead: before.slice(-1), before };
}

function secretsAfter(key: Key, text: string, keyEnd: number): Range[] {
  const separator = matchAt(SEPARATOR, text, keyEnd);
  if (!separator) return [];
  const [, element, pair, prose, id] = separator;
  const inQuery = separator[0] === "=" && /[?&#]/.test(key.lead);
  const isFlag = key.name.startsWith("-");
  if (element === ">" && key.lead !== "<" && key.lead !== ":") return [];
  // "the key abc123" and "code 1a2b3c4d" name a map key or a commit far more often than a credential.
  if (prose !== undefined && key.kind === "vague" && !isFlag && !/session$/i.test(key.name)) return [];

  const sentence = prose !== undefined && !isFlag && !(id && /session/i.test(key.name) && /[:=]/.test(prose));
  const list = pair !== undefined && !/-|^(authorization|cookie)$/i.test(key.name);
  const values = valuesAt(text, keyEnd + separator[0].length, bareForm(key, inQuery, element, sentence));
  return values.filter(([start, end]) => {
    const value = text.slice(start, end);
    if (isNamedElsewhere(text, keyEnd, [start, end])) return false;
    if (sentence || list) return looksIssued(value);
    if (isFlag && value.startsWith("-")) return false;
    if (/: +$/.test(separator[0]) && start === keyEnd + separator[0].length && isProse(key, text, [start, end]))
      return false;
    return (
      isSecretValue(key.name, inQuery || (id && !sentence) ? "secret" : key.kind, value) && !isErrorCode(key, value)
    );
  });
}

/** Code that says where a credential comes from, or the list of hosts that a stand-in is real at. */
function isNamedElsewhere(text: string, keyEnd: number, [start, end]: Range): boolean {
  const between = text.slice(keyEnd, start);
  if (between === " = ") return matchAt(EXPRESSION, text, start) !== null;
  return /^": ?\["$/.test(between) && HOST_NAME.test(text.slice(start, end)) && readsAsWords(text.slice(start, end));
}

/** In `invalid token: signature has expired` the colon joins two parts of a message. */
function isProse({ kind, before }: Key, text: string, [start, end]: Range): boolean {
  const value = text.slice(start, end);
  if (!/^[A-Za-z][a-z']{0,15}(?: [a-z']{1,16})?$/.test(value) || !isGuessable(value.replace(/[ '].*/, "")))
    return false;
  if (/^(?:basic|bearer|token) /i.test(value)) return false;
  const goesOn = value.includes(" ") || matchAt(NEXT_WORD, text, end) !== null;
  // A person's password may well be a word.
  return kind === "password" ? goesOn && COMPLAINT.test(before) : goesOn || /(?:ed|ing)$/.test(value);
}

function isErrorCode({ name }: Key, value: string): boolean {
  return name === "code" && /^(?:[A-Z]+(?:_[A-Z]+)*|[a-z]+(?:_[a-z]+)+)$/.test(value) && !looksIssued(value);
}

function bareForm({ kind, lead }: Key, inQuery: boolean, element: string | undefined, sentence: boolean): RegExp {
  if (element !== undefined) return BARE.element;
  if (inQuery) return BARE.query;
  if (sentence) return BARE.word;
  if (kind === "header" || kind === "cookie") return BARE[kind];
  return lead === ";" ? BARE.field : BARE.word;
}

function valuesAt(text: string, position: number, bare: RegExp): Range[] {
  const values: Range[] = [];
  for (let next = matchAt(LIST_OPEN, text, position), at = position; next && values.length < LIST_LENGTH; ) {
    const item = groupAt(QUOTED, text, at + next[0].length) as Range;
    values.push(item);
    at = item[1];
    next = matchAt(LIST_NEXT, text, at);
  }
  if (values.length > 0) return values;

  // A quote that the key's own line is wrapped in opens no value: `"Enter password: " + name`.
  if (/^["'](?:[\s,)\]}]|$)/.test(text.slice(position, position + 2))) return [];
  if (matchAt(OBJECT, text, position)) return [];
  if (text[position] === "{" && bare !== BARE.cookie && bare !== BARE.field) return [];
  const enclosed =
    groupAt(QUOTED, text, position) ?? groupAt(BARE.bracketed, text, position) ?? groupAt(BARE.braced, text, position);
  if (enclosed) return [enclosed];
  const value = groupAt(bare, text, position);
  return value ? [withoutClosers(text, value)] : [];
}

/** Each form's match ends with its value, which places the value without the slow `d` flag. */
function groupAt(pattern: RegExp, text: string, position: number): Range | undefined {
  const value = matchAt(pattern, text, position)?.findLast((group) => group !== undefined);
  return value === undefined ? undefined : [pattern.lastIndex - value.length, pattern.lastIndex];
}

/** Brackets and stops at the end belong to the text around the value. */
function withoutClosers(text: string, [start, end]: Range): Range {
  let last = end;
  while (last > start + 1 && ")]}>.,:".includes(text.charAt(last - 1)) && !text.endsWith("[REDACTED]", last)) last--;
  return [start, last];
}
