/** The HTTP requests of one session, with their headers and credentials. */
import { setTimeout as sleep } from "node:timers/promises";
import { type JSONRPCMessage, PROTOCOL_VERSION_META_KEY } from "@modelcontextprotocol/client";
import { stringifyExact } from "../../base/json.js";
import { asResponse, type GuardedFetch, readAtMost } from "../../net/fetch.js";
import { BOUNDS, checkShape } from "../bounds.js";
import { Cookies } from "./cookies.js";
import { rateLimited } from "./failures.js";

export interface Credentials {
  headers(): Promise<Record<string, string>>;
  /** After a 401 or 403. Returns if the request should be sent once more, and throws otherwise. */
  rejected(response: Response, sent: Record<string, string>, again: boolean): Promise<void>;
}

export interface HttpLinkOptions {
  readonly url: URL;
  readonly http: GuardedFetch;
  readonly headers: Readonly<Record<string, string>>;
  readonly credentials: Credentials;
  readonly timeoutMs?: number;
  readonly messageLimit: number;
  onSessionId(id: string): void;
}

export type Incoming = Awaited<ReturnType<GuardedFetch["send"]>>;
type Fields = Readonly<Record<string, string>>;

/** A success comes with its body unread, and a failure with the text of its body. */
export type HttpReply =
  | { readonly status: number; readonly incoming: Incoming; readonly type: string }
  | { readonly status: number; readonly incoming?: undefined; readonly text: string };

export const EVENT_STREAM = "text/event-stream";
const ERROR_BODY_BYTES = 64 * 1024;
const MOST_RATE_LIMITED_TRIES = 5;

export class HttpSession {
  id: string | undefined;
  protocolVersion: string | undefined;
  /** For HTTP+SSE, where the server names another URL for messages. */
  postUrl: URL | undefined;
  readonly #endpoint: HttpLinkOptions;
  readonly #cookies = new Cookies();

  constructor(endpoint: HttpLinkOptions) {
    this.#endpoint = endpoint;
  }

  async post(message: JSONRPCMessage, signal: AbortSignal, more?: Fields): Promise<HttpReply> {
    const fields = {
      ...more,
      ...routingFields(message),
      "content-type": "application/json",
      accept: `application/json, ${EVENT_STREAM}`,
    };
    const outcome = await this.#send("POST", fields, signal, stringifyExact(message));
    if ("method" in message && message.method === "initialize")
      this.id = outcome.incoming && sessionIn(outcome.incoming);
    return outcome;
  }

  get(lastEventId: string, signal: AbortSignal): Promise<HttpReply> {
    return this.#send("GET", { accept: EVENT_STREAM, ...(lastEventId && { "last-event-id": lastEventId }) }, signal);
  }

  async end(signal: AbortSignal): Promise<void> {
    if (this.id) (await this.#send("DELETE", {}, signal)).incoming?.destroy();
  }

  /** A request is sent again only when the server has said that it did not act on it. */
  async #send(method: string, fields: Fields, signal: AbortSignal, body?: string): Promise<HttpReply> {
    const { url, http, credentials, messageLimit, timeoutMs = BOUNDS.silenceMs } = this.#endpoint;
    const due = Date.now() + timeoutMs;
    for (let rejections = 0, waits = 0; ; ) {
      const secret = await credentials.headers();
      const headers = new Headers(this.#endpoint.headers);
      if (this.id) headers.set("mcp-session-id", this.id);
      if (this.protocolVersion) headers.set("mcp-protocol-version", this.protocolVersion);
      for (const [name, value] of Object.entries({ ...fields, ...secret })) headers.set(name, value);
      this.#cookies.addTo(headers);
      const incoming = await http.send((method === "POST" && this.postUrl) || url, { method, headers, body, signal });
      this.#cookies.take(incoming.headersDistinct["set-cookie"]);
      const status = incoming.statusCode ?? 0;
      const session = sessionIn(incoming);
      if (session && !this.id) this.#endpoint.onSessionId(session);
      if (status < 300) return { status, incoming, type: mediaTypeOf(incoming) };

      // The status is reported even if the body cannot be read.
      const read = await readAtMost(incoming, ERROR_BODY_BYTES).catch(() => undefined);
      const text = read && !checkShape(read, messageLimit) ? read : Buffer.alloc(0);
      if (status === 401 || status === 403) {
        await credentials.rejected(asResponse(incoming, text), secret, rejections++ > 0);
      } else if (status === 429) {
        const wait = retryDelay(incoming.headers["retry-after"] ?? "");
        if (!(Date.now() + wait < due) || ++waits === MOST_RATE_LIMITED_TRIES) throw rateLimited(wait);
        await sleep(wait, undefined, { signal });
      } else {
        return { status, text: text.toString() };
      }
    }
  }
}

/** In 2026-07-28 a request repeats in headers what a proxy needs in order to route it. */
function routingFields(message: JSONRPCMessage): Fields {
  if (!("method" in message && "id" in message)) return {};
  const { method, params } = message;
  const version = params?._meta?.[PROTOCOL_VERSION_META_KEY];
  if (typeof version !== "string") return {};
  const name = params?.name;
  return {
    "mcp-protocol-version": version,
    "mcp-method": method,
    ...(typeof name === "string" && { "mcp-name": asFieldValue(name) }),
  };
}

function asFieldValue(text: string): string {
  const plain = /^[\t -~]+$/.test(text) && text === text.trim() && !/^=\?base64\?.*\?=$/.test(text);
  return plain ? text : `=?base64?${Buffer.from(text).toString("base64")}?=`;
}

function sessionIn({ headersDistinct }: Incoming): string | undefined {
  return headersDistinct["mcp-session-id"]?.[0] || undefined;
}

function mediaTypeOf({ headers }: Incoming): string {
  return headers["content-type"]?.split(/[;,]/)[0]?.trim().toLowerCase() ?? "";
}

/** NaN when the server does not say. */
function retryDelay(header: string): number {
  return /^\d+$/.test(header) ? Number(header) * 1000 : Math.max(Date.parse(header) - Date.now(), 0);
}
