/** A server's own question in a terminal. Every line of it carries the server's name, so it cannot pass for our prompt. */
import { confirm, isCancel, multiselect, select, text } from "@clack/prompts";
import type { Reply, UrlQuestion } from "../client/messages.js";
import type { ElicitRequest, FromServer } from "../gate/api.js";
import { printable, printableLine } from "../redact/printable.js";
import { shorten } from "../redact/sanitizer.js";
import { framed } from "./layout.js";

type Field = Readonly<Record<string, unknown>>;
type Value = string | number | boolean | string[];

const MOST_FIELDS = 50;

export async function fillInForm({ server, message, requestedSchema, signal }: ElicitRequest): Promise<Reply> {
  const common = { output: process.stderr, signal };
  const fields = Object.entries(requestedSchema.properties);
  if (fields.length > MOST_FIELDS) return { action: "decline" };
  introduce(server, "has a question. Your answers go to it.", message);
  const willing = await confirm({ ...common, message: `Answer ${server}?`, initialValue: false });
  if (willing !== true) return { action: willing === false ? "decline" : "cancel" };

  const content: Record<string, Value> = {};
  for (const [name, field] of fields) {
    const required = requestedSchema.required?.includes(name) ?? false;
    const label = [field.title ?? name, field.description].filter(Boolean).join(": ");
    const value = await askFor(field, required, { ...common, message: `${server}> ${plain(label)}` });
    if (isCancel(value)) return { action: "cancel" };
    if (value !== undefined) content[name] = value as Value;
  }
  return { action: "accept", content };
}

/** It is never opened for the user, who should see where it leads first. */
export async function offerLink({ server, message, url, signal }: UrlQuestion & FromServer): Promise<Reply> {
  introduce(server, "asks you to open a page.", message);
  process.stderr.write(`${server}> ${printableLine(url)}\n`);
  const opened = await confirm({ output: process.stderr, signal, message: "Have you opened it?", initialValue: false });
  return { action: opened === true ? "accept" : opened === false ? "decline" : "cancel" };
}

function introduce(server: string, what: string, message: string): void {
  process.stderr.write(`\nThe server "${server}" ${what}\nThis is not a soba-gate permission prompt.\n`);
  process.stderr.write(`${framed(printable(shorten(message, 1_000)).replace(/\n\s*/g, " "), `${server}> `, "dim")}\n`);
}

async function askFor(
  field: Field,
  required: boolean,
  common: { message: string },
): Promise<Value | symbol | undefined> {
  if (field.type === "boolean") return confirm({ ...common, initialValue: field.default === true });
  if (field.type === "array") {
    return multiselect({
      ...common,
      options: choicesOf((field.items ?? {}) as Field),
      initialValues: field.default as string[],
      required,
    });
  }
  const options = choicesOf(field);
  if (options.length > 0) return select({ ...common, options, initialValue: field.default as string });
  const numeric = field.type === "number" || field.type === "integer";
  const typed = await text({
    ...common,
    initialValue: field.default === undefined ? undefined : plain(field.default),
    validate: (value = "") => {
      if (value === "") return required ? "This is required." : undefined;
      const fits = field.type === "integer" ? Number.isInteger(Number(value)) : Number.isFinite(Number(value));
      return numeric && !fits ? `This must be a${field.type === "integer" ? " whole" : ""} number.` : undefined;
    },
  });
  if (typeof typed !== "string") return typed;
  return typed === "" ? undefined : numeric ? Number(typed) : typed;
}

function choicesOf(field: Field): { value: string; label: string }[] {
  const titled = (field.oneOf ?? field.anyOf ?? []) as { const: string; title?: string }[];
  const listed = ((field.enum ?? []) as string[]).map((value, index) => ({
    const: value,
    title: (field.enumNames as string[])?.[index],
  }));
  return [...titled, ...listed].map((choice) => ({ value: choice.const, label: plain(choice.title ?? choice.const) }));
}

function plain(value: unknown): string {
  return printableLine(shorten(String(value), 120));
}
