/**
 * The one way to a remote server and to the URLs that it names. The user chose the configured URL; any other was
 * supplied by a server, so it must be https and may be local or private only where the configured server is too.
 */

import { isIP } from "node:net";
import { errnoOf, GateError, messageOf } from "../base/errors.js";
import { type Zone, zoneOf } from "../policy/addresses.js";
import { admitsAddress, endpointOf } from "../policy/network.js";
import type { Admits, Dialer } from "./dial.js";
import { exchange, type Incoming, type Outgoing, type Pool, poolOf } from "./exchange.js";
import type { Connect } from "./tcp.js";
import { timeLimit } from "./time-limit.js";
import { overTls } from "./tls.js";

export type { Incoming, Outgoing };

const MOST_REDIRECTS = 5;
const SMALL_BODY_BYTES = 1024 * 1024;
const SMALL_REQUEST_MS = 30_000;
const CONNECTION_LOST = ["UND_ERR_SOCKET", "ECONNRESET", "EPIPE"];
const UNKNOWN_AUTHORITY = [
  "DEPTH_ZERO_SELF_SIGNED_CERT",
  "SELF_SIGNED_CERT_IN_CHAIN",
  "UNABLE_TO_GET_ISSUER_CERT",
  "UNABLE_TO_GET_ISSUER_CERT_LOCALLY",
  "UNABLE_TO_VERIFY_LEAF_SIGNATURE",
];
const MAY_HAVE_RUN = "The call may or may not have run: check before you repeat it.";

export class GuardedFetch {
  readonly #configured: URL;
  readonly #dial: Dialer;
  readonly #env: NodeJS.ProcessEnv;
  readonly #pools = new Map<string, Pool>();
  #homeZone: Promise<Zone> | undefined;

  constructor(configured: URL, dial: Dialer, env: NodeJS.ProcessEnv) {
    this.#configured = configured;
    this.#dial = dial;
    this.#env = env;
  }

  /** Follows redirects within the origin, where the method survives them. */
  async send(target: URL, outgoing: Outgoing): Promise<Incoming> {
    let url = target;
    for (let hops = 0; ; hops++) {
      await this.check(url);
      const incoming = await this.#once(url, outgoing);
      const { statusCode, headers } = incoming;
      if (![301, 302, 303, 307, 308].includes(statusCode) || !headers.location) return incoming;
      incoming.destroy();
      const next = URL.canParse(headers.location, url.href) ? new URL(headers.location, url) : undefined;
      const keepsMethod = statusCode >= 307 || (outgoing.method ?? "GET") === "GET";
      if (next?.origin !== url.origin || !keepsMethod || hops === MOST_REDIRECTS) {
        const cause = `${url.origin} redirected to ${next ? next.origin + next.pathname : "an invalid URL"}, which was not followed.`;
        throw new GateError("redirect_refused", cause, 'If you trust that address, put it in "url".');
      }
      url = next;
    }
  }

  /** For metadata and tokens: a whole, small response. */
  readonly fetch = async (url: string | URL, outgoing: Outgoing = {}): Promise<Response> => {
    const incoming = await this.send(new URL(url), { ...outgoing, signal: timeLimit(SMALL_REQUEST_MS) });
    const body = await readAtMost(incoming, SMALL_BODY_BYTES);
    if (body) return asResponse(incoming, body);
    throw new GateError(
      "limit_exceeded",
      `${new URL(url).origin} sent a reply over the size limit of 1 MiB.`,
      "Report it to the provider.",
    );
  };

