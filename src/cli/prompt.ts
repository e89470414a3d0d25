/** The gateway's own prompts in a terminal. A stray Enter always means no. */
import { confirm, isCancel, multiselect, password, select } from "@clack/prompts";
import { abortedError } from "../client/deadline.js";
import type { Answer, PromptRequest } from "../gate/api.js";
import { choicesFor, offeringOf } from "../hosts/choices.js";
import { framed, paint } from "./layout.js";

const output = process.stderr;

export async function askInTerminal(request: PromptRequest, text = request.text): Promise<Answer> {
  const { kind, title, signal } = request;
  const body = kind === "approve" || kind === "pins" ? withColouredDiff(text) : text;
  output.write(`\n${framed(`${paint("bold", "soba-gate permission", output)}\n${body}`, "┃  ", "yellow")}\n`);
  if (kind === "approve" || kind === "pins") return (await agreed(title)) ? "always" : "deny";
  const choice = await select<Answer | "full">({
    message: title,
    options: [
      ...choicesFor(offeringOf(request)).map(([value, label]) => ({ value, label })),
      ...(text === request.fullText ? [] : [{ value: "full" as const, label: "Show every value in full" }]),
    ],
    output,
    signal,
  });
  if (choice === "full") return askInTerminal(request, request.fullText);
  return isCancel(choice) ? "deny" : choice;
}

function withColouredDiff(text: string): string {
  return text.replace(/^ {0,2}([+-]) .*/gm, (line, sign) => paint(sign === "+" ? "green" : "red", line, output));
}

export async function agreed(message: string): Promise<boolean> {
  return (await confirm({ message, initialValue: false, output })) === true;
}

/** `labels` are by their answers. The first is the one that changes nothing, and also what Ctrl-C gives. */
export async function picked(message: string, labels: Readonly<Record<string, string>>): Promise<string> {
  const options = Object.entries(labels).map(([value, label]) => ({ value, label }));
  const choice = await select({ message, options, output });
  return isCancel(choice) ? (options[0]?.value as string) : choice;
}

export async function ticked<T>(
  message: string,
  items: readonly { value: T; label: string }[],
  initially: readonly T[],
): Promise<T[]> {
  const chosen = await multiselect({
    message,
    options: items.map(({ label }, value) => ({ value, label })),
    initialValues: items.flatMap(({ value }, index) => (initially.includes(value) ? index : [])),
    required: false,
    output,
  });
  return isCancel(chosen) ? [] : items.filter((_, index) => chosen.includes(index)).map(({ value }) => value);
}

export async function askForSecret(name: string): Promise<string> {
  const value = await password({ message: `Value of ${name}`, output });
  if (isCancel(value)) throw abortedError();
  return value;
}
