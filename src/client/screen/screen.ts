/**
 * Stands between a transport and the SDK, so that the SDK sees only replies that it asked for, notifications that we
 * use, at a bounded rate, and listings that are within bounds and free of invalid tools.
 */
import {
  isJSONRPCResultResponse,
  type JSONRPCMessage,
  type JSONRPCRequest,
  type MessageExtraInfo,
  type RequestId,
  type Transport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { isRecord } from "../../config/values.js";
import { asGateError, GateError } from "../../errors.js";
import { BOUNDS } from "../bounds.js";
import { refusedReply } from "../link.js";
import { Dialect } from "./dialect.js";
import { ListingScreen } from "./listing.js";
import { ProgressScreen } from "./progress.js";
import { RateLimit } from "./rate.js";

const PASSED_NOTIFICATIONS = new Set(["notifications/cancelled", "notifications/subscriptions/acknowledged"]);

export class Screen implements Transport {
  onmessage?: Transport["onmessage"];
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onToolsChanged?: () => void;
  /** Whether `server/discover` got any reply, however late. */
  probeAnswered = false;
  listing = new ListingScreen();
  readonly progress = new ProgressScreen();

  readonly #inner: Transport;
  readonly #dialect = new Dialect();
  readonly #pending = new Map<RequestId | undefined, string>();
  readonly #notifications = new RateLimit(BOUNDS.notificationsPerSecond);
  readonly #requests = new RateLimit(BOUNDS.requestsPerSecond);
  readonly #briefReplies = new RateLimit(BOUNDS.briefRepliesPerSecond);

  constructor(inner: Transport, local: boolean) {
    this.#inner = inner;
    inner.onmessage = (message, extra) => this.#receive(message, extra);
    inner.onclose = () => this.onclose?.();
    inner.onerror = (error) => this.onerror?.(error);
    // The SDK takes a transport for stdio when it has these two properties.
    if (local) Object.assign(this, { pid: undefined, stderr: undefined });
  }

  get hasPerRequestStream(): boolean | undefined {
    return this.#inner.hasPerRequestStream;
  }

  setProtocolVersion(version: string): void {
    this.#inner.setProtocolVersion?.(version);
  }

  start(): Promise<void> {
    return this.#inner.start();
  }

  close(): Promise<void> {
    return this.#inner.close();
  }

  async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    if (!("method" in message)) return this.#inner.send(message, options);
    if (!("id" in message)) {
      if (message.method === "notifications/cancelled") this.#pending.delete(message.params?.requestId as RequestId);
      return this.#inner.send(message, options);
    }
    this.#expectReplyTo(message, options?.requestSignal);
    try {
      await this.#inner.send(message, options);
    } catch (error) {
      this.#pending.delete(message.id);
      throw error;
    }
  }

  #expectReplyTo({ id, method, params }: JSONRPCRequest, signal: AbortSignal | undefined): void {
    if (method === "tools/list" && params?.cursor === undefined) this.listing = new ListingScreen();
    this.#pending.set(id, method);
    signal?.addEventListener("abort", () => this.#pending.delete(id));
  }

  #receive(message: JSONRPCMessage, extra: MessageExtraInfo | undefined): void {
    if (!("method" in message)) {
      const refusal = "error" in message ? message.error?.data : undefined;
      if (refusal instanceof GateError && message.id === undefined) {
        for (const id of [...this.#pending.keys()]) this.#reply(refusedReply(id, refusal), id, extra);
      } else {
        this.#reply(message, message.id, extra);
      }
    } else if ("id" in message) {
      if (this.#requests.admits()) this.onmessage?.(message, extra);
      else if (this.#briefReplies.admits()) this.#inner.send(briefReply(message)).catch(() => {});
    } else if (message.method === "notifications/progress") {
      if (isRecord(message.params)) this.progress.receive(message.params);
    } else if (message.method === "notifications/tools/list_changed") {
      this.onToolsChanged?.();
    } else if (PASSED_NOTIFICATIONS.has(message.method) && this.#notifications.admits()) {
      this.onmessage?.(message, extra);
    }
  }

  #reply(message: JSONRPCMessage, id: RequestId | undefined, extra: MessageExtraInfo | undefined): void {
    const method = this.#pending.get(id);
    if (method === undefined) return;
    this.#pending.delete(id);
    if (method === "server/discover") this.probeAnswered = true;
    let screened: JSONRPCMessage;
    try {
      screened = this.#screenReply(method, id as RequestId, message);
    } catch (error) {
      screened = refusedReply(id, asGateError(error));
    }
    this.onmessage?.(screened, extra);
  }

  /** Rebuilds the envelope: the SDK ignores one with a stray member, and the call would hang until its timeout. */
  #screenReply(method: string, id: RequestId, reply: object): JSONRPCMessage {
    const { result, error } = reply as { result?: unknown; error?: { code?: unknown; message?: unknown } };
    if (error) {
      const code = Number.isSafeInteger(error.code) ? (error.code as number) : -32603;
      const message = typeof error.message === "string" ? error.message : JSON.stringify(error);
      return { jsonrpc: "2.0", id, error: { code, message, data: (error as { data?: unknown }).data } };
    }
    // The SDK would ignore this too: a result whose `_meta` is not an object, say.
    if (!isRecord(result) || !isJSONRPCResultResponse({ jsonrpc: "2.0", id, result })) {
      throw new GateError(
        "protocol_error",
        `The reply to ${method} has no valid result.`,
        "Report it to the server's authors.",
      );
    }
    if (method === "tools/list") this.listing.expiresIn(result.ttlMs);
    const standard = this.#dialect.standardise(method, result);
    return { jsonrpc: "2.0", id, result: method === "tools/list" ? this.listing.page(standard) : standard };
  }
}

/** For a request past the rate limit, whose sender would otherwise wait for ever. */
function briefReply({ id, method }: JSONRPCRequest): JSONRPCMessage {
  if (method === "ping") return { jsonrpc: "2.0", id, result: {} };
  return { jsonrpc: "2.0", id, error: { code: -32603, message: "Too many requests. Try again in a second." } };
}
