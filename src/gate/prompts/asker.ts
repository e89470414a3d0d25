/** Puts questions to the user. No prompt, a failed prompt and an answer that we do not know all mean no. */

import { untilAborted } from "../../base/abort.js";
import { GateError } from "../../base/errors.js";
import type { Reply } from "../../client/messages.js";
import type { Decision } from "../../policy/calls.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import type { Answer, Prompt, PromptRequest } from "../api.js";

const PENDING_PROMPTS_PER_SERVER = 32;

export interface Answered extends Decision {
  readonly answer?: Answer;
}

export interface Memory {
  /** An earlier answer that settles the question. It is consulted again when the question's turn comes. */
  recall(): Decision | undefined;
  keep(answer: Answer): Promise<void>;
}

/**
 * Gives the way to ask somebody other than the host, if there is anybody just now. A question is `unbidden` if a server
 * caused it while no request was running.
 */
export type FallbackPrompt = (
  request: PromptRequest,
  unbidden: boolean,
) => (() => Promise<Answer | undefined>) | undefined;

export class Asker {
  readonly #prompt: Prompt | undefined;
  readonly #fallbackPrompt: FallbackPrompt;
  readonly #sanitizer: Sanitizer;
  readonly #pending = new Map<string, number>();
  #line: Promise<unknown> = Promise.resolve();

  constructor(prompt: Prompt | undefined, fallbackPrompt: FallbackPrompt, sanitizer: Sanitizer) {
    this.#prompt = prompt;
    this.#fallbackPrompt = fallbackPrompt;
    this.#sanitizer = sanitizer;
  }

  async ask(given: PromptRequest, ownPrompt: Prompt | undefined, memory?: Memory, unbidden = false): Promise<Answered> {
    const { signal, ...words } = given;
    const request = { ...this.#sanitizer.data(words), signal } as PromptRequest;
    const prompt = ownPrompt ?? this.#prompt ?? this.#fallbackPrompt(request, unbidden);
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
      if (!yesesTo(request).includes(answer)) return { allowed: false, by: "user" };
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

  /** Shows a server's form or link. One that uses the gateway's own callback waits its turn among our prompts. */
  async relay(show: () => Reply | Promise<Reply>, signal: AbortSignal, takesTurn: boolean): Promise<Reply> {
    const shown = (): Promise<Reply | undefined> => settle(show, signal);
    return (await (takesTurn ? this.#inTurn(shown, signal) : shown())) ?? { action: "cancel" };
  }

  /** The gateway's callbacks share one screen, so an answer must never land on a question that replaced another. */
  #inTurn<T>(question: () => Promise<T>, signal: AbortSignal): Promise<T | undefined> {
    const turn = this.#line.then(question);
    this.#line = turn.catch(() => {});
    return untilAborted(turn, signal);
  }
}

function yesesTo(request: PromptRequest): Answer[] {
  return ["once", "session", "always", ...(request.kind === "call" && request.recipient ? ["recipient" as const] : [])];
}

async function settle<T>(question: () => T | Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  try {
    return signal.aborted ? undefined : await untilAborted(Promise.resolve(question()), signal);
  } catch {
    return undefined;
  }
}
