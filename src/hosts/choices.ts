/** The answers that a prompt offers, in the same words wherever it is shown. */

import type { Answer, PromptRequest } from "../gate/api.js";

export type Choice = readonly [answer: Answer, label: string];

export interface Offering {
  /** What a lasting answer is for, such as "this tool". */
  readonly subject?: string;
  readonly recipient?: string;
}

export const ANSWERS: readonly Answer[] = ["deny", "once", "recipient", "session", "always"];

export function offeringOf(request: PromptRequest): Offering {
  if (request.kind !== "call") return { subject: "this host" };
  return request.method === undefined ? { subject: "this tool", recipient: request.recipient } : {};
}

/** The first is the one that a stray Enter gives. */
export function choicesFor({ subject = "this", recipient }: Offering): Choice[] {
  return [
    ["deny", "Deny"],
    ["once", "Allow once"],
    ...(recipient ? [["recipient", `Allow ${subject} for this session, only with ${recipient}`] as const] : []),
    ["session", `Allow ${subject} for this session`],
    ["always", `Always allow ${subject}`],
  ];
}
