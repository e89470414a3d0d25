/**
 * With no keychain, a token is left in the host's entry, as the variable that our entry names. The original of that entry
 * goes to the state directory, so it has a blank in the place of each token.
 */

import type { ProjectSecrets } from "../../auth/secrets.js";
import { GateError } from "../../base/errors.js";
import { mapValues } from "../../base/values.js";
import { findCredentials } from "../../redact/credentials.js";
import type { Secret } from "../../redact/secret.js";
import type { Found } from "../hosts/found.js";
import type { Fields } from "../import/foreign.js";
import type { Original } from "./originals.js";
import { launchOf, type Undo } from "./rewrite.js";
import { environmentOf } from "./serving.js";
import { replaced, tokensIn } from "./tokens.js";

type Tokens = Iterable<readonly [name: string, Secret]>;

export const TO_MOVE_TOKENS =
  "To move it, unlock a keychain or set a credentialHelper (docs/how-to.md), then run soba-gate protect";

/** Whether each token is in this very entry, and none would be in what is kept of it. */
export function canLeave(found: Found, tokens: ReadonlyMap<string, Secret>): boolean {
  const own = [...tokensIn(found).values()].map((secret) => secret.reveal());
  if (found.override || ![...tokens.values()].every((secret) => own.includes(secret.reveal()))) return false;
  const { original } = blanked({ original: launchOf(found.server.fields), written: {}, before: "", after: "" }, tokens);
  return tokensIn(found, original).size === 0 && findCredentials(JSON.stringify(original)).length === 0;
}

export function blanked(undo: Undo, tokens: Tokens): Undo {
  // One token may be a part of another.
  const longestFirst = [...tokens].sort(([, a], [, b]) => b.reveal().length - a.reveal().length);
  const rest = longestFirst.reduce((now, [name, secret]) => replaced(now, secret.reveal(), blankFor(name)), undo);
  const blanks = Object.fromEntries(longestFirst.map(([name]) => [name, blankFor(name)]));
  // A weak token is not recognised by itself, as the value of a variable.
  const written = mapValues(rest.written, (value, key) =>
    key === "env" || key === "environment" ? { ...(value as Fields), ...blanks } : value,
  );
  // A comment may hold another token, and an escape may hide this one. The values are enough to put the entry back.
  const text = rest.before + rest.after;
  const isClean = !text.includes("\\") && findCredentials(text).length === 0;
  return { ...rest, written, ...(!isClean && { before: "", after: "" }) };
}

/** With the tokens that `entry` has today. One that was taken out of it may have been stored by hand. */
export async function filled(undo: Undo, original: Original, entry: Fields, secrets: ProjectSecrets): Promise<Undo> {
  let whole = undo;
  for (const name of original.left ?? []) {
    const value = environmentOf(entry)[name] ?? (await secrets.get(name))?.reveal();
    if (value === undefined) {
      const cause = `The entry "${original.name}" no longer has its token, ${name}.`;
      throw new GateError("missing_variable", cause, "Write it into the entry's variables again.");
    }
    whole = replaced(whole, blankFor(name), String(value));
  }
  return whole;
}

function blankFor(name: string): string {
  return `\${ENV:${name}}`;
}
