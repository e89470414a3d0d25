/**
 * Which server holds which credential, so that a call cannot carry one to another. A host runs a gateway for each entry,
 * and each opens the keychain only for its own. So they share marks, by which a credential can be recognised and not
 * rebuilt: its length, its SHA-256, and 20 bits of its last characters that say where to try.
 */

import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import * as z from "zod/mini";
import { StateDocument, stampOf } from "../../base/document.js";
import { attempt } from "../../base/errors.js";
import { privateDirectory } from "../../base/state-directory.js";
import { encodingsOf } from "../../redact/encodings.js";
import { findThroughEscapes } from "../../redact/escapes.js";
import { maskRanges, type Range } from "../../redact/ranges.js";
import { mapStrings } from "../../redact/structure.js";
import { hasRandomPart, isGuessable } from "../../redact/words.js";

const DIRECTORY = "credential-marks";
const SHORTEST = 8;
/** The digest of anything shorter could be tried against guesses, so it stays in memory. */
const SHORTEST_STORED = 20;
/** A login brings new tokens every hour. */
const MOST_STORED = 200;
const NONE = [] as const;

const markSchema = z.object({ length: z.number(), tail: z.number(), digest: z.string() });
const FORMAT = {
  version: 1,
  schema: z.object({ id: z.string(), marks: z.array(markSchema) }),
  recovery: "It is written again when its server next starts.",
};

type Mark = z.infer<typeof markSchema>;
type Marks = z.infer<typeof FORMAT.schema>;

/** A server, and its own directory of state. */
interface Holder {
  readonly id: string;
  readonly directory: string;
}

export class HeldCredentials {
  readonly #stateRoot: string;
  /** For each of this gateway's servers, by digest. */
  readonly #known = new Map<string, Map<string, Mark>>();
  #byTail = new Map<number, (Mark & Pick<Holder, "id">)[]>();
  #stamp: string | undefined;

  constructor(stateRoot: string) {
    this.#stateRoot = stateRoot;
  }

  /** For this gateway alone. An entry that is not approved gets no further. */
  know({ id }: Holder, credential: string): Mark[] {
    if (credential.length < SHORTEST || isGuessable(credential)) return [];
    const marks = encodingsOf(credential)
      .filter(({ length }) => length >= SHORTEST)
      .map(markOf);
    const known = this.#known.get(id) ?? new Map();
    for (const mark of marks) known.set(mark.digest, mark);
    this.#known.set(id, known);
    this.#stamp = undefined;
    return marks;
  }

  share(holder: Holder, credential: string): void {
    const marks = this.know(holder, credential);
    if (credential.length < SHORTEST_STORED || !hasRandomPart(credential)) return;
    const file = this.#fileOf(holder);
    const stored = attempt(() => file.read())?.marks ?? [];
    const fresh = marks.filter(({ digest }) => !stored.some((each) => each.digest === digest));
    if (fresh.length === 0) return;
    privateDirectory(this.#stateRoot, DIRECTORY);
    file.overwrite({ id: holder.id, marks: [...stored, ...fresh].slice(-MOST_STORED) });
  }

  forget(holder: Holder): void {
    this.#fileOf(holder).remove();
  }

  /** Whose credential `value` holds that this server does not, and `value` with each such one masked. */
  foreignIn<T>(id: string, value: T): { owner: string; masked: T } | undefined {
    const byTail = this.#index();
    if (byTail.size === 0) return undefined;
    const own = this.#known.get(id);
    let owner: string | undefined;
    const find = (text: string): Range[] => {
      const ranges: Range[] = [];
      let window = 0;
      for (let end = 1; end <= text.length; end++) {
        window = rolled(window, text.charCodeAt(end - 1));
        for (const mark of byTail.get(tailOf(window)) ?? NONE) {
          const start = end - mark.length;
          if (start < 0 || own?.has(mark.digest) || sha256(text.slice(start, end)) !== mark.digest) continue;
          owner ??= mark.id;
          ranges.push([start, end]);
        }
      }
      return ranges;
    };
    const masked = mapStrings(value, (text) => maskRanges(text, findThroughEscapes(text, find))) as T;
    return owner === undefined ? undefined : { owner, masked };
  }

  #index(): ReadonlyMap<number, readonly (Mark & Pick<Holder, "id">)[]> {
    const directory = join(this.#stateRoot, DIRECTORY);
    const stamp = stampOf(directory);
    if (stamp === this.#stamp) return this.#byTail;
    const names = stamp === "" ? [] : readdirSync(directory).filter((name) => name.endsWith(".json"));
    const all: Marks[] = [
      ...[...this.#known].map(([id, marks]) => ({ id, marks: [...marks.values()] })),
      // A damaged file may be another project's, and is written again when its server starts.
      ...names.flatMap((name) => attempt(() => this.#file(name).read()) ?? []),
    ];
    this.#byTail = new Map();
    for (const { id, marks } of all)
      for (const mark of marks) this.#byTail.set(mark.tail, [...(this.#byTail.get(mark.tail) ?? []), { ...mark, id }]);
    this.#stamp = stamp;
    return this.#byTail;
  }

  #fileOf({ directory }: Holder): StateDocument<Marks> {
    return this.#file(`${basename(directory)}.json`);
  }

  #file(name: string): StateDocument<Marks> {
    return new StateDocument(this.#stateRoot, join(DIRECTORY, name), FORMAT);
  }
}

function markOf(text: string): Mark {
  const window = text.split("").reduce((sum, unit) => rolled(sum, unit.charCodeAt(0)), 0);
  return { length: text.length, tail: tailOf(window), digest: sha256(text) };
}

/** Each character moves the earlier ones up by four bits, so only the last eight count. */
function rolled(window: number, code: number): number {
  return (window << 4) ^ Math.imul(code, 0x9e3779b1);
}

function tailOf(window: number): number {
  return Math.imul(window, 0x85ebca6b) >>> 12;
}

function sha256(text: string): string {
  return createHash("sha256").update(text).digest("base64url");
}
