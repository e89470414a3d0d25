/** Resolves an approved entry's placeholders, and tells the redactor every credential before anything can print it. */
import type { Entry } from "../config/entry.js";
import { authVariableOf, expandEntry, variablesIn } from "../config/placeholders.js";
import { GateError } from "../errors.js";
import { credentialsIn, isCredential } from "../redact/credentials.js";
import type { Redactor } from "../redact/redactor.js";
import { Secret } from "../redact/secret.js";
import type { Context } from "./context.js";

export interface Resolved<E extends Entry = Entry> {
  readonly written: E;
  readonly entry: E;
  /** The value of a variable that the entry names, such as `auth.env`. */
  variable(name: string): Secret;
}

export async function resolveVariables<E extends Entry>(unexpanded: E, context: Context): Promise<Resolved<E>> {
  const values = new Map<string, Secret>();
  for (const name of variablesIn(unexpanded)) values.set(name, await lookUp(name, context));
  const variable = (name: string): Secret => values.get(name) ?? missing(name);
  const entry = expandEntry(unexpanded, (name) => variable(name).reveal(), context.places.home);
  const resolved = { written: unexpanded, entry, variable };
  registerCredentials(resolved, context.redactor);
  return resolved;
}

async function lookUp(name: string, { env, secrets, redactor }: Context): Promise<Secret> {
  const exported = Object.hasOwn(env, name) ? env[name] : undefined;
  const value = exported === undefined ? ((await secrets.get(name)) ?? missing(name)) : new Secret(exported);
  if (exported === undefined || isCredential(name, exported)) redactor.add(value);
  return value;
}

export function isSet(name: string, { env, secrets }: Context): boolean {
  return Object.hasOwn(env, name) || secrets.list().includes(name);
}

export function missingVariable(name: string): GateError {
  const cause = `Required environment variable ${name} is not set.`;
  return new GateError("missing_variable", cause, `Export it, or run soba-gate secret set ${name}`);
}

function missing(name: string): never {
  throw missingVariable(name);
}

function registerCredentials({ entry, variable }: Resolved, redactor: Redactor): void {
  const named = Object.entries(entry.transport === "stdio" ? entry.env : entry.headers);
  const unnamed = entry.transport === "stdio" ? [entry.args.join(" "), ...entry.args] : [entry.url];
  for (const [name, value] of named) {
    if (isCredential(name, value) || entry.permissions.secrets?.[name]) redactor.add(value);
    if (entry.transport !== "stdio") redactor.hideInDiagnostics(value);
  }
  for (const text of [...named.map(([name, value]) => `${name}: ${value}`), ...unnamed]) {
    for (const secret of credentialsIn(text)) redactor.add(secret);
  }
  if (entry.transport === "stdio") return;
  const authVariable = authVariableOf(entry);
  if (authVariable) redactor.add(variable(authVariable));
}
