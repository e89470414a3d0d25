/**
 * Stands between a transport and the SDK, so that only methods in the table of operations cross, and the SDK sees
 * only replies that it asked for, and listings that are within bounds and free of invalid entries.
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
import { asGateError, GateError } from "../../base/errors.js";
import { isRecord } from "../../base/values.js";
import { FROM_GATEWAY, FROM_HOST, FROM_SERVER, hasRow, isListed, type ServerMethod } from "../../policy/operations.js";
import { BOUNDS } from "../bounds.js";
import { refusedReply, serverError } from "../link.js";
import { Dialect } from "./dialect.js";
import { LISTS, ListingScreen, type ListMethod } from "./listing.js";
import { ProgressScreen } from "./progress.js";
import { RateLimit } from "./rate.js";

const FOR_THE_SDK = new Set(["notifications/cancelled", "notifications/subscriptions/acknowledged"]);

export class FilteringTransport implements Transport {
  onmessage?: Transport["onmessage"];
  onclose?: () => void;
  onerror?: (error: Error) => void;
  onListChanged?: (method: ServerMethod) => void;
  onNotification?: (method: ServerMethod, params: Record<string, unknown>) => void;
  /** Whether `server/discover` got any reply, however late. */
  probeAnswered = false;
  /** The latest listing of each kind. */
  readonly listings: Partial<Record<ListMethod, ListingScreen>> = {};
  readonly progress = new ProgressScreen();

  readonly #inner: Transport;
  readonly #dialect = new Dialect();
  readonly #pending = new Map<RequestId | undefined, string>();
  readonly #notifications = new RateLimit(BOUNDS.notificationsPerSecond);
  /** Apart, so that chatter in the log cannot crowd out a cancellation or an update. */
  readonly #logs = new RateLimit(BOUNDS.notificationsPerSecond);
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
    if (!hasRow(FROM_HOST, message.method) && !isListed(FROM_GATEWAY, message.method))
      throw asGateError(`${message.method} is not in the table of operations.`);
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
    if (hasRow(LISTS, method) && params?.cursor === undefined) this.listings[method] = new ListingScreen(method);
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
    } else if (isListed(FROM_SERVER, message.method) && message.method.startsWith("notifications/")) {
      const { method, params } = message;
      if (method.endsWith("/list_changed")) this.onListChanged?.(method);
      else if (!isRecord(params)) return;
      else if (method === "notifications/progress") this.progress.receive(params);
      else if (!(method === "notifications/message" ? this.#logs : this.#notifications).admits()) return;
      else if (FOR_THE_SDK.has(method)) this.onmessage?.(message, extra);
      else this.onNotification?.(method, params);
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
      const { data } = error as { data?: unknown };
      // The SDK would rewrite some errors, and a host is to get the server's own.
      if (hasRow(FROM_HOST, method) && !(data instanceof GateError)) throw serverError({ code, message, data });
      return { jsonrpc: "2.0", id, error: { code, message, data } };
    }
    // The SDK would ignore this too: a result whose `_meta` is not an object, say.
    if (!isRecord(result) || ("_meta" in result && !isJSONRPCResultResponse({ jsonrpc: "2.0", id, result }))) {
      throw new GateError(
        "protocol_error",
        `The reply to ${method} has no valid result.`,
        "Report it to the server's authors.",
      );
    }
    const listing = hasRow(LISTS, method) ? this.listings[method] : undefined;
    listing?.expiresIn(result.ttlMs);
    const standard = this.#dialect.standardise(method, result);
    return { jsonrpc: "2.0", id, result: listing?.page(standard) ?? standard };
  }
}

/** For a request past the rate limit, whose sender would otherwise wait for ever. */
function briefReply({ id, method }: JSONRPCRequest): JSONRPCMessage {
  if (method === "ping") return { jsonrpc: "2.0", id, result: {} };
  return { jsonrpc: "2.0", id, error: { code: -32603, message: "Too many requests. Try again in a second." } };
}
