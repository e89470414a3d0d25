/**
 * MCP over the deprecated HTTP+SSE transport, for an entry that asks for it: one stream brings all that the server says,
 * and its first event names where messages are posted. The SDK's own transport would hold whatever a server sends.
 */

import type { JSONRPCMessage, Transport } from "@modelcontextprotocol/client";
import { asGateError, GateError } from "../base/errors.js";
import { streamEnded } from "../net/fetch.js";
import { checkRoom, drain, explainHttp } from "./http.js";
import { type Link, stoppedError } from "./link.js";
import { EventStream } from "./streamable/events.js";
import { sessionExpired, statusError } from "./streamable/failures.js";
import { EVENT_STREAM, type HttpLinkOptions, HttpSession } from "./streamable/session.js";
import { ReplyIds } from "./wire.js";

export class SseLink implements Link, Transport {
  readonly transport: Transport = this;
  onmessage?: Transport["onmessage"];
  onclose?: () => void;

  readonly #endpoint: HttpLinkOptions;
  readonly #session: HttpSession;
  readonly #stream = new AbortController();
  readonly #posts = new Set<AbortController>();
  readonly #ids = new ReplyIds();
  #opened: Promise<void> | undefined;
  /** Why the stream ended, if it was not we who ended it. */
  #failure: GateError | undefined;

  constructor(endpoint: HttpLinkOptions) {
    this.#endpoint = endpoint;
    this.#session = new HttpSession(endpoint);
  }

  /** The stream is opened by the first message, so that the handshake's time limit covers it. */
  async start(): Promise<void> {}

  setProtocolVersion(version: string): void {
    this.#session.protocolVersion = version;
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.#opened ??= new Promise((resolve, reject) => this.#listen(resolve, reject));
    await this.#opened;
    if (this.#stream.signal.aborted) throw this.#failure ?? stoppedError();
    checkRoom(this.#posts.size);
    const controller = new AbortController();
    this.#posts.add(controller);
    try {
      const reply = await this.#session.post(message, controller.signal);
      if (!reply.incoming) throw reply.status === 404 ? sessionExpired(404) : statusError(reply.status, reply.text);
      await drain(reply.incoming, controller);
    } finally {
      this.#posts.delete(controller);
    }
  }

  async close(): Promise<void> {
    if (this.#stream.signal.aborted) return;
    for (const controller of [this.#stream, ...this.#posts]) controller.abort();
    this.onclose?.();
    this.#endpoint.http.close();
  }

  async explain(error: unknown): Promise<GateError | undefined> {
    return error instanceof GateError ? error : (this.#failure ?? explainHttp(error));
  }

  /** The session ends with its stream, and cannot be resumed. */
  async #listen(onOpen: () => void, onEnd: (why: GateError) => void): Promise<void> {
    const deliver = (message: JSONRPCMessage): void => this.onmessage?.(this.#ids.restore(message));
    const stream = new EventStream(this.#endpoint.messageLimit, deliver, (url) => {
      this.#session.postUrl ??= this.#postUrlIn(url);
      onOpen();
    });
    let why = streamEnded();
    try {
      const reply = await this.#session.get("", this.#stream.signal);
      if (!reply.incoming && ![400, 404, 405].includes(reply.status)) throw statusError(reply.status, reply.text);
      if (reply.incoming && reply.type === EVENT_STREAM) await stream.read(reply.incoming);
      if (!this.#session.postUrl) throw notSse();
    } catch (error) {
      why = asGateError(error);
    }
    if (!this.#stream.signal.aborted) this.#failure = why;
    onEnd(why);
    await this.close();
  }

  /** Credentials go only to the configured origin. */
  #postUrlIn(text: string): URL {
    const { url: own, onSessionId } = this.#endpoint;
    const url = URL.canParse(text, own.href) ? new URL(text, own) : undefined;
    if (url?.origin !== own.origin) {
      const cause = `The server wants its messages at ${url?.origin ?? "an invalid URL"}, which is not its own origin.`;
      throw new GateError("url_refused", cause, 'If you trust that address, put it in "url".');
    }
    for (const [name, value] of url.searchParams) if (/session/i.test(name)) onSessionId(value);
    return url;
  }
}

function notSse(): GateError {
  const hint = 'Check "url", which often ends in /sse. For a Streamable HTTP endpoint, remove "sse" from the entry.';
  return new GateError("malformed_sse", "The server did not answer as an HTTP+SSE endpoint does.", hint);
}
