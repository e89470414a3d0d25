import { unescaped } from "./escapes.js";

/** Below this, an encoded form would match by chance. */
const SHORTEST_ENCODED = 8;

/** The forms in which a program may print a value. */
export function encodingsOf(value: string): string[] {
  const bytes = Buffer.from(value);
  const json = JSON.stringify(value).slice(1, -1);
  const form = new URLSearchParams({ value }).toString().slice("value=".length);
  const base64 = [bytes.toString("base64"), bytes.toString("base64url"), ...[0, 1, 2].map((at) => base64At(bytes, at))];
  const encoded = [
    ...base64.flatMap((text) => [text, text.replaceAll("+", "-").replaceAll("/", "_")]),
    bytes.toString("hex"),
    bytes.toString("hex").toUpperCase(),
    // Decoding the text around a value also decodes whatever in the value looks like an escape.
    unescaped(value),
    value.trim(),
  ];
  const plain = [value, json, JSON.stringify(json).slice(1, -1), form, value.replaceAll(" ", "+")];
  return [...new Set([...plain, ...encoded.filter((text) => text.length >= SHORTEST_ENCODED)])];
}

/** Base64 as it appears inside a longer text, without the edge characters that depend on its neighbours. */
function base64At(bytes: Buffer, offset: number): string {
  const text = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
  return text.slice(Math.ceil((offset * 8) / 6), Math.floor(((offset + bytes.length) * 8) / 6));
}
