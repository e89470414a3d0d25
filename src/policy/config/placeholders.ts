/** `${ENV:NAME}` and a leading `~/`. Each is expanded once: what a value holds is never expanded again. */
import { GateError } from "../../base/errors.js";
import { mapValues } from "../../base/values.js";
import type { Entry, RemoteEntry } from "./entry.js";
import { isHeaderValue, urlProblem } from "./schema/http.js";

const PLACEHOLDER = /\$\{(?:ENV|env):([A-Za-z_]\w*)\}/g;

/** In the query a value is data, so `&`, `#` and `+` in a key must not end or change it. */
export const SPECIAL_IN_QUERY = /([&#+\s]|%(?![0-9a-f]{2}))/gi;

export type Lookup = (name: string) => string;

export function expand(text: string, lookup: Lookup): string {
  return text.replace(PLACEHOLDER, (_, name: string) => lookup(name));
}

/** Changes the text around the placeholders. */
export function mapLiterals(text: string, change: (literal: string, offset: number) => string): string {
  let output = "";
  let position = 0;
  for (const { 0: placeholder, index } of text.matchAll(PLACEHOLDER)) {
    output += change(text.slice(position, index), position) + placeholder;
    position = index + placeholder.length;
  }
  return output + change(text.slice(position), position);
}

/** Whether a word of a command line is code for a shell or an interpreter, in which `$NAME` has its own meaning. */
export function isScript(line: readonly string[], index: number): boolean {
  const runner = /(?:^|\/)(?:(?:ba|da|z|k|a|fi|pw)?sh|cmd|node|bun|python[\d.]*|ruby|perl)(?:\.exe)?$/;
  const flag = /^(?:-[a-z]{0,4}[ce]|--eval|-Command|\/c)$/;
  return (
    flag.test(line[index - 1] ?? "") && line.slice(Math.max(index - 8, 0), index).some((word) => runner.test(word))
  );
}

/** Whether the program fills the word in from the entry's `env`, as mcp-remote does with `--header "A: ${B}"`. */
export function isFilledByProgram(line: readonly string[], index: number, env: object): boolean {
  const name = /\$\{(\w+)\}/.exec(line[index] ?? "")?.[1];
  return line[index - 1] === "--header" && name !== undefined && Object.hasOwn(env, name);
}

export function expandHome(text: string, home: string): string {
  return text === "~" || text.startsWith("~/") ? home + text.slice(1) : text;
}

export function namesIn(text: string): string[] {
  return [...text.matchAll(PLACEHOLDER)].map((match) => match[1] as string);
}

/** Every variable that starting the entry needs. */
export function variablesIn(entry: Entry): string[] {
  if (entry.transport === "stdio") {
    return [...new Set([entry.command, ...entry.args, entry.cwd, ...Object.values(entry.env)].flatMap(namesIn))];
  }
  const authVariable = authVariableOf(entry);
  const names = [entry.url, ...Object.values(entry.headers)].flatMap(namesIn);
  return [...new Set(authVariable ? [...names, authVariable] : names)];
}

export function authVariableOf({ auth }: RemoteEntry): string | undefined {
  if (auth.type === "clientCredentials") return auth.clientSecretEnv ?? auth.privateKeyEnv;
  return auth.type === "oauth" ? auth.clientSecretEnv : auth.type === "none" ? undefined : auth.env;
}

export function expandEntry<E extends Entry>(entry: E, lookup: Lookup, home: string): E {
  const checked = (isValid: (value: string) => boolean, what: string): Lookup => {
    return (name) => {
      const value = lookup(name);
      if (isValid(value)) return value;
      throw new GateError("config_invalid", `The value of ${name} holds ${what}.`, `Set ${name} again, without it.`);
    };
  };

  if (entry.transport === "stdio") {
    const value = checked((text) => !text.includes("\0"), "a NUL character");
    const word = (text: string): string => expand(expandHome(text, home), value);
    const { command, args, cwd, env } = entry;
    return { ...entry, command: word(command), args: args.map(word), cwd: word(cwd), env: mapValues(env, word) };
  }
  const value = checked(isHeaderValue, "a line break or another character that HTTP cannot carry");
  const authVariable = authVariableOf(entry);
  // A private key has line breaks, and is never sent.
  if (authVariable && !("privateKeyEnv" in entry.auth)) value(authVariable);
  const url = expandUrl(entry.url, lookup);
  const problem = urlProblem(url);
  if (problem)
    throw new GateError(
      "config_invalid",
      `The url of "${entry.id}", once expanded: ${problem}`,
      "Check its variables.",
    );
  return { ...entry, url, headers: mapValues(entry.headers, (text) => expand(text, value)) };
}

function expandUrl(url: string, lookup: Lookup): string {
  const query = url.includes("?") ? url.indexOf("?") : url.length;
  const asData: Lookup = (name) => lookup(name).replace(SPECIAL_IN_QUERY, encodeURIComponent);
  return expand(url.slice(0, query), lookup) + expand(url.slice(query), asData);
}
