/** The gateway's own prompts in a terminal. A stray Enter always means no. */
import { confirm, isCancel, password, select } from "@clack/prompts";
import type { Answer, PromptRequest } from "../api.js";
import { abortedError } from "../client/deadline.js";
import { framed, paint } from "./layout.js";

const output = process.stderr;

export async function askInTerminal(request: PromptRequest, text = request.text): Promise<Answer> {
  const { kind, title, signal } = request;
  output.write(`\n${framed(`${paint("bold", "soba-gate permission", output)}\n${text}`, "┃  ", "yellow")}\n`);
  if (kind === "approve" || kind === "pins") return (await agreed(title)) ? "always" : "deny";
  const choice = await select<Answer | "full">({
    message: title,
    options: [
      { value: "deny", label: "Deny" },
      { value: "once", label: "Allow once" },
      { value: "session", label: "Allow for this session" },
      { value: "always", label: `Always allow this${subjectOf(request)}` },
      ...(text === request.fullText ? [] : [{ value: "full" as const, label: "Show every value in full" }]),
    ],
    output,
    signal,
  });
  if (choice === "full") return askInTerminal(request, request.fullText);
  return isCancel(choice) ? "deny" : choice;
}

function subjectOf(request: PromptRequest): string {
  if (request.kind !== "call") return " host";
  return request.method === undefined ? " tool" : request.method.startsWith("sampling/") ? " server to use it" : "";
}

export async function agreed(message: string): Promise<boolean> {
  return (await confirm({ message, initialValue: false, output })) === true;
}

export async function askForSecret(name: string): Promise<string> {
  const value = await password({ message: `Value of ${name}`, output });
  if (isCancel(value)) throw abortedError();
  return value;
}
