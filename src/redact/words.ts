/** Tells what a person made of words from what a machine made up. */

/** For each letter from a to z, the letters that commonly follow it in English words and in the names of programs. */
const FOLLOWERS = (
  "bcdfgiklmnprstuvwxyz aeilorsuy acehikloqrstuy abdegilmorsuvy abcdefgilmnpqrstvwxy aefilortuy aeghilmnorsu aeimortu " +
  "abcdefgklmnoprstvxz aeosu aeis adefiklopstuvy abeimopsuy acdefgijklnopstuvy abcdefgiklmnoprstuvwxy aehiloprstuy " +
  "u abcdefgiklmnoprstuvy acehiklmopstuwy acehiloprstuwy abcdefgilmnprstx aeio aehinors aceipt acdelmnoprst aeio"
).split(" ");

/** Short forms that are written inside a word, and defaults that no language would produce. */
const JARGON = /sql|db|mq|pg|postg|http|ldap|smtp|ftp|kafka|graf|redis|xyz|qwerty|asdf|passw0?(?:rd|d)?|4j/g;
const LONGEST_GUESSABLE = 15;

/** Whether it could be a name or a phrase: `create_pull_request`, `listS3Buckets`, `docs/readme.md`. */
export function readsAsWords(value: string): boolean {
  const pieces = value.match(/[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+/g) ?? [];
  const letters = pieces.filter((piece) => piece.length > 2 && isWord(piece.toLowerCase())).join("");
  return letters.length >= 0.6 * pieces.join("").length;
}

/** Whether it may well occur in ordinary text, as `postgres`, `my_app_db` and `admin123` do. */
export function isGuessable(value: string): boolean {
  if (value.length < 4 || /^(?:\d{4}|(.)\1+)$/.test(value) || "01234567890".includes(value)) return true;
  const [, name] = /^(?:([A-Z]?[a-z._-]+|[A-Z._-]+|neo4j)\d{0,4})$/.exec(value) ?? [];
  return name !== undefined && value.length <= LONGEST_GUESSABLE && name.toLowerCase().split(/[._-]/).every(isWord);
}

function isWord(word: string): boolean {
  const follows = (letter: string, previous: number): boolean => FOLLOWERS[previous - 97]?.includes(letter) === true;
  return word
    .split(JARGON)
    .every((part) => [...part].every((letter, at) => at === 0 || follows(letter, part.charCodeAt(at - 1))));
}
