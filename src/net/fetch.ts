/**
 * The one way to a remote server and to the URLs that it names. The user chose the configured URL; any other was
 * supplied by a server, so it must be https and may be local or private only where the configured server is too.
 */
import { type Agent, type IncomingMessage, request } from "node:http";
import { isIP } from "node:net";
import { GateError, messageOf } from "../errors.js";
import { type Zone, zoneOf } from "../policy/addresses.js";
import { VERSION } from "../version.js";
import { agentFor } from "./agent.js";
import type { Connect, Dialer } from "./dial.js";
import { overTls } from "./tls.js";

export interface Outgoing {
  readonly method?: string;
  readonly headers?: ConstructorParameters<typeof Headers>[0];
  readonly body?: string | URLSearchParams | null;
  readonly signal?: AbortSignal | null;
}

const MOST_REDIRECTS = 5;
const SMALL_BODY_BYTES = 1024 * 1024;
const SMALL_REQUEST_MS = 30_000;

export class GuardedFetch {
  readonly #configured: URL;
  readonly #dial: Dialer;
  readonly #env: NodeJS.ProcessEnv;
  readonly #agents = new Map<string, Agent>();
  #homeZone: Promise<Zone> | undefined;

  constructor(configured: URL, dial: Dialer, env: NodeJS.ProcessEnv) {
    this.#configured = configured;
    this.#dial = dial;
    this.#env = env;
  }

  /** Follows redirects within the origin, where the method survives them. */
  async send(target: URL, outgoing: Outgoing): Promise<IncomingMessage> {
    let url = target;
    for (let hops = 0; ; hops++) {
      await this.check(url);
      const incoming = await this.#once(url, outgoing);
      const { statusCode = 0, headers } = incoming;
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
    const incoming = await this.send(new URL(url), { ...outgoing, signal: AbortSignal.timeout(SMALL_REQUEST_MS) });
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
    const zone = zoneOf(hostIn(url));
    const secure = url.protocol === "https:" || (url.protocol === "http:" && zone === "loopback");
    if (!secure || url.username || url.password) throw refusal(url, "is not a plain https URL");
    if (zone !== "public" && zone !== (await this.#home())) throw refusal(url, "is a local or private address");
  }

  close(): void {
    for (const agent of this.#agents.values()) agent.destroy();
  }

  #once(url: URL, { method, headers, body, signal }: Outgoing): Promise<IncomingMessage> {
    const agent = this.#agents.get(url.origin) ?? agentFor(this.#connector(url), {});
    this.#agents.set(url.origin, agent);
    return new Promise((resolve, reject) => {
      const all = { "user-agent": `soba-gate/${VERSION}`, ...Object.fromEntries(new Headers(headers)), host: url.host };
      const sent = request({ agent, method, path: url.pathname + url.search, headers: all }, resolve);
      const abort = (): void => {
        sent.destroy();
        reject(unreachable(url, "it did not answer in time"));
      };
      signal?.addEventListener("abort", abort);
      sent.on("close", () => {
        signal?.removeEventListener("abort", abort);
        // An upgrade that nobody asked for ends a request with neither a response nor an error.
        reject(unreachable(url, "it gave no answer"));
      });
      sent.on("error", (error) => reject(error instanceof GateError ? error : unreachable(url, messageOf(error))));
      if (signal?.aborted) abort();
      else sent.end(body?.toString());
    });
  }

  #connector(url: URL): Connect {
    const [host, port] = [hostIn(url), portOf(url)];
    const plain: Connect = async () => {
      const home = await this.#home();
      const connect = await this.#dial(host, port, (address) => ["public", home].includes(zoneOf(address)));
      if (!connect) throw refusal(url, "leads to a local or private address");
      return connect();
    };
    return url.protocol === "https:" ? overTls(plain, host, this.#env) : plain;
  }

  /** Settled once, so that a server cannot move in later by changing its DNS. */
  #home(): Promise<Zone> {
    const host = hostIn(this.#configured);
    const zones: Zone[] = [];
    const locate = async (): Promise<Zone> => {
      if (!isIP(host)) await this.#dial(host, portOf(this.#configured), (address) => zones.push(zoneOf(address)) > 0);
      return zones.includes("public") ? "public" : (zones[0] ?? zoneOf(host));
    };
    this.#homeZone ??= locate().catch((error) => {
      this.#homeZone = undefined;
      throw unreachable(this.#configured, messageOf(error));
    });
    return this.#homeZone;
  }
}

/** The whole body, or undefined as soon as it is known to be longer. */
export async function readAtMost(incoming: IncomingMessage, limit: number): Promise<Buffer | undefined> {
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

export function asResponse(
  { statusCode = 502, headersDistinct }: IncomingMessage,
  body: Buffer | ReadableStream | null,
): Response {
  const headers = Object.entries(headersDistinct).map(([name, values = []]): [string, string] => [
    name,
    values.join(", "),
  ]);
  const status = statusCode >= 200 && statusCode <= 599 ? statusCode : 502;
  return new Response([204, 205, 304].includes(status) ? null : body, { status, headers });
}

export function streamEnded(): GateError {
  const hint = "The call may or may not have run: check before you repeat it.";
  return new GateError("stream_ended", "The server's reply ended before it held an answer.", hint);
}

function hostIn({ hostname }: URL): string {
  return hostname.replace(/^\[|[\].]$/g, "");
}

function portOf({ port, protocol }: URL): number {
  return Number(port || (protocol === "https:" ? 443 : 80));
}

function unreachable({ origin }: URL, why: string): GateError {
  const hint = /certificate|self.signed/i.test(why)
    ? "If it uses a private CA, name that CA's file in NODE_EXTRA_CA_CERTS."
    : "Check the URL, your network and HTTPS_PROXY.";
  return new GateError("unreachable", `The request to ${origin} failed: ${why}`, hint);
}

function refusal({ protocol, host }: URL, why: string): GateError {
  return new GateError(
    "url_refused",
    `The server named ${protocol}//${host}, which ${why}.`,
    "Report it to the server's operator.",
  );
}
