/** Puts questions to the user. No prompt, a failed prompt and an answer that we do not know all mean no. */

import { GateError } from "../../base/errors.js";
import type { Reply } from "../../client/messages.js";
import type { Decision } from "../../policy/calls.js";
import type { Answer, Elicit, ElicitRequest, Prompt, PromptRequest } from "../api.js";

const PENDING_PROMPTS_PER_SERVER = 32;
const YES: ReadonlySet<unknown> = new Set<Answer>(["once", "session", "always"]);

export interface Answered extends Decision {
  readonly answer?: Answer;
}

export interface Memory {
  /** An earlier answer that settles the question. It is consulted again when the question's turn comes. */
  recall(): Decision | undefined;
  keep(answer: Answer): Promise<void>;
}

/** Somebody else who can be asked this question just now, for when the host cannot. */
type StandBy = (request: PromptRequest) => (() => Promise<Answer | undefined>) | undefined;

export class Asker {
  readonly #prompt: Prompt | undefined;
  readonly #elicit: Elicit | undefined;
  readonly #standBy: StandBy | undefined;
  readonly #pending = new Map<string, number>();
  #line: Promise<unknown> = Promise.resolve();

  constructor(prompt: Prompt | undefined, elicit: Elicit | undefined, standBy?: StandBy) {
    this.#prompt = prompt;
    this.#elicit = elicit;
    this.#standBy = standBy;
  }

  async ask(request: PromptRequest, ownPrompt: Prompt | undefined, memory?: Memory): Promise<Answered> {
    const prompt = ownPrompt ?? this.#prompt ?? this.#standBy?.(request);
    if (!prompt) return { allowed: false, by: "nobody" };
    const pending = this.#pending.get(request.server) ?? 0;
    if (pending >= PENDING_PROMPTS_PER_SERVER) {
      const cause = `"${request.server}" is at its limit of ${PENDING_PROMPTS_PER_SERVER} pending prompts.`;
      throw new GateError("limit_exceeded", cause, "Answer those first.");
    }
    const decide = async (): Promise<Answered> => {
      const earlier = memory?.recall();
      if (earlier) return earlier;
      const answer = await settle(() => prompt(request), request.signal);
      if (answer === undefined) return { allowed: false, by: "nobody" };
      if (!YES.has(answer)) return { allowed: false, by: "user" };
      await memory?.keep(answer);
      return { allowed: true, by: "user", answer };
    };
    this.#pending.set(request.server, pending + 1);
    try {
      return (await (ownPrompt ? decide() : this.#inTurn(decide, request.signal))) ?? { allowed: false, by: "nobody" };
    } finally {
      this.#pending.set(request.server, (this.#pending.get(request.server) ?? 1) - 1);
    }
  }

  async relay(request: ElicitRequest, ownElicit: Elicit | undefined): Promise<Reply> {
    const elicit = ownElicit ?? this.#elicit;
    if (!elicit) return { action: "decline" };
    const show = (): Promise<Reply | undefined> => settle(() => elicit(request), request.signal);
    return (await (ownElicit ? show() : this.#inTurn(show, request.signal))) ?? { action: "cancel" };
  }

  /** The gateway's callbacks share one screen, so an answer must never land on a question that replaced another. */
  #inTurn<T>(question: () => Promise<T>, signal: AbortSignal): Promise<T | undefined> {
    const turn = this.#line.then(question);
    this.#line = turn.catch(() => {});
    return untilAborted(turn, signal);
  }
}

async function settle<T>(question: () => T | Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  try {
    return signal.aborted ? undefined : await untilAborted(Promise.resolve(question()), signal);
  } catch {
    return undefined;
  }
}

/** Stops waiting, and gives undefined, when the signal aborts. The work itself goes on. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => resolve(undefined);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}
