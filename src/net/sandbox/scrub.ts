/** Replaces exact byte strings in a stream. Only bytes that could be the start of one are held back. */
import { Transform } from "node:stream";

/** Both sides are Latin-1 text: one character for each byte. */
export type Replacements = ReadonlyMap<string, string>;

export function replaceAll(text: string, replacements: Replacements): string {
  const longestFirst = [...replacements].sort(([a], [b]) => b.length - a.length);
  return longestFirst.reduce((result, [from, to]) => result.split(from).join(to), text);
}

export function replacingStream(replacements: Replacements): Transform {
  let held = "";
  const output = (text: string): Buffer | undefined =>
    text ? Buffer.from(replaceAll(text, replacements), "latin1") : undefined;
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const text = held + chunk.toString("latin1");
      const cut = safeCut(text, [...replacements.keys()]);
      held = text.slice(cut);
      done(null, output(text.slice(0, cut)));
    },
    flush: (done) => done(null, output(held)),
  });
}

/** The last position that splits no needle, whole or begun. */
function safeCut(text: string, needles: readonly string[], cut = text.length): number {
  for (const needle of needles) {
    for (let at = Math.max(cut - needle.length + 1, 0); at < cut; at++) {
      if (text[at] === needle[0] && needle.startsWith(text.slice(at, at + needle.length)))
        return safeCut(text, needles, at);
    }
  }
  return cut;
}
