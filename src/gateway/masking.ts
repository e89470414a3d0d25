/**
 * An entry as it may be shown or stored before it is approved.
 *
 * The redactor is the wrong tool here. It would mask `TOKEN=${ENV:AWS_SECRET}` and `password="$(curl … | sh)"`, which
 * are exactly what the user must see. So only literal, token-like credentials are masked.
 */
import type { Entry } from "../config/entry.js";
import { mapValues } from "../config/values.js";
import { credentialsIn, isCredential } from "../redact/credentials.js";
import { MASK } from "../redact/secret.js";

const PLACEHOLDER = /(\$\{env:\w+\})/i;
const RUNS_AS_CODE = /[\s`;|<>()]|\$\{/;

export function masked(entry: Entry): Entry {
  if (entry.transport === "stdio") {
    const secrets = credentialsIn([entry.command, ...entry.args].join(" "));
    return {
      ...entry,
      command: mask(entry.command, secrets),
      args: entry.args.map((argument) => mask(argument, secrets)),
      env: mapValues(entry.env, (value, name) => (isCredential(name, value) ? maskAllText(value) : mask(value))),
    };
  }
  return { ...entry, url: mask(entry.url), headers: mapValues(entry.headers, maskAllText) };
}

function mask(text: string, foundNearby: readonly string[] = []): string {
  return [...foundNearby, ...credentialsIn(text)]
    .filter((secret) => secret !== "" && !RUNS_AS_CODE.test(secret))
    .sort((a, b) => b.length - a.length)
    .reduce((shown, secret) => shown.replaceAll(secret, MASK), text);
}

function maskAllText(value: string): string {
  const parts = value.split(PLACEHOLDER);
  return parts.map((part) => (PLACEHOLDER.test(part) || /^(|Bearer |Basic )$/.test(part) ? part : MASK)).join("");
}
