/**
 * Asking in the 2026-07-28 protocol, where a question ends the request and its answer arrives with a new one.
 *
 * The call itself waits here meanwhile. An answer counts only with the random state that its question carried, once,
 * and for the same tool and arguments. So a client cannot answer what it was never asked.
 */
import { randomUUID } from "node:crypto";
import type { Progress, Question, Reply, ToolResult } from "../../client/messages.js";
import { isRecord } from "../../config/values.js";
import { stringifyExact } from "../../json.js";
import { digestOf } from "../../policy/digest.js";
import type { AskHost } from "./questions.js";

export interface Round {
  readonly call: { readonly name: string; readonly arguments: unknown };
  readonly state: unknown;
  readonly responses: Readonly<Record<string, unknown>> | undefined;
  readonly signal: AbortSignal;
  readonly onProgress: ((progress: Progress) => void) | undefined;
}

export interface InputRequired {
  readonly resultType: "input_required";
  readonly inputRequests: Record<string, { method: "elicitation/create"; params: Question }>;
  readonly requestState: string;
}

export type Run = (ask: AskHost, signal: AbortSignal, onProgress: Round["onProgress"]) => Promise<ToolResult>;

interface Asked {
  readonly question: Question;
  answer(reply: Reply | undefined): void;
}

const KEY = "question";
export const ANSWER_MINUTES = 10;

export class Rounds {
  readonly #waiting = new Map<
    unknown,
    { digest: string; call: SuspendableCall; asked: Asked; expiry: NodeJS.Timeout }
  >();

  async play(round: Round, run: Run): Promise<ToolResult | InputRequired> {
    const call = this.#resume(round) ?? new SuspendableCall(round, run);
    const next = await call.advance(round);
    if (!("question" in next)) return next;
    const requestState = randomUUID();
    const expiry = setTimeout(() => {
      this.#waiting.delete(requestState);
      call.abandon();
    }, ANSWER_MINUTES * 60_000).unref();
    this.#waiting.set(requestState, { digest: digestOfCall(round.call), call, asked: next, expiry });
    return {
      resultType: "input_required",
      inputRequests: { [KEY]: { method: "elicitation/create", params: next.question } },
      requestState,
    };
  }

  #resume({ state, responses, call: wanted }: Round): SuspendableCall | undefined {
    const waiting = this.#waiting.get(state);
    if (!waiting) return undefined;
    this.#waiting.delete(state);
    clearTimeout(waiting.expiry);
    if (waiting.digest !== digestOfCall(wanted)) return void waiting.call.abandon();
    const reply = responses?.[KEY];
    waiting.asked.answer(isRecord(reply) ? (reply as Reply) : undefined);
    return waiting.call;
  }
}

/** With every digit of its numbers. */
function digestOfCall(call: Round["call"]): string {
  return digestOf(stringifyExact(call));
}

class SuspendableCall {
  readonly #cancel = new AbortController();
  readonly #questions: Asked[] = [];
  readonly #result: Promise<ToolResult>;
  #round: Round | undefined;
  #onQuestion = (): void => {};

  constructor(first: Round, run: Run) {
    const ask: AskHost = (question) =>
      new Promise((answer) => {
        if (this.#cancel.signal.aborted) return answer(undefined);
        this.#cancel.signal.addEventListener("abort", () => answer(undefined));
        this.#questions.push({ question, answer });
        this.#onQuestion();
      });
    this.#result = run(
      ask,
      this.#cancel.signal,
      first.onProgress && ((progress) => this.#round?.onProgress?.(progress)),
    );
  }

  async advance(round: Round): Promise<ToolResult | Asked> {
    const abandon = (): void => this.abandon();
    this.#round = round;
    round.signal.addEventListener("abort", abandon);
    const asked = new Promise<undefined>((resolve) => {
      this.#onQuestion = () => resolve(undefined);
      if (this.#questions.length > 0) resolve(undefined);
    });
    try {
      const result = await Promise.race([this.#result, asked]);
      for (const { answer } of result ? this.#questions : []) answer(undefined);
      return result ?? (this.#questions.shift() as Asked);
    } finally {
      this.#round = undefined;
      round.signal.removeEventListener("abort", abandon);
    }
  }

  abandon(): void {
    this.#cancel.abort();
  }
}
