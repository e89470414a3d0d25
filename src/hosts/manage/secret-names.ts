/** Which stored secret a name means. `protect` keeps a server's `TOKEN` as `STORED_TOKEN`, and the user knows it by the first. */

import { attempt, GateError } from "../../base/errors.js";
import type { Entry } from "../../policy/config/entry.js";
import { loadConfig } from "../../policy/config/load.js";
import { namesIn, variablesIn } from "../../policy/config/placeholders.js";

export interface Scope {
  readonly user: boolean;
  readonly configFiles: readonly string[];
}

export interface Meant {
  readonly user: boolean;
  readonly variable: string;
  readonly ids: readonly string[];
}

/** Undefined if no entry uses the name. Throws if it could mean several secrets, since one server must not get another's. */
export function secretMeant(name: string, scopes: readonly Scope[]): Meant | undefined {
  const uses = scopes.flatMap(({ user, configFiles }) => {
    const entries = configFiles
      .flatMap((file) => attempt(() => loadConfig(file).servers) ?? [])
      .flatMap(({ entry }) => entry ?? []);
    return entries.flatMap((entry) => variablesFor(name, entry).map((variable) => ({ user, variable, id: entry.id })));
  });
  const direct = uses.find(({ user, variable }) => variable === name && user === scopes[0]?.user);
  const [first] = direct ? [direct] : uses;
  if (!first) return undefined;
  const same = uses.filter(({ user, variable }) => user === first.user && variable === first.variable);
  if (direct || same.length === uses.length)
    return { user: first.user, variable: first.variable, ids: same.map(({ id }) => id) };
  const choices = uses.map(
    ({ user, variable, id }) => `For ${id}: soba-gate ${user ? "--user" : "--no-user"} secret set ${variable}`,
  );
  throw new GateError("usage", `Several servers have a ${name} of their own.`, choices.join("\n"));
}

function variablesFor(name: string, entry: Entry): string[] {
  if (variablesIn(entry).includes(name)) return [name];
  // Where the secret is only a part of the value, such as the password in a URL, the name does not mean it.
  const value = entry.transport === "stdio" && Object.hasOwn(entry.env, name) ? (entry.env[name] as string) : "";
  return namesIn(value).filter((variable) => value === `\${ENV:${variable}}`);
}
