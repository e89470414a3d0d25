/** The third layer: credentials that their form or their place gives away. */

import { matchAt, type Range } from "../ranges.js";
import { readsAsWords } from "../words.js";
import { isPlaceholder, looksIssued } from "./keys.js";
import { findTokens } from "./tokens.js";

/** A user name with no password is no credential: `ssh://git@host`, `https://ada%40example.com@host`. */
const USER_NAME = /^(?:[a-z][a-z._-]{0,15}\d{0,2}|[\w.+-]+%40[\w.-]+)$/i;

/** One word of a command line. */
const WORD = String.raw`(?:'([^'\n]{1,256})'|"([^"\n]{1,256})"|([^\s"'-][^\s"']{0,256}))`;

/** A short flag means a password only to some programs: `mkdir -p x`, `ssh -p 22`, `docker run -u app:app`. */
const PASSWORD_FLAGS: Readonly<Record<string, string>> = {
  "-p": "mysql|mysqldump|mysqladmin|mariadb|mariadb-dump|7z|unrar",
  "-p ": "(?:docker|podman|registry|oc|az|cf) login|mongo|mongosh|mongodump|mongorestore|cqlsh|cypher-shell",
  "-P ": "sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|zip|unzip",
  "-a ": "redis-cli|valkey-cli",
  "-w ": "ldap[a-z]{3,6}",
};
const after = (programs: string): string => String.raw`(?<=\b(?:${programs}) [^\n|;&]{0,256})`;
const FLAGS = Object.entries(PASSWORD_FLAGS).map(([flag, programs]) => `${flag}${after(programs)}`);

/** The group is the credential, and the rest is what gives it away. Each starts with fixed text, which is quick to skip to. */
const CONTEXTS: readonly { readonly pattern: RegExp; isHarmless?(value: string): boolean }[] = [
  {
    pattern: /:\/\/([^\s/?#"'<>@:]{0,256}:[^\s/"'<>]{1,512}|[^\s/?#"'<>@:]{1,512})@/dg,
    isHarmless: (value) => USER_NAME.test(value) || (/^[a-z]+$/i.test(value) && readsAsWords(value)),
  },
  { pattern: /:\/\/[^\s/?#"'<>@:[]{1,64}(?:@[\w-]{1,64}\.[\w.-]{2,64})?:(?!\d{1,5}\b)([^\s"'<>@]{1,128})@[\w[]/dg },
  // Go's MySQL driver, Oracle, and .pgpass.
  {
    pattern:
      /@(?:tcp|unix)\((?<=\w:([^\s:"']{1,128})@\w+\()|:thin:\w+\/([^\s@]{1,128})@|:5432:[\w*-]+:[\w*.@-]+:(\S+)/dg,
  },
  { pattern: new RegExp(` (?:-p ?(?<=sshpass -p ?)|${FLAGS.join("|")})${WORD}`, "dg") },
  {
    pattern: new RegExp(
      ` -(?:[a-zA-Z]{0,5}[uU]|-user|-proxy-user|a)${after("curl|https?|xh")}[ =]?` +
        String.raw`(?:'[^:'\n]{0,64}:([^'\n]{1,256})'|"[^:"\n]{0,64}:([^"\n]{1,256})"|[\w.@+/\\-]{0,64}:(?!//)([^\s"']+))`,
      "dg",
    ),
  },
  {
    pattern: / -(?:u|-user|-proxy-user)[ =]["']?(?!\d+:\d+\b)[\w.@-]{0,64}:([^\s"']+)/dg,
    isHarmless: (value) => /^[a-z/~.][a-z/._-]*$/.test(value) && readsAsWords(value),
  },
  { pattern: / -b ["']?([\w.-]{1,64}=[^"'\s]+(?:; [^"'\s]+){0,64})/dg },
  // .netrc, on one line or on several.
  {
    pattern:
      /password(?:(?<=\blogin \S{1,128}[ \t]{1,8}password)[ \t]+(\S+)|(?<=^[ \t]{1,16}password)[ \t]+(\S+)\r?$|(?<=^password) (\S*[^\sa-z.:]\S*)\r?$)/dgm,
  },
  // SQL, Redis and OpenSSL.
  { pattern: / '(?<=(?:IDENTIFIED (?:WITH \w+ )?BY|identified by|PASSWORD|with password) ')([^'\n]{1,256})'/dg },
  { pattern: /"(?:AUTH|auth)" (?:"[^"\n]{0,256}" )?"([^"\n]{1,256})"/dg },
  { pattern: /-pass\w{0,4} pass:(\S+)/dg },
  // Whoever has a webhook's URL can post to it.
  {
    pattern:
      /hook(?<=[/.](?:web)?hook)s?(?:\.[a-z.]{2,32})?\/(?:services\/|workflows\/|triggers\/)?((?:[\w@-]{1,80}\/){0,6}[\w@-]{20,}(?:\/[\w@-]+){0,4}|catch\/\d+\/\w+)(?!\.?\w)/dg,
    isHarmless: (value) => value.split("/").every(readsAsWords),
  },
  { pattern: /hooks\.slack\.com\/services\/([\w/]+)/dg },
  { pattern: /\b(?:[Bb]earer|Basic) ([\w.~+/=-]{8,})/dg, isHarmless: (value) => !looksIssued(value) },
];

const PEM_BEGIN = /-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----/g;
const PEM_END = /-----END [A-Z0-9 ]{0,40}-----/y;
const PEM_CUT_SHORT =
  /(?:\s{1,16}(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): \S+|[A-Za-z0-9+/=]+(?=[.\u2026"']|\s?$))|[A-Za-z0-9+/=]+){0,256}/y;
const LONGEST_PEM = 16 * 1024;

export function findShapes(text: string): Range[] {
  const ranges = findTokens(text);
  for (const { pattern, isHarmless } of CONTEXTS) {
    for (let match = matchAt(pattern, text, 0); match; match = pattern.exec(text)) {
      const range = match.indices?.findLast((group) => group !== undefined) as Range;
      const value = text.slice(...range);
      if (!isHarmless?.(value) && !value.includes("${") && !isPlaceholder(value)) ranges.push(range);
    }
  }
  for (const { range } of privateKeys(text)) ranges.push(range);
  return ranges;
}

/** Where a private key has begun that may yet end; else the text's length. */
export function unfinishedKeyAt(text: string): number {
  const open = privateKeys(text).find(({ range, closed }) => !closed && text.length - range[0] <= LONGEST_PEM + 64);
  return open?.range[0] ?? text.length;
}

function privateKeys(text: string): { range: Range; closed: boolean }[] {
  const keys: { range: Range; closed: boolean }[] = [];
  let nextEnd = 0;
  for (let begin = matchAt(PEM_BEGIN, text, 0); begin; begin = PEM_BEGIN.exec(text)) {
    const body = PEM_BEGIN.lastIndex;
    if (nextEnd >= 0 && nextEnd < body) nextEnd = text.indexOf("-----END ", body);
    const footer = nextEnd >= 0 && nextEnd - begin.index <= LONGEST_PEM ? matchAt(PEM_END, text, nextEnd) : null;
    const end = footer ? nextEnd + footer[0].length : body + (matchAt(PEM_CUT_SHORT, text, body)?.[0].length ?? 0);
    keys.push({ range: [begin.index, end], closed: footer !== null });
    PEM_BEGIN.lastIndex = end;
  }
  return keys;
}
