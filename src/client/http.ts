/** MCP over Streamable HTTP: the SDK's transport, on a fetch that adds credentials, bounds, and a name for each failure. */
import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import {
  type JSONRPCMessage,
  type RequestId,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Transport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { GateError, messageOf } from "../errors.js";
import { asResponse, type GuardedFetch, type Outgoing, readAtMost, streamEnded } from "../net/fetch.js";
import { BOUNDS, checkShape, messageTooLarge } from "./bounds.js";
import { type Link, refusedReply } from "./link.js";
import { boundedEvents, malformedSse } from "./sse.js";

export interface Credentials {
  headers(): Promise<Record<string, string>>;
  /** After a 401 or 403. Returns if the request should be sent once more, and throws otherwise. */
  rejected(response: Response, sent: Record<string, string>, again: boolean): Promise<void>;
}

export interface Endpoint {
  readonly url: URL;
  readonly http: GuardedFetch;
  readonly headers: Readonly<Record<string, string>>;
  readonly credentials: Credentials;
  readonly timeoutMs?: number;
  readonly messageLimit: number;
  onSessionId(id: string): void;
}

const ERROR_BODY_BYTES = 64 * 1024;
const MOST_RATE_LIMITED_TRIES = 5;
const SHORTEST_RECONNECT_MS = 100;
/** How long a stream may stay open after its answer, and how long a goodbye may take. */
const LINGER_MS = 1_000;

export class HttpLink implements Link, Transport {
  readonly transport: Transport = this;
  readonly hasPerRequestStream = true;
  onmessage?: Transport["onmessage"];
  onclose?: () => void;

  readonly #endpoint: Endpoint;
  readonly #sdk: StreamableHTTPClientTransport;
  readonly #open = new Map<RequestId | symbol, AbortController>();
  #closed = false;
  /** Whether an event since the last message was not JSON-RPC. */
  #garbled = false;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
    this.#sdk = new StreamableHTTPClientTransport(endpoint.url, {
      fetch: (_url, init) => this.#fetch(init as Outgoing),
      reconnectionOptions: {
        initialReconnectionDelay: 200,
        reconnectionDelayGrowFactor: 2,
        maxReconnectionDelay: 5_000,
        maxRetries: 2,
      },
      reconnectionScheduler: (reconnect, delay) => {
        const timer = setTimeout(reconnect, Math.min(Math.max(delay, SHORTEST_RECONNECT_MS), 60_000)).unref();
        return () => clearTimeout(timer);
      },
    });
    this.#sdk.onmessage = (message) => this.#deliver(message);
    this.#sdk.onerror = ({ name }) => (this.#garbled ||= name === "SyntaxError" || name === "ZodError");
    this.#sdk.onclose = () => this.onclose?.();
  }

  start(): Promise<void> {
    return this.#sdk.start();
  }

  setProtocolVersion(version: string): void {
    this.#sdk.setProtocolVersion(version);
  }

  async send(message: JSONRPCMessage, options?: TransportSendOptions): Promise<void> {
    const isRequest = "method" in message && "id" in message;
    if ("method" in message && message.method === "notifications/cancelled")
      this.#release(message.params?.requestId as RequestId);
    if (this.#open.size >= BOUNDS.openRequests) {
      throw new GateError(
        "limit_exceeded",
        `The server is at the limit of ${BOUNDS.openRequests} unanswered requests.`,
        "Try again later.",
      );
    }
    const key = isRequest ? message.id : Symbol();
    const controller = new AbortController();
    this.#open.set(key, controller);
    options?.requestSignal?.addEventListener("abort", () => this.#release(key, 0));
    const onRequestStreamEnd = (): void => {
      const why = this.#garbled ? malformedSse("a malformed event stream") : streamEnded();
      if (isRequest) this.#deliver(refusedReply(message.id, why));
      options?.onRequestStreamEnd?.();
    };
    try {
      await this.#sdk.send(message, { ...options, requestSignal: controller.signal, onRequestStreamEnd });
      if (!isRequest) this.#open.delete(key);
    } catch (error) {
      this.#open.delete(key);
      throw error;
    }
  }

  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await Promise.race([this.#sdk.terminateSession().catch(() => {}), sleep(LINGER_MS, undefined, { ref: false })]);
    await this.#sdk.close();
    this.#endpoint.http.close();
  }

  async explain(error: unknown): Promise<GateError | undefined> {
    const { cause, data } = (error ?? {}) as { cause?: unknown; data?: { cause?: unknown } };
    if (error instanceof GateError) return error;
    if (error instanceof SdkHttpError)
      return statusError(error.status, String((error.data as { text?: unknown }).text ?? ""));
    if (cause ?? data?.cause) return this.explain(cause ?? data?.cause);
    const cutOff = this.#closed && /connection closed/i.test(messageOf(error));
    return cutOff ? new GateError("not_running", "The server was stopped.", "Start it and call again.") : undefined;
  }

  #deliver(message: JSONRPCMessage): void {
    this.#garbled = false;
    if (!("method" in message) && message.id !== undefined) this.#release(message.id);
    this.onmessage?.(message);
  }

  #release(key: RequestId | symbol, afterMs = LINGER_MS): void {
    const controller = this.#open.get(key);
    if (this.#open.delete(key)) setTimeout(() => controller?.abort(), afterMs).unref();
  }

  /** A request is sent again only when the server has said that it did not act on it. */
  async #fetch(outgoing: Outgoing): Promise<Response> {
    const { url, http, credentials, timeoutMs = 30_000 } = this.#endpoint;
    const due = Date.now() + timeoutMs;
    for (let rejections = 0, waits = 0; ; ) {
      const secret = await credentials.headers();
      const headers = new Headers(this.#endpoint.headers);
      for (const [name, value] of [...new Headers(outgoing.headers), ...Object.entries(secret)])
        headers.set(name, value);
      const incoming = await http.send(url, { ...outgoing, headers });
      const status = incoming.statusCode ?? 0;
      const session = incoming.headersDistinct["mcp-session-id"]?.[0];
      if (session && !headers.has("mcp-session-id")) this.#endpoint.onSessionId(session);
      if (status < 300) return this.#accepted(incoming, outgoing);

      const body = (await readAtMost(incoming, ERROR_BODY_BYTES)) ?? Buffer.alloc(0);
      const response = asResponse(incoming, checkShape(body, this.#endpoint.messageLimit) ? null : body);
      if (status === 401 || status === 403) {
        await credentials.rejected(response, secret, rejections++ > 0);
      } else if (status === 429) {
        const wait = retryDelay(response.headers.get("retry-after"));
        if (!(Date.now() + wait < due) || ++waits === MOST_RATE_LIMITED_TRIES) throw rateLimited(wait);
        await sleep(wait, undefined, { signal: outgoing.signal ?? undefined });
      } else if (
        headers.has("mcp-session-id") &&
        (status === 404 || (status === 400 && /session/i.test(body.toString())))
      ) {
        throw new GateError(
          "session_expired",
          `The server no longer knows this session (HTTP ${status}).`,
          "Try again; a new one is opened.",
        );
      } else {
        return response;
      }
    }
  }

  async #accepted(incoming: IncomingMessage, { body }: Outgoing): Promise<Response> {
    const limit = this.#endpoint.messageLimit;
    const sent = JSON.parse(String(body ?? "{}"));
    const id: RequestId | undefined = sent.method === undefined ? undefined : sent.id;
    const type = incoming.headers["content-type"]?.split(";")[0]?.trim().toLowerCase();
    if (type === "text/event-stream" && (id !== undefined || !body)) {
      const events = boundedEvents(incoming, limit, (why) => id !== undefined && this.#deliver(refusedReply(id, why)));
      return asResponse(incoming, Readable.toWeb(Readable.from(events, { objectMode: false })) as ReadableStream);
    }
    if (id === undefined) {
      await readAtMost(incoming, ERROR_BODY_BYTES);
      // A GET that is not a stream means what a 405 does: there is none to listen to.
      return new Response(null, { status: body ? 202 : 405 });
    }
    if (type !== "application/json" && incoming.statusCode !== 202) {
      incoming.destroy();
      throw malformedSse(type === "text/html" ? "a web page" : `content of type ${type ?? "unknown"}`);
    }
    const json = await readAtMost(incoming, limit);
    const excess = json ? checkShape(json, limit) : messageTooLarge(limit);
    if (excess) throw excess;
    return asResponse(incoming, json as Buffer);
  }
}

/** NaN when the server does not say. */
function retryDelay(header: string | null): number {
  return /^\d+$/.test(header ?? "") ? Number(header) * 1000 : Math.max(Date.parse(header ?? "") - Date.now(), 0);
}

function rateLimited(waitMs: number): GateError {
  const hint = waitMs > 0 ? `Try again in ${Math.ceil(waitMs / 1000)} seconds.` : "Try again later.";
  return new GateError("http_429", "The server is limiting our requests (HTTP 429).", hint);
}

function statusError(status: number, body: string): GateError {
  if (status === 405) return malformedSse("HTTP 405, as an old /sse endpoint or a web page does");
  if (status === 404) {
    return new GateError(
      "http_404",
      "There is no MCP endpoint at this URL (HTTP 404).",
      'Check "url". It often ends in /mcp; an old /sse endpoint will not do.',
    );
  }
  const said = /^\s*</.test(body) || body.trim() === "" ? "" : ` It said: ${body.trim()}`;
  return new GateError(
    "http_error",
    `The server answered with HTTP ${status}.${said}`,
    "Try again later, or ask the server's operator.",
  );
}
