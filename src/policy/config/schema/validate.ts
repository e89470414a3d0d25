/** Checks one entry, and says what is wrong in words that name the fix and quote no value. */
import * as z from "zod/mini";
import { closest, distance } from "../../../base/closest.js";
import type { Entry } from "../entry.js";
import { FOREIGN_PLACEHOLDER, ourSpellingOf } from "../foreign-placeholders.js";
import { expand, isFilledByProgram, isScript } from "../placeholders.js";
import type { KeyPath } from "../source.js";
import { ruleSchema } from "./limiting.js";
import { AUTH_SPELLINGS, ourKeyFor } from "./other-hosts.js";
import {
  authSchema,
  limitsSchema,
  permissionsSchema,
  projectGrantsSchema,
  remoteSchema,
  stdioSchema,
} from "./schema.js";
import { canonical, type Problem } from "./spellings.js";

export type Warn = (path: KeyPath, message: string) => void;

const keysOf = ({ shape }: { shape: object }): string[] => Object.keys(shape);

const NESTED_KEYS: Readonly<Record<string, readonly string[]>> = {
  permissions: keysOf(permissionsSchema),
  projects: keysOf(projectGrantsSchema),
  limits: keysOf(limitsSchema),
  auth: authSchema.def.options.flatMap(keysOf),
  redact: ["pii"],
};

/** If a slip in one of these were ignored, the server would run with more than its author meant. */
const SECURITY_KEYS = [
  "trustMode",
  "permissions",
  "enabled",
  "disabled",
  "limits",
  "pinTools",
  "auth",
  "redact",
  "flows",
  "labels",
];
const RESTRICTIONS_ELSEWHERE =
  /^(trust|sandbox\w*|read_?only|(disabled|enabled|exclude|include|allowed|denied|blocked)_?tools)$/i;

const ADDRESS_ELSEWHERE = /^((http|server|base)_?url|uri|endpoint|cmd|executable)$/i;

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text in quotes",
  int: "a whole number",
  number: "a number, with no quotes",
  boolean: "true or false, with no quotes",
  array: "a list, in [ ]",
};

export function validateEntry(id: string, written: Record<string, unknown>, problem: Problem, warn: Warn): Entry {
  const spelled = canonical(written, problem);
  const misnamed = Object.keys(spelled).find((key) => ADDRESS_ELSEWHERE.test(key));
  if (misnamed && spelled.command === undefined && spelled.url === undefined)
    throw problem([misnamed], "This is another agent's spelling.", ourKeyFor(misnamed) as string);
  const schema = spelled.transport === "stdio" ? stdioSchema : remoteSchema;
  const otherTransport = keysOf(schema === stdioSchema ? remoteSchema : stdioSchema);
  for (const key of Object.keys(spelled).filter((name) => !Object.hasOwn(schema.shape, name))) {
    if (otherTransport.includes(key)) warn([key], `A ${spelled.transport} server has no use for this; it is ignored.`);
    else checkUnknownKey(key, keysOf(schema), problem, warn);
  }
  const parsed = parse<z.infer<typeof schema>>(schema, { ...spelled, id }, problem);
  const entry = { ...parsed, id, name: parsed.name ?? id };
  warnOfForeignPlaceholders(entry, warn);
  return entry;
}

export function checkUnknownKey(key: string, known: readonly string[], problem: Problem, warn: Warn): void {
  const meant = SECURITY_KEYS.find(
    (name) => distance(key.slice(0, 32).toLowerCase(), name.toLowerCase()) <= (name.length > 6 ? 2 : 1),
  );
  if (meant === key) throw problem([key], "This key does not belong at this level.", "Move it; see docs/config.md.");
  const ours = ourKeyFor(key);
  if (meant) throw problem([key], "Unknown key.", ours ?? `Did you mean "${meant}"?`);
  const block = ["permissions", "limits"].find((name) => NESTED_KEYS[name]?.includes(key));
  // A plain list under "tools" is documentation in some hosts' files, and a restriction in others.
  const asList = key === "tools" ? ' A list of the tools to offer is "onlyTools" there.' : "";
  if (block)
    throw problem([key], "This would have no effect here.", `Move it inside "${block}" of a server's entry.${asList}`);
  if (RESTRICTIONS_ELSEWHERE.test(key))
    throw problem([key], "Another agent's restriction would have no effect here.", ours as string);
  const guess = closest(key, known);
  warn([key], `Unknown key; it is ignored. ${ours ?? (guess ? `Did you mean "${guess}"?` : "")}`.trim());
}