  /** What can be told from a URL alone. Addresses are checked again as they are dialled. */
  async check(url: URL): Promise<void> {
    if (url.origin === this.#configured.origin) return;
    const [host, port] = endpointOf(url);
    const secure = url.protocol === "https:" || (url.protocol === "http:" && zoneOf(host) === "loopback");
    if (!secure || url.username || url.password) throw refusal(url, "is not a plain https URL");
    if (!admitsAddress({}, host, port, host) && !(await this.#admits(url))(host))
      throw refusal(url, "is a local or private address");
  }

  close(): void {
    for (const pool of this.#pools.values()) void pool.destroy();
  }

  /** A server may close a kept connection just as it is used again. Only a GET is safe to repeat then. */
  async #once(url: URL, outgoing: Outgoing, repeatable = (outgoing.method ?? "GET") === "GET"): Promise<Incoming> {
    const pool = this.#pools.get(url.origin) ?? poolOf(url.origin, this.#connector(url));
    this.#pools.set(url.origin, pool);
    try {
      return await exchange(pool, url, outgoing);
    } catch (error) {
      if (repeatable && CONNECTION_LOST.includes(errnoOf(error) ?? "")) return this.#once(url, outgoing, false);
      throw unreachable(url, outgoing.signal?.aborted ? "it did not answer in time" : error);
    }
  }

  #connector(url: URL): Connect {
    const [host, port] = endpointOf(url);
    const plain: Connect = async () => {
      const connect = await this.#dial(host, port, await this.#admits(url));
      if (!connect) throw refusal(url, "leads to a local or private address");
      return connect();
    };
    return url.protocol === "https:" ? overTls(plain, host, this.#env) : plain;
  }

  async #admits(url: URL): Promise<Admits> {
    const zones = [await this.#home()];
    return (address) => admitsAddress({ zones }, ...endpointOf(url), address);
  }

  /** Settled once, so that a server cannot move in later by changing its DNS. */
  #home(): Promise<Zone> {
    const [host, port] = endpointOf(this.#configured);
    const zones: Zone[] = [];
    const locate = async (): Promise<Zone> => {
      const noteZone = (address: string): boolean => {
        zones.push(zoneOf(address));
        return true;
      };
      if (!isIP(host)) await this.#dial(host, port, noteZone);
      return zones.includes("public") ? "public" : (zones[0] ?? zoneOf(host));
    };
    this.#homeZone ??= locate().catch((error) => {
      this.#homeZone = undefined;
      throw unreachable(this.#configured, error);
    });
    return this.#homeZone;
  }
}

/** The whole body, or undefined as soon as it is known to be longer. */
export async function readAtMost(incoming: Incoming, limit: number): Promise<Buffer | undefined> {
  if (Number(incoming.headers["content-length"]) > limit) return void incoming.destroy();
  const chunks: Buffer[] = [];
  let length = 0;
  try {
    for await (const chunk of incoming) {
      length += chunk.length;
      if (length > limit) return undefined;
      chunks.push(chunk);
    }
  } catch {
    throw streamEnded();
  }
  return Buffer.concat(chunks);
}

export function asResponse({ statusCode, headersDistinct }: Incoming, body: Buffer | ReadableStream | null): Response {
  const headers = Object.entries(headersDistinct).map(([name, values = []]): [string, string] => [
    name,
    values.join(", "),
  ]);
  const status = statusCode >= 200 && statusCode <= 599 ? statusCode : 502;
  return new Response([204, 205, 304].includes(status) ? null : body, { status, headers });
}

export function streamEnded(): GateError {
  return new GateError("stream_ended", "The server's reply ended before it held an answer.", MAY_HAVE_RUN);
}

function unreachable({ origin }: URL, error: unknown): GateError {
  if (error instanceof GateError) return error;
  const code = errnoOf(error) ?? "";
  let hint = "Check the URL, your network and HTTPS_PROXY.";
  if (UNKNOWN_AUTHORITY.includes(code)) hint = "If it uses a private CA, name that CA's file in NODE_EXTRA_CA_CERTS.";
  if (CONNECTION_LOST.includes(code)) hint = `${hint} ${MAY_HAVE_RUN}`;
  return new GateError("unreachable", `The request to ${origin} failed: ${messageOf(error)}`, hint);
}

function refusal({ protocol, host }: URL, why: string): GateError {
  return new GateError(
    "url_refused",
    `The server named ${protocol}//${host}, which ${why}.`,
    "Report it to the server's operator.",
  );
}
