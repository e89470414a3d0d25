/** `policy.json`: the most that an administrator, or the user, lets any project have. */
import * as z from "zod/mini";
import { TRUST_MODES } from "./entry.js";
import { parse } from "./schema/validate.js";
import { type KeyPath, readText, Source } from "./source.js";

const names = z.optional(z.array(z.string().check(z.regex(/\S/, "This may not be blank."))));

const ceilingSchema = z.strictObject({
  $schema: z.optional(z.string()),
  version: z.optional(z.literal(1)),
  maxTrust: z.optional(z.enum(TRUST_MODES)),
  unsandboxed: z.optional(z.boolean()),
  network: z.optional(z.strictObject({ allow: names, deny: names })),
  packages: z.optional(z.strictObject({ allow: names, deny: names })),
  tools: z.optional(z.strictObject({ deny: names })),
});

export type WrittenCeiling = z.infer<typeof ceilingSchema> & { readonly file: string; place(path: KeyPath): string };

/** Undefined only if there is no such file. One that cannot be understood is an error, never an absent limit. */
export function loadCeiling(file: string): WrittenCeiling | undefined {
  const text = readText(file);
  if (text === undefined) return undefined;
  const source = new Source(file, text);
  if (!source.root)
    throw source.problem([], "The policy file is empty.", "Write { } for no limits, or remove the file.");
  source.refuseDuplicateKeys(source.root, []);
  const written = parse(
    ceilingSchema,
    source.value,
    (...problem) => source.problem(...problem),
    ([block]) =>
      block === undefined ? Object.keys(ceilingSchema.shape) : block === "tools" ? ["deny"] : ["allow", "deny"],
  );
  return { ...written, file, place: (path) => source.place(path) };
}
