/** MCP over Streamable HTTP. The SDK's own transport would round numbers, and holds whatever a server sends. */

import { randomUUID } from "node:crypto";
import {
  type JSONRPCMessage,
  type JSONRPCRequest,
  type RequestId,
  SdkErrorCode,
  type Transport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { asGateError, GateError, isServerFailure } from "../base/errors.js";
import { readAtMost, streamEnded } from "../net/fetch.js";
import { BOUNDS, checkShape, messageTooLarge } from "./bounds.js";
import { CARRIED_BY, type Link, refusedReply, stoppedError } from "./link.js";
import { EventStream } from "./streamable/events.js";
import { noAnswerIn, notMcp, sessionExpired, statusError } from "./streamable/failures.js";
import { listen, resume } from "./streamable/reopening.js";
import { EVENT_STREAM, type HttpLinkOptions, HttpSession, type Incoming } from "./streamable/session.js";
import { parseMessages, ReplyIds } from "./wire.js";

export type { Credentials, HttpLinkOptions } from "./streamable/session.js";

/** How long a response may stay open after it has served its purpose, and how long a goodbye may take. */
const LINGER_MS = 1_000;
const DRAINED_BYTES = 64 * 1024;
const SESSION_CHECK_MS = 5_000;

export class HttpLink implements Link, Transport {
  readonly transport: Transport = this;
  readonly hasPerRequestStream = true;
  onmessage?: Transport["onmessage"];
  onclose?: () => void;

  readonly #endpoint: HttpLinkOptions;
  readonly #session: HttpSession;
  readonly #unanswered = new Map<RequestId, AbortController>();
  /** The messages on their way that want no answer. */
  readonly #notices = new Set<AbortController>();
  readonly #closed = new AbortController();
  readonly #ids = new ReplyIds();
  #closing: Promise<void> | undefined;
  #listening = false;
  #sessionLost = false;

  constructor(endpoint: HttpLinkOptions) {
    this.#endpoint = endpoint;
    this.#session = new HttpSession(endpoint);
  }

  async start(): Promise<void> {}

  setProtocolVersion(version: string): void {
    this.#session.protocolVersion = version;
  }

  async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (this.#closing) throw stoppedError();
    if (!("method" in message)) return this.#tell(message);
    if ("id" in message) return this.#request(message, options);
    if (message.method === "notifications/cancelled") this.#release(message.params?.requestId as RequestId);
    await this.#tell(message);
    if (message.method === "notifications/initialized") void this.#listen();
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      const late = AbortSignal.timeout(LINGER_MS);
      const gaveUp = new Promise((resolve) => late.addEventListener("abort", resolve));
      await Promise.race([this.#session.end(late).catch(() => {}), gaveUp]);
      this.onclose?.();
      for (const controller of [this.#closed, ...this.#unanswered.values(), ...this.#notices]) controller.abort();
      this.#endpoint.http.close();
    })();
    return this.#closing;
  }

  async explain(error: unknown): Promise<GateError | undefined> {
    return explainHttp(error);
  }

  async #request(request: JSONRPCRequest, options: TransportSendOptions | undefined): Promise<void> {
    if (this.#sessionLost) throw sessionExpired(400);
    checkRoom(this.#unanswered.size);
    const { id, method } = request;
    const controller = new AbortController();
    this.#unanswered.set(id, controller);
    options?.requestSignal?.addEventListener("abort", () => this.#release(id, 0));
    try {
      await this.#exchange(request, controller.signal, options);
    } catch (error) {
      if (!this.#unanswered.delete(id)) return;
      if (method !== "server/discover" || holdsForAnyRequest(asGateError(error))) throw error;
      // Older servers choke on the probe in every way. To an error reply, the SDK falls back to `initialize`.
      this.onmessage?.(refusedReply(id, asGateError(error)));
    }
  }

  /** Throws unless the request was answered, or its answer can still come on the idle stream. */
  async #exchange(
    request: JSONRPCRequest,
    signal: AbortSignal,
    { headers, relatedRequestId }: TransportSendOptions = {},
  ): Promise<void> {
    const { id } = request;
    const awaited = (): boolean => this.#unanswered.has(id);
    const outcome = await this.#session.post(request, signal, headers);
    if (!outcome.incoming) return this.#refused(request, outcome.status, outcome.text);
    // A response belongs to one request. An error with no id answers it. So does a reply that has the id
    // as a string, if no exact reply comes.
    let nearest: JSONRPCMessage | undefined;
    const deliver = (message: JSONRPCMessage): void => {
      if (!("method" in message) && message.id === String(id)) nearest = { ...message, id };
      if ("method" in message) Object.assign(message, { [CARRIED_BY]: relatedRequestId });
      this.#deliver("error" in message && message.id == null ? { ...message, id } : message);
    };
    const settleForNearest = (): void => void (nearest && awaited() && this.#deliver(nearest));

    let why: () => GateError;
    if (outcome.type === EVENT_STREAM) {
      const stream = new EventStream(this.#endpoint.messageLimit, deliver);
      await stream.read(outcome.incoming);
      settleForNearest();
      await resume(this.#session, stream, signal, awaited);
      why = () => (stream.garbled ? notMcp("a malformed event stream") : streamEnded());
    } else {
      const text = await this.#readWhole(outcome.incoming, outcome.type);
      for (const message of parseMessages(text)) deliver(message);
      settleForNearest();
      why = () => (text === "" ? streamEnded() : noAnswerIn(outcome.type));
    }
    if (awaited() && !(outcome.status === 202 && this.#listening)) throw why();
  }

  async #readWhole(incoming: Incoming, type: string): Promise<string> {
    const limit = this.#endpoint.messageLimit;
    const json = await readAtMost(incoming, limit);
    if (!json) throw type === "application/json" ? messageTooLarge(limit) : noAnswerIn(type);
    const excess = checkShape(json, limit);
    if (excess) throw excess;
    return json.toString();
  }

  async #refused({ id, method }: JSONRPCRequest, status: number, text: string): Promise<void> {
    if (this.#session.id && status === 404) throw sessionExpired(status);
    if (this.#session.id && status === 400) await this.#checkSession();
    const [reply] = parseMessages(text);
    if (!reply || !("error" in reply) || (String(reply.id) !== String(id) && method !== "server/discover"))
      throw statusError(status, text);
    this.#deliver({ ...reply, id });
  }

  /**
   * Many servers answer 400 to a session that they have forgotten, but a 400 does not say that a call did not run.
   * So that call fails, and if a ping fares no better, the next one opens a new session before it is sent.
   */
  async #checkSession(): Promise<void> {
    const ping = { jsonrpc: "2.0", id: `ping:${randomUUID()}`, method: "ping" } as const;
    const outcome = await this.#session.post(ping, AbortSignal.timeout(SESSION_CHECK_MS)).catch(() => undefined);
    outcome?.incoming?.destroy();
    if (outcome?.status === 400 || outcome?.status === 404) this.#sessionLost = true;
  }

  async #tell(message: JSONRPCMessage): Promise<void> {
    checkRoom(this.#notices.size);
    const controller = new AbortController();
    this.#notices.add(controller);
    let body: Incoming | undefined;
    try {
      const outcome = await this.#session.post(message, controller.signal);
      if (this.#session.id && outcome.status === 404) throw sessionExpired(404);
      if (!outcome.incoming) throw statusError(outcome.status, outcome.text);
      body = outcome.incoming;
    } finally {
      void drain(body, controller).then(() => this.#notices.delete(controller));
    }
  }

  async #listen(): Promise<void> {
    const stream = new EventStream(this.#endpoint.messageLimit, (message) => this.#deliver(message));
    const onGap = (): void => this.#deliver({ jsonrpc: "2.0", method: "notifications/tools/list_changed" });
    this.#listening = true;
    await listen(this.#session, stream, this.#closed.signal, onGap);
    this.#listening = false;
  }

  #deliver(received: JSONRPCMessage): void {
    const message = this.#ids.restore(received);
    if (!("method" in message) && message.id !== undefined) this.#release(message.id);
    this.onmessage?.(message);
  }

  /** A response that ends by itself leaves its connection for the next request, so it is given a moment. */
  #release(id: RequestId, afterMs = LINGER_MS): void {
    const controller = this.#unanswered.get(id);
    if (this.#unanswered.delete(id)) setTimeout(() => controller?.abort(), afterMs).unref();
  }
}

/** The SDK wraps a failure of the probe, and closes the link after any failure of the handshake. */
export function explainHttp(error: unknown): GateError | undefined {
  const { cause, code } = (error ?? {}) as { cause?: unknown; code?: unknown };
  if (error instanceof GateError) return error;
  if (cause) return explainHttp(cause);
  return code === SdkErrorCode.ConnectionClosed || code === SdkErrorCode.NotConnected ? stoppedError() : undefined;
}

/** Reading a body that means nothing frees its connection for the next request. */
export async function drain(body: Incoming | undefined, controller: AbortController): Promise<void> {
  if (!body) return;
  const timer = setTimeout(() => controller.abort(), LINGER_MS).unref();
  await readAtMost(body, DRAINED_BYTES).catch(() => {});
  clearTimeout(timer);
}

export function checkRoom(open: number): void {
  if (open < BOUNDS.openRequests) return;
  const cause = `The server is at the limit of ${BOUNDS.openRequests} unanswered requests.`;
  throw new GateError("limit_exceeded", cause, "Try again later.");
}

/** A missing login, a locked keychain or a rate limit says nothing about which protocol a server speaks. */
function holdsForAnyRequest({ code }: GateError): boolean {
  return code === "http_429" || !isServerFailure(code);
}
