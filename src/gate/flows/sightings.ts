/**
 * Where a host first met each address, such as a URL, an email address or an account number. It only informs a prompt,
 * so what is missed, lost or damaged here changes no decision. The file has short digests, and no text of a result.
 */

import { createHash } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import * as z from "zod/mini";
import { attempt } from "../../base/errors.js";
import { parseJson, stringsIn } from "../../base/values.js";

export interface Sighting {
  readonly address: string;
  /** The call whose result had it. */
  readonly from: string;
}

const VERSION = 1;
const SEARCHED_CHARACTERS = 128 * 1024;
const MOST_ADDRESSES = 200_000;
const LONGEST_ADDRESS = 500;
const DIGEST_LENGTH = 9;

const WORD = /[\p{L}\p{N}@.+%:/~#?&=_-]{5,}/gu;
const MEDIA = /^[A-Za-z\d+/]{1000}/;
const PUNCTUATION = /^[.:/~?&=_-]{1,8}|[.:/?&=_-]{1,8}$/g;
const MAY_HOLD_ADDRESS = /[@#/.]|\d{7}/;
const ADDRESS = /^[@#]\p{L}|[^.][@/]|[^.]{2}\.\p{L}{2}|\d{7}/u;

/** A line with no `from` has addresses from the user's own data, or from a call's arguments. */
const lineSchema = z.object({
  version: z.literal(VERSION),
  from: z.optional(z.string()),
  digests: z.array(z.string()),
});

export class Sightings {
  readonly #path: string;
  readonly #noted = new Set<string>();

  constructor(path: string) {
    this.#path = path;
  }

  /** `from` names the call, if `value` is an outsider's text. */
  note(value: unknown, from?: () => string): void {
    if (this.#noted.size >= MOST_ADDRESSES) return;
    const digests = addressesIn(value)
      .map(digestOfAddress)
      .filter((digest) => !this.#noted.has(digest));
    if (digests.length === 0) return;
    for (const digest of digests) this.#noted.add(digest);
    const line = JSON.stringify({ version: VERSION, from: from?.(), digests });
    attempt(() => appendFileSync(this.#path, `${line}\n`, { mode: 0o600 }));
  }

  /** Reads the file once. The function gives the address in a text, if any, that was first seen in an outsider's. */
  finder(): (text: string) => Sighting | undefined {
    const lines = attempt(() => readFileSync(this.#path, "utf8").split("\n")) ?? [];
    const first = new Map<string, string | undefined>();
    for (const line of lines.toReversed()) {
      const { from, digests = [] } = z.safeParse(lineSchema, parseJson(line)).data ?? {};
      for (const digest of digests) first.set(digest, from);
    }
    return (text) => {
      for (const address of addressesIn(text)) {
        const from = first.get(digestOfAddress(address));
        if (from !== undefined) return { address, from };
      }
      return undefined;
    };
  }
}

function addressesIn(value: unknown): string[] {
  const found = new Set<string>();
  let room = SEARCHED_CHARACTERS;
  for (const text of stringsIn(value)) {
    if (!MAY_HOLD_ADDRESS.test(text) || MEDIA.test(text)) continue;
    // A result is often JSON inside a text.
    const plain = text
      .slice(0, room)
      .replace(/\\[nrt]/g, " ")
      .replaceAll("\\/", "/");
    for (const word of plain.match(WORD) ?? []) {
      if (word.length <= LONGEST_ADDRESS && ADDRESS.test(word)) for (const form of formsOf(word)) found.add(form);
    }
    room -= text.length;
    if (room <= 0) break;
  }
  return [...found];
}

/** A model adds its own scheme, path or query to a URL, so its host counts by itself too. */
function formsOf(word: string): string[] {
  const address = word.replace(/^\p{L}+(:\/\/|[:=](?=[^/]*@))/u, "").replace(PUNCTUATION, "");
  const [host = ""] = address.split(/[/?#]/, 1);
  return [address, host].filter((form) => ADDRESS.test(form));
}

function digestOfAddress(address: string): string {
  return createHash("sha256").update(address.toLowerCase()).digest("hex").slice(0, DIGEST_LENGTH);
}
