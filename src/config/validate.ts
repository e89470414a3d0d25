/** Checks one entry, and says what is wrong in words that name the fix and quote no value. */
import * as z from "zod/mini";
import type { Entry } from "./entry.js";
import { authSchema, limitsSchema, permissionsSchema, remoteSchema, stdioSchema } from "./schema.js";
import type { KeyPath } from "./source.js";
import { canonical, type Problem } from "./spellings.js";
import { closest, distance } from "./suggest.js";

export type Warn = (path: KeyPath, message: string) => void;

const keysOf = ({ shape }: { shape: object }): string[] => Object.keys(shape);

const NESTED_KEYS: Readonly<Record<string, readonly string[]>> = {
  permissions: keysOf(permissionsSchema),
  limits: keysOf(limitsSchema),
  auth: authSchema.def.options.flatMap(keysOf),
  redact: ["pii"],
};

/** If a slip in one of these were ignored, the server would run with more than its author meant. */
const SECURITY_KEYS = ["trustMode", "permissions", "enabled", "disabled", "limits", "pinTools", "auth", "redact"];
const RESTRICTIONS_ELSEWHERE =
  /^(trust|sandbox\w*|read_?only|(disabled|enabled|exclude|include|allowed|denied|blocked)_?tools)$/i;

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: "text in quotes",
  int: "a whole number",
  number: "a number, with no quotes",
  boolean: "true or false, with no quotes",
  array: "a list, in [ ]",
};

export function validateEntry(id: string, written: Record<string, unknown>, problem: Problem, warn: Warn): Entry {
  const spelled = canonical(written, problem);
  const schema = spelled.transport === "stdio" ? stdioSchema : remoteSchema;
  const otherTransport = keysOf(schema === stdioSchema ? remoteSchema : stdioSchema);
  for (const key of Object.keys(spelled).filter((name) => !Object.hasOwn(schema.shape, name))) {
    if (otherTransport.includes(key)) warn([key], `A ${spelled.transport} server has no use for this; it is ignored.`);
    else checkUnknownKey(key, keysOf(schema), problem, warn);
  }
  const parsed = parse<z.infer<typeof schema>>(schema, { ...spelled, id }, problem);
  const entry = { ...parsed, id, name: parsed.name ?? id };
  warnOfBarePlaceholders(entry, warn);
  return entry;
}

export function checkUnknownKey(key: string, known: readonly string[], problem: Problem, warn: Warn): void {
  const meant = SECURITY_KEYS.find(
    (name) => distance(key.slice(0, 32).toLowerCase(), name.toLowerCase()) <= (name.length > 6 ? 2 : 1),
  );
  if (meant === key) throw problem([key], "This key does not belong at this level.", "Move it; see docs/config.md.");
  if (meant) throw problem([key], "Unknown key.", `Did you mean "${meant}"?`);
  const block = ["permissions", "limits"].find((name) => NESTED_KEYS[name]?.includes(key));
  // A plain list under "tools" is documentation in some hosts' files, and a restriction in others.
  if (block) throw problem([key], "This would have no effect here.", `Move it inside "${block}" of a server's entry.`);
  if (RESTRICTIONS_ELSEWHERE.test(key)) {
    throw problem(
      [key],
      "Another host's restriction would have no effect here.",
      'Say it with "trustMode" and "permissions".',
    );
  }
  const guess = closest(key, known);
  warn([key], `Unknown key; it is ignored.${guess ? ` Did you mean "${guess}"?` : ""}`);
}

export function parse<T>(schema: z.ZodMiniType<T>, value: unknown, problem: Problem): T {
  const result = z.safeParse(schema, value, { reportInput: true });
  if (result.success) return result.data;
  const { issues } = result.error;
  const issue = issues.find(({ code }) => code === "unrecognized_keys") ?? (issues[0] as z.core.$ZodIssue);
  const path = issue.path as KeyPath;
  switch (issue.code) {
    case "unrecognized_keys": {
      const key = issue.keys[0] as string;
      const known = NESTED_KEYS[path[0] as string] ?? [];
      const guess = closest(
        key,
        known.filter((name) => name !== key),
      );
      throw problem(
        [...path, key],
        "Unknown key.",
        guess ? `Did you mean "${guess}"?` : `Remove it. The keys here are ${[...new Set(known)].join(", ")}.`,
      );
    }
    case "invalid_value":
      throw notOneOf(path, issue.input, issue.values, problem);
    case "invalid_union":
      throw notOneOf(path, undefined, ["none", "bearerEnv", "apiKeyEnv", "oauth"], problem);
    case "invalid_type":
      if (issue.input === undefined) throw problem(path, "This key is required.", `Add "${path.at(-1)}".`);
      throw problem(path, `This must be ${TYPE_NAMES[issue.expected] ?? "an object, in { }"}.`, "Change the value.");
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
  const choices = values.map((value) => JSON.stringify(value)).join(", ");
  return problem(
    path,
    `This must be ${values.length > 1 ? "one of " : ""}${choices}.`,
    guess ? `Did you mean "${guess}"?` : "Change the value.",
  );
}

/** In `args` such text is often meant for a shell that the entry runs. */
function warnOfBarePlaceholders(entry: Entry, warn: Warn): void {
  const fields = entry.transport === "stdio" ? { command: entry.command, cwd: entry.cwd } : { url: entry.url };
  const [block, values] = entry.transport === "stdio" ? ["env", entry.env] : ["headers", entry.headers];
  const texts = [
    ...Object.entries(fields).map(([key, text]) => ({ path: [key], text })),
    ...Object.entries(values).map(([key, text]) => ({ path: [block, key], text })),
  ];
  for (const { path, text } of texts) {
    const name = /\$\{([A-Za-z_]\w*)\}/.exec(text)?.[1];
    if (name) warn(path, `\${${name}} is literal text. For the variable, write \${ENV:${name}}.`);
  }
}
