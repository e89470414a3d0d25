/** A made-up secret, and the search for it. The search decodes, where the redactor encodes, so they share no blind spot. */
import { AssertionError } from "node:assert";
import { randomBytes } from "node:crypto";
import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";

export interface Canary {
  readonly value: string;
  /** Looks through percent, JSON, HTML, base64, hex, UTF-16 and gzip encodings, up to three deep. */
  foundIn(output: unknown): boolean;
  assertAbsent(output: unknown, where?: string): void;
  /** Every regular file at or below each path. */
  assertAbsentFromFiles(...paths: string[]): void;
}

const LAYERS = 3;

export function createCanary(value = `canary${randomBytes(12).toString("hex")}`): Canary {
  const needle = Buffer.from(value).toString("latin1");
  const foundIn = (output: unknown): boolean => holds(bytesOf(output).toString("latin1"), needle, LAYERS);
  const assertAbsent = (output: unknown, where = "the output"): void => {
    if (foundIn(output)) throw new AssertionError({ message: `The canary is in ${where}.` });
  };
  return {
    value,
    foundIn,
    assertAbsent,
    assertAbsentFromFiles(...paths) {
      for (const file of paths.flatMap(filesUnder)) assertAbsent(readFileSync(file), file);
    },
  };
}

export function filesUnder(path: string): string[] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats?.isDirectory()) return readdirSync(path).flatMap((name) => filesUnder(join(path, name)));
  return stats?.isFile() ? [path] : [];
}

function bytesOf(output: unknown): Buffer {
  if (typeof output === "string" || output instanceof Uint8Array) return Buffer.from(output);
  const withErrors = (_key: string, value: unknown): unknown =>
    value instanceof Error ? { ...value, message: value.message, stack: value.stack, cause: value.cause } : value;
  return bytesOf(output instanceof Error ? [withErrors("", output)] : (JSON.stringify(output, withErrors) ?? ""));
}

/** `text` has one character for each byte. */
function holds(text: string, needle: string, layers: number): boolean {
  if (text.includes(needle)) return true;
  return (
    layers > 0 &&
    decodings(text, needle.length).some((decoded) => decoded !== text && holds(decoded, needle, layers - 1))
  );
}

function decodings(text: string, shortest: number): string[] {
  const runs = (alphabet: RegExp, encoding: "base64" | "hex", alignments: number): string[] =>
    (text.replace(/\r?\n/g, "").match(alphabet) ?? [])
      .filter((run) => run.length >= shortest)
      .flatMap((run) =>
        Array.from({ length: alignments }, (_, skip) => Buffer.from(run.slice(skip), encoding).toString("latin1")),
      );
  const unit = (code: number): string => Buffer.from(String.fromCharCode(code)).toString("latin1");
  const unescaped = text
    .replace(/(?:%|\\x)([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)))
    .replace(/\\u([0-9a-f]{4})|&#x([0-9a-f]+);/gi, (_, json?: string, html?: string) =>
      unit(Number.parseInt(json ?? html ?? "", 16)),
    )
    .replace(/&#(\d+);/g, (_, decimal: string) => unit(Number(decimal)))
    .replace(/\\(["\\/])/g, "$1")
    .replaceAll("\0", "");
  return [unescaped, ...runs(/[\w+/-]+/g, "base64", 4), ...runs(/[0-9a-f]+/gi, "hex", 2), ...unzipped(text)];
}

function unzipped(text: string): string[] {
  try {
    return text.startsWith("\x1f\x8b") ? [gunzipSync(Buffer.from(text, "latin1")).toString("latin1")] : [];
  } catch {
    return [];
  }
}
