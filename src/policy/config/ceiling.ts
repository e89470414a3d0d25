/** `policy.json`: the most that an administrator, or the user, lets any project have. */

import * as z from "zod/mini";
import { readText } from "../../base/text-file.js";
import { TRUST_MODES } from "./entry.js";
import { FLOW_SETTINGS } from "./schema/limiting.js";
import { parse } from "./schema/validate.js";
import { type KeyPath, Source } from "./source.js";

const word = z.string().check(z.trim(), z.regex(/\S/, "This may not be blank."));
const names = z.optional(z.array(word));

const SOURCE = /:\/\/|^(github|gitlab|bitbucket|gist):/;
/** `left-pad@1.3.0`, `requests==2.0`, `mcp[cli]`, `alpine:3`, or two names in one string. */
const MORE_THAN_A_NAME = /[^*]@|[=<>~![,\s]|:[^/]*$/;
const packagePatterns = z.optional(
  z.array(
    word.check(
      z.refine(
        (pattern) => SOURCE.test(pattern) || !MORE_THAN_A_NAME.test(pattern),
        "This would match nothing. Give one package or image by its name, with no version or tag.",
      ),
    ),
  ),
);

const ceilingSchema = z.strictObject({
  $schema: z.optional(z.string()),
  version: z.optional(z.literal(1)),
  maxTrust: z.optional(z.enum(TRUST_MODES)),
  unsandboxed: z.optional(z.boolean()),
  flows: z.optional(z.enum(FLOW_SETTINGS)),
  network: z.optional(z.strictObject({ allow: names, deny: names })),
  packages: z.optional(z.strictObject({ allow: packagePatterns, deny: packagePatterns })),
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
