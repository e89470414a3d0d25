/** A server's own requests, in either era: checked and bounded before anyone sees them, and so are the answers. */
import { setTimeout as sleep } from "node:timers/promises";
import { isSpecType, ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/client";
import { asGateError, GateError } from "../../base/errors.js";
import { BOUNDS, overLimit } from "../bounds.js";
import type { Question, Reply, Sampling, UrlQuestion } from "../messages.js";

export type ServerRequest =
  | { readonly method: "elicitation/create"; readonly params: Question | UrlQuestion }
  | { readonly method: "sampling/createMessage"; readonly params: Sampling }
  | { readonly method: "roots/list"; readonly params?: object };

export interface ServerRequestContext<Caller> {
  /** The requests that it may belong to. There is only one, wherever the protocol says which. */
  readonly callers: readonly Caller[];
  /** In 2026-07-28, its name among a result's `inputRequests`. */
  readonly key?: string;
  readonly signal: AbortSignal;
}

export type Answerer<Caller> = (request: ServerRequest, occasion: ServerRequestContext<Caller>) => Promise<object>;

const SHAPES = {
  "elicitation/create": ["ElicitRequest", "ElicitResult"],
  "sampling/createMessage": ["CreateMessageRequest", "CreateMessageResult"],
  "roots/list": ["ListRootsRequest", "ListRootsResult"],
} as const;

/** The code that MCP gives a request which the user turned down. */
const REJECTED = -1;
const TIME_TO_ADOPT_ROOTS_MS = 100;
const LONGEST_WAIT_FOR_ROOTS_MS = 2_000;

export class Questions<Caller> {
  /**
   * Pending for a moment after a server was given the roots that it asked for at its start. Requests wait for it,
   * since here the first request may be what started the server, which would otherwise not have applied them yet.
   */
  settling: Promise<unknown> | undefined;
  readonly #answerer: Answerer<Caller>;
  #pending = 0;

  constructor(answerer: Answerer<Caller>) {
    this.#answerer = answerer;
  }

  /** For a JSON-RPC request. The server learns that it was refused, and nothing of the host's own errors. */
  async reply(request: { method: string; params?: object }, occasion: ServerRequestContext<Caller>): Promise<object> {
    if (!Object.hasOwn(SHAPES, request.method))
      throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "Method not found");
    const answer = this.answer(request, occasion);
    if (request.method === "roots/list" && occasion.callers.length === 0) this.#settleAfter(answer);
    return answer.catch((thrown) => {
      const { code, message } = asGateError(thrown);
      if (code === "protocol_error") throw new ProtocolError(ProtocolErrorCode.InvalidParams, message);
      if (code === "unsupported") throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "Method not found");
      throw new ProtocolError(REJECTED, code === "limit_exceeded" ? message : "The request was not granted.");
    });
  }

  async answer(asked: unknown, occasion: ServerRequestContext<Caller>): Promise<object> {
    const { method, params } = (asked ?? {}) as ServerRequest;
    const request = { method, params } as ServerRequest;
    if (!Object.hasOwn(SHAPES, method)) throw invalid("a request of an unknown kind");
    const excess = this.#excess(request);
    if (excess && method === "elicitation/create") return { action: "decline" };
    if (excess) throw excess;
    const [requestShape, resultShape] = SHAPES[method];
    if (!isSpecType[requestShape](request)) throw invalid(`an invalid ${method} request`);
    this.#pending++;
    const result = await this.#answerer(request, occasion).finally(() => this.#pending--);
    if (!isSpecType[resultShape](result)) {
      throw new GateError(
        "usage",
        `The agent's answer to ${method} is not valid.`,
        "Report it to the agent's authors.",
      );
    }
    return params && "requestedSchema" in params ? withDefaults(result as Reply, params) : result;
  }

  #excess({ method, params }: ServerRequest): GateError | undefined {
    const limit = method === "sampling/createMessage" ? BOUNDS.samplingLength : BOUNDS.questionLength;
    if (JSON.stringify(params ?? {}).length > limit)
      return overLimit(`${method} past the limit of ${limit} characters`);
    if (this.#pending < BOUNDS.pendingQuestions) return undefined;
    return overLimit(`more than the limit of ${BOUNDS.pendingQuestions} requests at once`);
  }

  #settleAfter(answer: Promise<unknown>): void {
    const adopted = answer.catch(() => {}).then(() => sleep(TIME_TO_ADOPT_ROOTS_MS));
    this.settling ??= Promise.race([adopted, sleep(LONGEST_WAIT_FOR_ROOTS_MS, undefined, { ref: false })]).then(
      () => (this.settling = undefined),
    );
  }
}

function withDefaults(reply: Reply, { requestedSchema }: Question): Reply {
  if (reply.action !== "accept" || !reply.content) return reply;
  const { content } = reply;
  const defaults = Object.entries(requestedSchema.properties)
    .filter(([name, field]) => field.default !== undefined && content[name] === undefined)
    .map(([name, field]) => [name, field.default]);
  return { ...reply, content: { ...content, ...Object.fromEntries(defaults) } };
}

function invalid(what: string): GateError {
  return new GateError("protocol_error", `The server sent ${what}.`, "Report it to the server's authors.");
}