export function parse<T>(
  schema: z.ZodMiniType<T>,
  value: unknown,
  problem: Problem,
  keysAt = (path: KeyPath): readonly string[] =>
    (path[1] === "rules" ? keysOf(ruleSchema) : NESTED_KEYS[path[0] as string]) ?? [],
): T {
  const result = z.safeParse(schema, value, { reportInput: true });
  if (result.success) return result.data;
  const { issues } = result.error;
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? (issues[0] as z.core.$ZodIssue);
  const path = issue.path as KeyPath;
  const otherwise = (hint: string): string => (path[0] === "auth" ? AUTH_SPELLINGS : hint);
  switch (issue.code) {
    case "unrecognized_keys": {
      const key = issue.keys[0] as string;
      const known = keysAt(path);
      const guess = closest(
        key,
        known.filter((name) => name !== key),
      );
      throw problem(
        [...path, key],
        "Unknown key.",
        guess ? `Did you mean "${guess}"?` : otherwise(`Remove it. The keys here are ${known.join(", ")}.`),
      );
    }
    case "invalid_value":
      throw notOneOf(path, issue.input, issue.values, problem);
    case "invalid_union":
      if (path[0] !== "auth" || path[1] === "resource") throw problem(path, issue.message, "Change the value.");
      throw problem(
        path,
        'This must be one of "none", "bearerEnv", "apiKeyEnv", "oauth", "clientCredentials".',
        AUTH_SPELLINGS,
      );
    case "invalid_type":
      if (issue.input === undefined) throw problem(path, "This key is required.", `Add "${path.at(-1)}".`);
      throw problem(
        path,
        `This must be ${TYPE_NAMES[issue.expected] ?? "an object, in { }"}.`,
        otherwise("Change the value."),
      );
    case "invalid_key":
      throw problem(path, issue.issues[0]?.message ?? "This key is not valid.", "Rename or remove it.");
    default:
      throw problem(path, issue.code === "too_big" ? "This number is too large." : issue.message, "Change the value.");
  }
}

function notOneOf(path: KeyPath, input: unknown, values: readonly unknown[], problem: Problem): Error {
  const guess =
    typeof input === "string"
      ? closest(
          input,
          values.filter((value) => typeof value === "string"),
        )
      : undefined;
  const isQuoted = values.some((value) => String(value) === input);
  const choices = values.map((value) => JSON.stringify(value)).join(", ");
  return problem(
    path,
    `This must be ${values.length > 1 ? "one of " : ""}${choices}.`,
    guess ? `Did you mean "${guess}"?` : isQuoted ? "Remove the quotes." : "Change the value.",
  );
}

function warnOfForeignPlaceholders(entry: Entry, warn: Warn): void {
  const check = (path: KeyPath, text: string): void => {
    // Our placeholders are replaced first, so that a foreign one wrapped round ours is found.
    for (const placeholder of new Set(expand(text, () => "x").match(FOREIGN_PLACEHOLDER)))
      warn(
        path,
        `This holds another agent's placeholder, which is sent as literal text. ${ourSpellingOf(placeholder)}`,
      );
  };
  if (entry.transport === "stdio") {
    const line = [entry.command, ...entry.args];
    for (const key of ["command", "cwd"] as const) check([key], entry[key]);
    for (const [index, word] of entry.args.entries())
      if (!isScript(line, index + 1) && !isFilledByProgram(line, index + 1, entry.env)) check(["args", index], word);
    for (const [name, value] of Object.entries(entry.env)) check(["env", name], value);
  } else {
    check(["url"], entry.url);
    for (const [name, value] of Object.entries(entry.headers)) check(["headers", name], value);
    if (entry.auth.type === "oauth" && entry.auth.clientId?.match(FOREIGN_PLACEHOLDER))
      warn(["auth", "clientId"], "No placeholder is expanded here. Write the id itself.");
  }
  for (const key of ["read", "write"] as const)
    for (const [index, path] of (entry.permissions[key] ?? []).entries())
      if (path.match(FOREIGN_PLACEHOLDER))
        warn(
          ["permissions", key, index],
          'No placeholder is expanded here. Write "." for the project, "~" for your home.',
        );
}
