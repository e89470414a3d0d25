import type { Transform } from "node:stream";
import { unfinishedListAt } from "./assignments.js";
import { findCredentials } from "./credentials.js";
import { findThroughEscapes } from "./escapes.js";
import { looksIssued } from "./keys.js";
import { KnownValues } from "./known.js";
import { loadPersonalDataFinder } from "./personal.js";
import { type Finder, maskRanges } from "./ranges.js";
import type { Secret } from "./secret.js";
import { unfinishedKeyAt } from "./shapes.js";
import { redactingStream } from "./stream.js";
import { mapStrings, redactStructure } from "./structure.js";

/** A mask can join two pieces of text into a new match, so the output is searched again until it stands still. */
const MOST_PASSES = 4;
const SHORTEST_HIDDEN = 4;
const SURELY_ISSUED = 16;

/** A secret that straddles a cut cannot be recognised, so where text had to be cut first, this much of it is never shown. */
export const UNSAFE_CHARACTERS = 16 * 1024;

/** `text`, `value` and `stream` are for diagnostics. The `known…` pair is for results, which must stay intact. */
export class Redactor {
  readonly #credentials = new KnownValues();
  readonly #hidden = new KnownValues();
  #findPersonalData: Finder | undefined;

  readonly #findKnown: Finder = (text) => this.#credentials.find(text);
  readonly #findAny: Finder = (text) => findCredentials(text).concat(this.#findKnown(text), this.#hidden.find(text));

  add(secret: string | Secret): void {
    this.#credentials.add(typeof secret === "string" ? secret : secret.reveal());
  }

  /** For a token or session id that a server chose. An everyday word as one would blank that word in other results. */
  addIssued(value: string): void {
    if (value.length >= SURELY_ISSUED || looksIssued(value)) this.add(value);
    else this.hideInDiagnostics(value);
  }

  /** For a value that is private but no credential, such as a configured header. */
  hideInDiagnostics(value: string): void {
    if (value.length >= SHORTEST_HIDDEN) this.#hidden.add(value);
  }

  enablePii(): void {
    this.#findPersonalData ??= loadPersonalDataFinder();
  }

  readonly text = (text: string): string => {
    let output = text;
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const input = output;
      output = maskRanges(input, findThroughEscapes(input, this.#findAny));
      if (output === input) break;
    }
    return this.#findPersonalData ? maskRanges(output, this.#findPersonalData(output)) : output;
  };

  value(value: unknown): unknown {
    return redactStructure(value, this.text);
  }

  stream(): Transform {
    return redactingStream({
      text: this.text,
      find: this.#findAny,
      unfinishedAt: (text) =>
        Math.min(unfinishedKeyAt(text), unfinishedListAt(text), this.#credentials.unfinishedAt(text)),
    });
  }

  readonly knownText = (text: string): string => maskRanges(text, findThroughEscapes(text, this.#findKnown));

  knownValue<T>(value: T): T {
    return this.#credentials.isEmpty ? value : (mapStrings(value, this.knownText) as T);
  }
}
