/** The first layer: values that we were told are secret. The search takes the same time however many there are. */
import { encodingsOf } from "../encodings.js";
import { occurrences, type Range } from "../ranges.js";

const GRAM = 4;
/** Any needle of `STRIDE + GRAM - 1` characters or more covers one whole gram that starts at a multiple of this. */
const STRIDE = 5;
const FILTER_WORDS = 1 << 14;

export class KnownValues {
  /** The length of the shortest text in which it can find anything. */
  shortest = Number.POSITIVE_INFINITY;
  readonly #needles = new Set<string>();
  readonly #short: string[] = [];
  readonly #spaced: string[] = [];
  readonly #byGram = new Map<number, [needle: string, offset: number][]>();
  /** One bit for each gram that may start a needle. */
  readonly #present = new Int32Array(FILTER_WORDS);

  get size(): number {
    return this.#needles.size;
  }

  has(value: string): boolean {
    return this.#needles.has(value);
  }

  add(value: string): void {
    if (value.trim() === "" || this.#needles.has(value)) return;
    for (const needle of encodingsOf(value)) {
      if (this.#needles.has(needle)) continue;
      this.#needles.add(needle);
      this.shortest = Math.min(this.shortest, needle.length);
      if (/\s/.test(needle)) this.#spaced.push(needle);
      if (needle.length < STRIDE + GRAM - 1) this.#short.push(needle);
      else for (let offset = 0; offset < STRIDE; offset++) this.#index(needle, offset);
    }
  }

  find(text: string): Range[] {
    if (text.length < this.shortest) return [];
    const ranges: Range[] = [];
    for (const needle of this.#short) for (const range of occurrences(text, needle)) ranges.push(range);
    const present = this.#present;
    for (let at = 0; at + GRAM <= text.length; at += STRIDE) {
      const gram = gramAt(text, at);
      if (((present[wordOf(gram)] as number) & (1 << gram)) === 0) continue;
      for (const [needle, offset] of this.#byGram.get(gram) ?? []) {
        const start = at - offset;
        if (start >= 0 && text.startsWith(needle, start)) ranges.push([start, start + needle.length]);
      }
    }
    return ranges;
  }

  /** Where the text may end inside a value that holds a space or a line break; else its length. */
  unfinishedAt(text: string): number {
    let earliest = text.length;
    for (const needle of this.#spaced) {
      const first = needle.charAt(0);
      let at = text.indexOf(first, text.length - needle.length + 1);
      while (at >= 0 && !needle.startsWith(text.slice(at))) at = text.indexOf(first, at + 1);
      if (at >= 0) earliest = Math.min(earliest, at);
    }
    return earliest;
  }

  #index(needle: string, offset: number): void {
    const gram = gramAt(needle, offset);
    const word = wordOf(gram);
    this.#present[word] = (this.#present[word] as number) | (1 << gram);
    const bucket = this.#byGram.get(gram) ?? [];
    bucket.push([needle, offset]);
    this.#byGram.set(gram, bucket);
  }
}

function wordOf(gram: number): number {
  return (gram >>> 5) & (FILTER_WORDS - 1);
}

function gramAt(text: string, at: number): number {
  const packed =
    (text.charCodeAt(at) << 24) ^
    (text.charCodeAt(at + 1) << 16) ^
    (text.charCodeAt(at + 2) << 8) ^
    text.charCodeAt(at + 3);
  return Math.imul(packed, 0x9e3779b1) >>> 4;
}
