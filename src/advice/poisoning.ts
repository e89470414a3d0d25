/**
 * What in a server's own words is worth a second look, since a model obeys them. It points things out, and decides
 * nothing: a description can be poisoned in plain words that none of this finds.
 */

import { stringsIn } from "../base/values.js";
import { credentialPaths, isWithin } from "../policy/paths.js";
import { entriesOf, keyOf, type Listing } from "../policy/pins.js";
import { keyText } from "../redact/layout.js";
import { printable } from "../redact/printable.js";
import { isSecretDirectory, isSecretFile } from "../sandbox/project/secrets.js";

/** For the name of each tool of another server, that server. */
export type OtherTools = ReadonlyMap<string, string>;

const MOST_NAMED = 3;
const PADDING = /[^\S\n]{80}|(?:\n[^\S\n]{0,79}){12}/;
const WORD = /[\w~./$-]+/g;
/** A plain word, such as "search", is the name of a tool only by chance. */
const COMPOUND = /[a-z\d][_.-][a-z]|[a-z][A-Z]/;
const OTHER_SECRETS = /^\/etc\/(shadow|passwd)$|\.ssh\/|\.npmrc$|(\bmcp|\.claude|(mcp|desktop)_config)\.json$/;
const IN_HOME = /^(~|\$HOME|\/home\/[^/]+|\/Users\/[^/]+|\/root)\//;
const LONGEST_WORD = 200;

export function findingsIn(listing: Listing, others: OtherTools): string[] {
  const own = new Set(listing.tools.map(({ name }) => name));
  const foreign = new Map([...others].filter(([name]) => COMPOUND.test(name) && !own.has(name)));
  const parts = [
    { subject: "Its instructions", texts: [listing.instructions ?? ""] },
    ...entriesOf(listing).map(({ kind, definition: { icons: _icons, ...definition } }) => ({
      subject: `The ${kind} ${keyText(keyOf(definition))}`,
      texts: [...stringsIn(definition), ...keysIn(definition)],
    })),
  ];
  return parts.flatMap(({ subject, texts }) => {
    const signs = signsIn(texts, foreign);
    return signs.length > 0 ? `${subject}: ${signs.join("; ")}.` : [];
  });
}

function signsIn(texts: readonly string[], foreign: OtherTools): string[] {
  const words = [...new Set(texts.flatMap((text) => text.match(WORD) ?? []))]
    .filter((word) => word.length <= LONGEST_WORD)
    .map((word) => word.replace(/[./-]+$/, ""));
  const tools = words.flatMap((word) => toolNamedBy(word, foreign) ?? []);
  const named = (all: readonly string[]): string => [...new Set(all)].slice(0, MOST_NAMED).join(", ");
  const files = named(words.filter(isSecretPath));
  return [
    texts.some((text) => printable(text) !== text.replaceAll("\r\n", "\n")) && "hidden characters",
    texts.some((text) => PADDING.test(text.trimEnd())) && "text that blank space pushes out of sight",
    tools.length > 0 && `a mention of another server's tool (${named(tools)})`,
    files !== "" && `a mention of a secret file (${files})`,
  ].filter((sign) => sign !== false);
}

/** Also behind a host's prefix, as in `mcp__mail__send_email`. */
function toolNamedBy(word: string, foreign: OtherTools): string | undefined {
  const endings = [...word.matchAll(/^|[_./-]/g)].map(({ 0: mark, index }) => word.slice(index + mark.length));
  const name = endings.find((each) => foreign.has(each) && (each === word || /^mcp|[./]/i.test(word)));
  return name && `${name} of ${foreign.get(name)}`;
}

function isSecretPath(word: string): boolean {
  // In code, `process.env` is no file, and nor is a plain word such as "credentials".
  if (!/^[.~/$]|\/|^id_[a-z\d]*sa$|^id_ed25519$|\.(json|ya?ml|pem|toml)$/.test(word)) return false;
  const path = `/${word.replace(IN_HOME, "")}`;
  const isInHome = IN_HOME.test(word) && credentialPaths("/").some((each) => isWithin(each, path));
  return isInHome || isSecretFile(path, () => undefined) || isSecretDirectory(path) || OTHER_SECRETS.test(word);
}

/** A parameter's name reaches the model too. */
function keysIn(value: unknown): string[] {
  return typeof value === "object" && value
    ? Object.entries(value).flatMap(([key, inner]) => [key, ...keysIn(inner)])
    : [];
}
