/**
 * Asking in the 2026-07-28 protocol, where a question ends the request and its answer arrives with a new one.
 *
 * The request itself waits here meanwhile. An answer to one of our prompts counts only with the random state that its
 * question carried, once, and for the same request. So a client cannot answer what it was never asked.
 */
import { randomUUID } from "node:crypto";
import { ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { digestOf } from "../../base/digest.js";
import { stringifyExact } from "../../base/json.js";
import { isRecord } from "../../base/values.js";
import type { Progress } from "../../client/messages.js";

export interface HostQuestion {
  readonly method: "elicitation/create" | "sampling/createMessage" | "roots/list";
  readonly params: object;
  /** A server's own name for it. Our prompts have none. */
  readonly key?: string;
}

export type AskHost = (question: HostQuestion, signal: AbortSignal) => Promise<object | undefined>;

type Responses = Readonly<Record<string, unknown>>;

export interface Round {
  /** What must be the same in every round. */
  readonly request: object;
  readonly state: unknown;
  readonly responses: Responses | undefined;
  readonly signal: AbortSignal;
  readonly onProgress: ((progress: Progress) => void) | undefined;
}

export type Run = (ask: AskHost, signal: AbortSignal, onProgress: Round["onProgress"]) => Promise<object>;

interface Asked {
  readonly question: HostQuestion;
  answer(reply: object | undefined): void;
}

interface Waiting {
  readonly digest: string;
  readonly call: SuspendableCall;
  readonly asked: ReadonlyMap<string, Asked>;
  readonly expiry: NodeJS.Timeout;
}

export const ANSWER_MINUTES = 10;

export class Rounds {
  readonly #waiting = new Map<unknown, Waiting>();

  async play(round: Round, run: Run): Promise<object> {
    const call = round.state === undefined ? new SuspendableCall(round, run) : this.#resume(round);
    const questions = await call.advance(round);
    if (questions.length === 0) return call.result;
    const asked = new Map<string, Asked>();
    for (const each of questions) {
      let key = each.question.key ?? "question";
      while (asked.has(key)) key += "+";
      asked.set(key, each);
    }
    const requestState = randomUUID();
    const expiry = setTimeout(() => {
      this.#waiting.delete(requestState);
      call.abandon();
    }, ANSWER_MINUTES * 60_000).unref();
    this.#waiting.set(requestState, { digest: digestOfRequest(round.request), call, asked, expiry });
    const requests = [...asked].map(([key, { question }]) => [
      key,
      { method: question.method, params: question.params },
    ]);
    return { resultType: "input_required", inputRequests: Object.fromEntries(requests), requestState };
  }

  #resume({ state, responses = {}, request }: Round): SuspendableCall {
    const waiting = this.#waiting.get(state);
    this.#waiting.delete(state);
    clearTimeout(waiting?.expiry);
    if (waiting?.digest !== digestOfRequest(request)) {
      waiting?.call.abandon();
      const message = "This requestState has expired, was used, or is another request's. Make the request anew.";
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
    }
    for (const [key, { answer }] of waiting.asked) answer(responseIn(responses, key));
    return waiting.call;
  }
}

function responseIn(responses: Responses, key: string): object | undefined {
  return Object.hasOwn(responses, key) && isRecord(responses[key]) ? responses[key] : undefined;
}

/** With every digit of its numbers, whatever the order of its keys. */
function digestOfRequest(request: object): string {
  const spelt = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(spelt);
    if (!isRecord(value)) return stringifyExact(value);
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, spelt(inner)]));
  };
  return digestOf(spelt(request));
}

class SuspendableCall {
  readonly result: Promise<object>;
  readonly #cancel = new AbortController();
  readonly #questions = new Set<Asked>();
  #round: Round | undefined;
  #onQuestion = (): void => {};

  constructor(first: Round, run: Run) {
    // A server needs no state, so a host may answer its questions before they are asked. Never ours, which have no key.
    const volunteered = { ...first.responses };
    const ask: AskHost = (question, needed) =>
      new Promise((answer) => {
        const early = question.key === undefined ? undefined : responseIn(volunteered, question.key);
        if (early) delete volunteered[question.key as string];
        if (early || this.#cancel.signal.aborted) return answer(early);
        const asked = { question, answer };
        this.#cancel.signal.addEventListener("abort", () => answer(undefined));
        needed.addEventListener("abort", () => this.#questions.delete(asked) && answer(undefined));
        this.#questions.add(asked);
        this.#onQuestion();
      });
    const onProgress = first.onProgress && ((progress: Progress) => this.#round?.onProgress?.(progress));
    this.result = run(ask, this.#cancel.signal, onProgress);
  }

  /**
   * Resolves with the questions for this round, or with none once there is a result. One that is still wanted goes
   * first even then, since it may be another request's.
   */
  async advance(round: Round): Promise<Asked[]> {
    const abandon = (): void => this.abandon();
    this.#round = round;
    round.signal.addEventListener("abort", abandon);
    let ended = false;
    const end = this.result.catch(() => {}).then(() => (ended = true));
    while (!ended && this.#questions.size === 0) {
      // Questions that a server asked together go out together.
      await Promise.race([end, new Promise((resolve) => (this.#onQuestion = () => void setImmediate(resolve)))]);
    }
    this.#round = undefined;
    round.signal.removeEventListener("abort", abandon);
    const questions = this.#cancel.signal.aborted ? [] : [...this.#questions];
    this.#questions.clear();
    return questions;
  }

  abandon(): void {
    this.#cancel.abort();
  }
}
