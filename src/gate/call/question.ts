/** The question about one request, and the earlier answers that settle it. */

import { digestOf } from "../../base/digest.js";
import type { Decision, Ruling } from "../../policy/calls.js";
import { FLOWS } from "../../policy/limiting/flows.js";
import { recipientsIn } from "../../policy/limiting/recipients.js";
import { leavesOf } from "../../redact/layout.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import type { CallOptions } from "../api.js";
import type { Approved } from "../approval/approved.js";
import type { Sightings } from "../flows/sightings.js";
import type { Asker, Memory } from "../prompts/asker.js";
import { callPrompt } from "../prompts/call-prompt.js";
import { questionKey } from "../prompts/wording.js";
import type { Case } from "./judge.js";

export interface Answering extends Pick<CallOptions, "signal" | "prompt"> {
  /**
   * Who has already said yes to this request's prompt: `--yes`, or a host that does its own asking. It is read
   * again when the question's turn comes.
   */
  readonly answeredBy?: "flag" | "host";
}

interface QuestionParts {
  readonly approved: Approved;
  readonly asker: Asker;
  readonly sanitizer: Sanitizer;
  readonly sightings: Sightings;
}

interface Question extends Case {
  readonly ruling: Ruling;
  /** Whether the tool only fetches, so that a whole site is one recipient. */
  readonly bySite: boolean;
}

export async function askAbout(parts: QuestionParts, question: Question, answering: Answering): Promise<Decision> {
  const { asker, sanitizer, sightings } = parts;
  const { proposal, request, item, ruling, bySite } = question;
  const memory = memoryOf(parts, question, answering);
  const earlier = memory.recall();
  if (earlier) return earlier;
  const { rule, caughtBy } = ruling;
  const about = { ...request, name: item?.name, rule, caughtBy, bySite, sightingIn: sightings.finder() };
  return asker.ask(callPrompt(proposal, about, sanitizer, answering.signal), answering.prompt, memory);
}

function memoryOf({ approved, sanitizer }: QuestionParts, question: Question, answering: Answering): Memory {
  const { request, item, ruling, bySite } = question;
  // An answer covers only the rules that were shown with it. It is stored, and a rule may quote a token.
  const shownRules = sanitizer.account(ruling.caughtBy ?? []);
  const key = [questionKey(request, item?.pin(), sanitizer), ...shownRules].join(", despite ");
  const forTool = approved.memoryOf(key);
  const forRecipient = approved.memoryOf(
    `${key} to ${digestOf(recipientsIn(leavesOf(request.arguments), bySite).sort())}`,
  );
  return {
    recall() {
      const { answeredBy } = answering;
      // A host's own prompt cannot tell the user which results led here.
      const isAnswered = answeredBy === "flag" || (answeredBy && !ruling.caughtBy?.includes(FLOWS));
      return isAnswered ? { allowed: true, by: answeredBy } : (forTool.recall() ?? forRecipient.recall());
    },
    keep: (answer) => (answer === "recipient" ? forRecipient.keep("session") : forTool.keep(answer)),
  };
}
