/** The gateway's prompts, and servers' own questions, as forms that a host can show. */

import type { Answer, CallOptions, PromptRequest } from "../../api.js";
import type { Question, Reply } from "../../client/messages.js";
import { printable } from "../../redact/printable.js";

export type AskHost = (question: Question, signal: AbortSignal) => Promise<Reply | undefined>;

const ANSWERS: readonly Answer[] = ["deny", "once", "session", "always"];
const IN_FULL = "show in full";

export function askingThrough(ask: AskHost): Pick<CallOptions, "prompt" | "elicit"> {
  return {
    prompt: (request) => prompt(ask, request, request.text),
    async elicit({ server, message, requestedSchema, signal }) {
      const quoted = printable(message).replace(/^/gm, "> ");
      const marked = `The server "${server}" asks this, and gets your answer. It is not a soba-gate permission prompt.\n${quoted}`;
      return (await ask({ message: marked, requestedSchema }, signal)) ?? { action: "cancel" };
    },
  };
}

async function prompt(ask: AskHost, request: PromptRequest, text: string): Promise<Answer> {
  const choices: readonly string[] = text === request.fullText ? ANSWERS : [...ANSWERS, IN_FULL];
  const reply = await ask(
    {
      message: `soba-gate: ${request.title}\n${text}`,
      requestedSchema: {
        type: "object",
        properties: { answer: { type: "string", title: "Allow it?", enum: choices, default: "deny" } },
        required: ["answer"],
      },
    },
    request.signal,
  );
  const answer = reply?.action === "accept" ? reply.content?.answer : undefined;
  if (answer === IN_FULL && choices.includes(IN_FULL)) return prompt(ask, request, request.fullText);
  return ANSWERS.find((each) => each === answer) ?? "deny";
}
