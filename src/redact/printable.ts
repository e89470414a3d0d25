/** Keeps foreign text from moving the cursor, reordering a line or hiding in plain sight. */
import { stringifyExact } from "../base/json.js";

/** Controls, line separators, and characters that show as nothing but that a model still reads. */
const UNSEEN = String.raw`[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\ufff9-\ufffc\u{13430}-\u{1343f}]`;

/** Scripts whose spelling needs a joiner or a non-joiner. */
const JOINED = `[${"Arab Syrc Nkoo Mong Deva Beng Guru Gujr Orya Taml Telu Knda Mlym Sinh Mymr Khmr".replace(/(\w+) ?/g, "\\p{sc=$1}")}]`;

/** Where one such character changes what is drawn, and so hides nothing. A second one in a row is never needed. */
const NEEDED = [
  String.raw`(?<=(?![#*\d])\p{Emoji})[\ufe0e\ufe0f]|(?<=[#*\d])\ufe0f(?=\u20e3)`,
  String.raw`(?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=\p{Extended_Pictographic})`,
  String.raw`(?<=${JOINED}\p{sc=Inherited}?)(?<!${UNSEEN})[\u200c\u200d]`,
  // The flags of England, Scotland and Wales.
  String.raw`(?<=\u{1f3f4})(?:${["gbeng", "gbsct", "gbwls"].map(asTags).join("|")})\u{e007f}`,
];

const UNPRINTABLE = new RegExp(`(?=${UNSEEN})(?:(${NEEDED.join("|")})|.)`, "gsu");

/** For a block of text: line breaks and tabs stay. */
export function printable(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(UNPRINTABLE, (found, needed) => (needed || "\n\t".includes(found) ? found : escaped(found)));
}

export function printableLine(text: string): string {
  return text.replace(UNPRINTABLE, (found, needed) => needed ?? (found === "\n" ? "\\n" : escaped(found)));
}

/** Still JSON, and equal to the value once parsed. */
export function printableJson(value: unknown, indent?: number): string {
  const json = stringifyExact(value, indent) ?? "null";
  // JSON has escaped the ASCII controls already.
  return /[\x7f-\uffff]/.test(json) ? printable(json) : json;
}

function asTags(letters: string): string {
  return String.fromCodePoint(...[...letters].map((letter) => 0xe0000 + letter.charCodeAt(0)));
}

export function escaped(text: string): string {
  return text.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
