/** The third layer: credentials that say what they are. There is no rule on length or entropy alone. */
import { looksIssued } from "./keys.js";
import { matchAt, type Range } from "./ranges.js";

const TOKENS: Readonly<Record<string, string>> = {
  github: String.raw`gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}`,
  gitlab: String.raw`gl(?:pat|dt|rt|ptt|cbt|oas|ft|soat|imt|agent)-[\w-]{16,}(?:\.[\w-]+){0,2}`,
  slack: String.raw`xox[a-z](?:\.xox[a-z])?-[\w-]{10,}|xapp-\d-[\w-]{10,}`,
  openAiAndAnthropic: String.raw`sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,})`,
  aws: String.raw`A[KS]IA[A-Z0-9]{16}\b`,
  google: String.raw`AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{30,}|4/0A[\w-]{30,}`,
  stripe: `[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/=]{16,}`,
  npm: "npm_[A-Za-z0-9]{30,}",
  huggingFace: "hf_[A-Za-z0-9]{30,}",
  sendGrid: String.raw`SG\.[\w-]{16,64}\.[\w-]{16,}`,
  linear: "lin_(?:api|oauth)_[A-Za-z0-9]{20,}",
  jwt: String.raw`(?<!-)eyJ[\w-]{8,}\.[\w-]*(?:\.[\w-]+){0,3}`,
};

/** A user name with no password is no credential: `ssh://git@host`. */
const USER_NAME = /^[a-z][a-z._-]{0,15}\d{0,2}$/i;

/** The group is the credential, and the rest is what gives it away. Each starts with fixed text, which is quick to skip to. */
const CONTEXTS: readonly { readonly pattern: RegExp; isHarmless?(value: string): boolean }[] = [
  {
    pattern: /:\/\/([^\s/?#"'<>@:]{0,256}:[^\s/"'<>]{1,512}|[^\s/?#"'<>@:]{1,512})@/dg,
    isHarmless: (value) => USER_NAME.test(value),
  },
  { pattern: /:\/\/[^\s/?#"'<>@:[]{1,64}:(?!\d{1,5}\b)([^\s"'<>@]{1,128})@[\w[]/dg },
  { pattern: / -(?:u|-user|-proxy-user)[ =]["']?(?!\d+:\d+\b)[\w.@-]{0,64}:([^\s"']+)/dg },
  { pattern: / -b ["']?([\w.-]{1,64}=[^"'\s]+(?:; [^"'\s]+){0,64})/dg },
  { pattern: /hooks\.slack\.com\/services\/([\w/]+)/dg },
  { pattern: /\b(?:[Bb]earer|Basic) ([\w.~+/=-]{8,})/dg, isHarmless: (value) => !looksIssued(value) },
];

const TOKEN = new RegExp(String.raw`\b(?:${Object.values(TOKENS).join("|")})`, "g");

const PEM_BEGIN = /-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----/g;
const PEM_END = /-----END [A-Z0-9 ]{0,40}-----/y;
const PEM_CUT_SHORT =
  /(?:\s{1,16}(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): \S+|[A-Za-z0-9+/=]+(?=[.\u2026"']|\s?$))|[A-Za-z0-9+/=]+){0,256}/y;
const LONGEST_PEM = 16 * 1024;

export function findShapes(text: string): Range[] {
  const ranges: Range[] = [];
  for (let token = matchAt(TOKEN, text, 0); token; token = TOKEN.exec(text))
    ranges.push([token.index, TOKEN.lastIndex]);
  for (const { pattern, isHarmless } of CONTEXTS) {
    for (let match = matchAt(pattern, text, 0); match; match = pattern.exec(text)) {
      const value = match[1] as string;
      if (!isHarmless?.(value) && !value.includes("${")) ranges.push(match.indices?.[1] as Range);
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
