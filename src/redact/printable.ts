/** Keeps foreign text from moving the cursor, reordering a line or hiding in plain sight. */

/** Controls, bidi marks, line separators, and characters that show as nothing but that a model still reads. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}\u200b\u2060-\u2064\ufeff\u{e0000}-\u{e007f}]/gu;

/** For a block of text: line breaks and tabs stay. */
export function printable(text: string): string {
  return text
    .replaceAll("\r\n", "\n")
    .replace(UNPRINTABLE, (found) => ("\n\t".includes(found) ? found : escaped(found)));
}

export function printableLine(text: string): string {
  return text.replace(UNPRINTABLE, (found) => (found === "\n" ? "\\n" : escaped(found)));
}

/** Still JSON, and equal to the value once parsed. */
export function printableJson(value: unknown, indent?: number): string {
  const json = JSON.stringify(value, null, indent) ?? "null";
  // JSON has escaped the ASCII controls already.
  return /[\x7f-\uffff]/.test(json) ? printable(json) : json;
}

export function escaped(text: string): string {
  return text.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
