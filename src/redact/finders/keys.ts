/** Which names say that their value is a credential, and which values such a name can have without being one. */

/**
 * - `header`, `cookie`: any value, which may hold spaces.
 * - `password`: any value, even a number.
 * - `secret`: any value but a small number.
 * - `vague`: a name with everyday uses, such as `code`; only a value that no person would write, or one in a URL.
 */
export type KeyKind = "header" | "cookie" | "password" | "secret" | "vague";

/** Every name that `kindOfKey` knows holds one of these. */
export const KEY_STEMS =
  /token|secret|pass|pw|psk|key|auth|cookie|sess|sig|cred|code|verifier|assertion|jwt|ticket|sid\b|_pat\b/gi;

const KINDS: readonly (readonly [KeyKind | undefined, RegExp])[] = [
  [undefined, /(page|progress|cancellation|continuation|next|bos|eos|pad) token$|(public|pub|has|is|use|no) \w+$/],
  ["header", /(^| )(authorization|authentication)( header)?$/],
  ["cookie", /(^| )cookies?2?( header)?$/],
  [
    "password",
    /(password|passwd|passphrase|passcode)( ?\d| hash| confirmation)?$|(^| |user)(pwd|pw|psk)$| pass$|^(store|key|require|src|dest)+pass$/,
  ],
  ["secret", /(token|secret|apikey|accesskey|secretkey|privatekey|authkey)( ?\d| value| string)?$/],
  ["secret", /(^| )(credentials?|creds|jwt|verifier|auth)$| pat$|(client|saml) assertion$|secret key base$/],
  ["secret", /(session|sess) ?id$|(authorization|auth|oauth|device) code$|(amz|goog|hub) signature( 256)?$/],
  ["secret", /(api|access|secret|private|auth|licen[cs]e|encryption|signing|account|subscription) key( id)?$/],
  ["secret", /(master|client|app|application|service|role|admin|session|shared|functions|consumer|deploy) key$/],
  ["secret", /shared access signature$|client key data$|^masterauth$|pre ?shared key$/],
  [undefined, /(primary|foreign|sort|cache|partition|idempotency|object|row|routing) key$/],
  ["vague", /^code$|(^| )(key|sig|signature|session|sid|ticket|assertion|pass)$/],
  ["vague", /(token|secret|password|key) (prod|production|staging|dev|test|live|old|new|b64|base64|\d)$|api keys$/],
];

const PLACEHOLDER = /^(?:\W{0,3}|\*+|<[\w -]+>|\[REDACTED\]|(?:Bearer )?\$(?:\{[\w:]+\}?|[A-Z]+(?:_[A-Z]+)+))\.?$/;
const NOT_A_VALUE = new RegExp(
  "^(?:true|false|null|nil|none|undefined|yes|no|on|off|ok|not|is|was|has|the|a|an|to|for|in|of|or|and|must|" +
    "required|missing|expired|invalid|valid|failed|denied|empty|unset|set|unknown|string|number|boolean|error|" +
    "include|omit|same-origin|oauth|bearer|basic|enabled|disabled|success|successful|incorrect|mismatch|" +
    "redacted|filtered|hidden|masked|present|absent|bearer token)\\.?$",
  "i",
);

/** What a program or a person writes in place of a credential. */
export function isPlaceholder(value: string): boolean {
  return value.length < 80 && PLACEHOLDER.test(value);
}

/** Logs repeat their keys. Judging each anew makes redaction a third slower. */
const kinds = new Map<string, KeyKind | undefined>();

export function kindOfKey(key: string): KeyKind | undefined {
  if (key.length > 96) return undefined;
  if (kinds.size > 2_000) kinds.clear();
  // A copy: the key may be a slice, which would keep all the text around it alive.
  if (!kinds.has(key)) kinds.set(structuredClone(key), judged(key));
  return kinds.get(key);
}

function judged(key: string): KeyKind | undefined {
  const words = key
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .replace(/[\W_]+/g, " ")
    .trim()
    .toLowerCase();
  const kind = KINDS.find(([, pattern]) => pattern.test(words))?.[0];
  // By convention a variable such as STRIPE_KEY holds a credential, where a field such as mapKey does not.
  return kind === "vague" && /^[A-Z\d_]+_KEY$/.test(key) ? "secret" : kind;
}

/** Whether a field's name says that its whole value is a credential. */
export function isSecretField(key: string | undefined, value: string): boolean {
  const kind = key === undefined ? undefined : kindOfKey(key);
  return kind !== undefined && isSecretValue(key as string, kind, value);
}

export function isSecretValue(key: string, kind: KeyKind, value: string): boolean {
  if (isPlaceholder(value) || NOT_A_VALUE.test(value)) return false;
  // "pass" is also a test's result and a compiler's step.
  if (/^pass$/.test(key)) return !/^[\d.%/]*$/.test(value);
  if (kind === "vague") return looksIssued(value);
  if (kind === "password") return !(/^(old)?pwd$/i.test(key) && value.startsWith("/"));
  return !/^-?\d{1,5}(\.\d+)?$/.test(value) && !(/credentials$/i.test(key) && /^[~.]?\/.*\.\w+$/.test(value));
}

/** Whether a machine made it up: it is one word, and not a constant, a path or words joined together. */
export function looksIssued(value: string): boolean {
  if (value.length < 8 || !/^[\w.~+/=%:-]+$/.test(value) || /^[./~]|\.[a-z]{1,4}$/.test(value)) return false;
  const words = value.split(/[-_./:]|(?<=[a-z])(?=[A-Z])/);
  const readable = words.filter((word) => /^(?:[A-Z]?[a-z]{2,14}\d{0,2}|[A-Z]{1,14}\d{0,5}|\d{1,5}|v\d|)$/.test(word));
  return readable.length < words.length || words.length > value.length / 3;
}
