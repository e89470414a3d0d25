/** Tells what a person made of words from what a machine made up. */

/** For each letter from a to z, the letters that commonly follow it in English words and in the names of programs. */
const FOLLOWERS = (
  "bcdfgiklmnprstuvwxyz abeijlorsuy acehikloqrstuy abdegilmorsuvy abcdefgilmnopqrstvwxy aefilortuy aeghilmnorsu aeimortu " +
  "abcdefgklmnoprstvxz aeosu aeis adefiklopstuvy abeimopsuy acdefgijklnopstuvy abcdefgiklmnoprstuvwxy aehiloprstuy " +
  "u abcdefgiklmnoprstuvy acehiklmopstuwy acehiloprstuwy abcdefgilmnprstx aeio aehinors aceipt acdelmnoprst aeio"
).split(" ");

/** Short forms that are written inside a word, and defaults that no language would produce. */
const JARGON = /sql|db|mq|pg|postg|http|ldap|smtp|ftp|kafka|graf|redis|xyz|qwerty|asdf|passw0?(?:rd|d)?|pw/g;
const SHORTEST_JOINED = 4;
const LONGEST_GUESSABLE = 15;

/** Whether it could be a name or a phrase: `create_pull_request`, `listS3Buckets`, `docs/readme.md`. */
export function readsAsWords(value: string): boolean {
  // A short part such as "s3" or "v2" says nothing either way.
  const parts = value.split(/[\W_]+/).filter((part) => part.length > 2);
  const pieces = parts.flatMap((part) => part.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g) ?? []);
  const words = pieces.filter((piece) => /^\D{3}/.test(piece) && isWord(piece.toLowerCase()));
  return words.join("").length >= 0.6 * parts.join("").length;
}

/** Whether some long part of it can only have been made up by a machine. */
export function hasRandomPart(value: string): boolean {
  return (value.match(/[A-Za-z\d]{8,}/g) ?? []).some((part) => !readsAsWords(part));
}

/** Whether it may well occur in ordinary text, as `postgres`, `my_app_db` and `admin123` do. */
export function isGuessable(value: string): boolean {
  if (value.length < 4 || /^(?:\d{4}|(.)\1+)$/.test(value) || "01234567890".includes(value)) return true;
  const [, name] = /^([A-Z]?[a-z._-]+|[A-Z._-]+)\d{0,4}$/.exec(value.replace(/4j$/, "")) ?? [];
  return name !== undefined && value.length <= LONGEST_GUESSABLE && name.toLowerCase().split(/[._-]/).every(isWord);
}

/** Any two letters may meet where two words were joined, as in `localhost`. */
function isWord(word: string): boolean {
  return word.split(JARGON).every((part) => {
    const odd = [...part].flatMap((letter, at) =>
      at === 0 || FOLLOWERS[part.charCodeAt(at - 1) - 97]?.includes(letter) ? [] : [at],
    );
    const [seam] = odd;
    if (/[^aeiouy]{5}|[aeiou]{4}/.test(part)) return false;
    return seam === undefined || (odd.length === 1 && Math.min(seam, part.length - seam) >= SHORTEST_JOINED);
  });
}
