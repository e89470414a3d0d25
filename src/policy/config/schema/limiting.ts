/** The keys of an entry that limit what a server does with its access: rules on arguments and requests, and labels. */
import * as z from "zod/mini";

const LABELS = ["private", "untrusted", "outward", "acts"] as const;
/** From the loosest to the strictest. */
export const FLOW_SETTINGS = ["off", "ask", "deny"] as const;

const text = z.string().check(z.regex(/\S/, "This may not be blank."));
const literal = z.union([z.string(), z.number(), z.boolean(), z.null()]);
const condition = z.union([literal, z.array(literal), z.strictObject({ under: z.union([text, z.array(text)]) })], {
  error: 'Write a value, a list of values, or { "under": "folder" }.',
});
const conditions = z
  .record(text, condition)
  .check(z.refine((named) => Object.keys(named).length > 0, "Name at least one argument."));

export const ruleSchema = z.strictObject({
  tool: text,
  when: z.optional(conditions),
  unless: z.optional(conditions),
  // biome-ignore lint/suspicious/noThenProperty: this is the key's name in the file.
  then: z.enum(["ask", "deny"]),
});

/** Only a path in its plainest form is ever let through, so a pattern in another could never match. */
const REQUEST = /^(?:[A-Z]+|\*) (?=\/)(?:\/(?!\.\.?(?:\/|$))(?:[^\s/\\?#%;*]|\*(?!\*))+)*(?:\/\*\*|\/)?$/;

export const requestsSchema = z.record(
  text,
  z.array(
    z
      .string()
      .check(
        z.regex(
          REQUEST,
          'Write a method and a path, such as "GET /repos/acme/**", with no query, and ** only at the end.',
        ),
      ),
  ),
);

const labels = z.array(z.enum(LABELS));

export const labelsSchema = z.union([labels, z.record(text, labels)], {
  error: 'Write a list of "private", "untrusted", "outward" and "acts", or an object with such a list for each tool.',
});

export type Condition = z.infer<typeof condition>;
export type ArgumentRule = z.infer<typeof ruleSchema>;
export type Label = (typeof LABELS)[number];
export type Labels = z.infer<typeof labelsSchema>;
export type FlowSetting = (typeof FLOW_SETTINGS)[number];
