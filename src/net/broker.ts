/** Takes every connection and lookup that a sandbox makes, and carries out those that its gatekeeper admits. */
import type { Socket as UdpSocket } from "node:dgram";
import type { Server, Socket } from "node:net";
import { hostOf, sameHost, WEB_PORTS } from "../policy/network.js";
import type { Connect } from "./dial.js";
import type { NameTable } from "./dns.js";
import { type Greeting, readGreeting } from "./greeting.js";
import { forward } from "./splice.js";
import type { Interceptor } from "./stand-ins.js";

const SPEAKS_WITHIN_MS = 1_000;
const MOST_CONNECTIONS = 256;
const LOOKUPS_PER_SECOND = 1_000;

export interface Gatekeeper {
  lookedUp(host: string): void;
  /** Decides, asks and records. Undefined means no. */
  open(host: string, port: number): Promise<Connect | undefined>;
  refused(host: string, port: number, rule: string): void;
}

export interface Entrances {
  readonly tcp: readonly Server[];
  readonly dns: UdpSocket | undefined;
  readonly proxyPort: number | undefined;
}

interface Destination {
  readonly host: string;
  readonly port: number;
}

export class Broker {
  readonly #gate: Gatekeeper;
  readonly #interceptor: Interceptor | undefined;
  readonly #clients = new Set<Socket>();
  #names: NameTable | undefined;
  #lookups = { second: 0, count: 0 };

  constructor({ tcp, dns, proxyPort }: Entrances, gate: Gatekeeper, interceptor?: Interceptor) {
    this.#gate = gate;
    this.#interceptor = interceptor;
    dns
      ?.on("error", () => {})
      .on("message", (query, { port, address }) => {
        this.#answer(query)
          .then((reply) => reply && dns.send(reply, port, address))
          .catch(() => {});
      });
    for (const server of tcp) {
      server
        .on("error", () => {})
        .on("connection", (client) => {
          client.allowHalfOpen = true;
          client.on("error", () => {}).setNoDelay();
          this.#accept(client, proxyPort).catch(() => client.destroy());
        });
    }
  }

  close(): void {
    for (const client of this.#clients) client.destroy();
  }

  async #answer(query: Buffer): Promise<Buffer | undefined> {
    const second = Math.floor(Date.now() / 1000);
    if (second !== this.#lookups.second) this.#lookups = { second, count: 0 };
    if (++this.#lookups.count > LOOKUPS_PER_SECOND) return undefined;
    const { NameTable } = await import("./dns.js");
    this.#names ??= new NameTable();
    const { reply, host } = this.#names.answer(query) ?? {};
    if (host) this.#gate.lookedUp(host);
    return reply;
  }

  async #accept(client: Socket, proxyPort: number | undefined): Promise<void> {
    const address = (client.localAddress ?? "").replace(/^::ffff:/, "");
    const dialled = { host: this.#names?.nameAt(address) ?? address, port: client.localPort ?? 0 };
    if (this.#clients.size >= MOST_CONNECTIONS)
      return this.#refuse(client, dialled, `limit of ${MOST_CONNECTIONS} connections`);
    this.#clients.add(client);
    const closed = new Promise((resolve) => client.once("close", resolve));
    try {
      const destination = dialled.port === proxyPort ? await askedOfProxy(client) : dialled;
      const connect = destination && (await this.#gate.open(destination.host, destination.port));
      if (destination && connect && !client.destroyed) await this.#carry(client, destination, connect);
      else turnAway(client);
    } catch {
      turnAway(client);
    } finally {
      // Not at the close alone: a client that hangs up at once would leave any number of lookups behind.
      void closed.then(() => this.#clients.delete(client));
    }
  }

  async #carry(client: Socket, destination: Destination, connect: Connect): Promise<void> {
    const { host, port } = destination;
    // Some protocols start with a word from the server, so nothing waits for the client but what it sends.
    const upstream = await connect();
    let greeted = false;
    upstream.on("error", () => {});
    client.once("close", () => client.readableEnded || upstream.destroy());
    upstream.once("close", () => upstream.readableEnded || greeted || client.destroy());
    const hangUp = (): Socket => client.end();
    upstream.on("end", hangUp).pipe(client, { end: false });
    const greeting = await readGreeting(client);
    greeted = true;
    upstream.off("end", hangUp).unpipe(client);

    const objection = greeting && objectionTo(greeting, destination);
    if (!greeting || objection) {
      upstream.destroy();
      return objection ? this.#refuse(client, destination, objection) : void client.destroy();
    }
    const intercepted = this.#interceptor?.covers(host, port) ? this.#interceptor : undefined;
    if (greeting.protocol === "other" || (greeting.protocol === "tls" && !intercepted)) {
      forward(client, upstream);
      return forward(upstream, client);
    }
    const { relayHttp } = await import("./relay.js");
    let unused: Socket | undefined = upstream;
    client.once("close", () => unused?.destroy());
    const reuse: Connect = async () => {
      const socket = unused?.readable ? unused : undefined;
      unused = undefined;
      return socket ?? connect();
    };
    // Loopback has several spellings, and a certificate is checked against the one that the client used.
    const name = (greeting.protocol === "tls" && hostOf(greeting.name ?? "")) || host;
    const plain = { client, connect: reuse, rewriter: undefined };
    const leg = (await intercepted?.intercept(plain, name, port, greeting.protocol === "tls")) ?? plain;
    relayHttp(leg, host, () => this.#gate.refused(host, port, "Host header names another host"));
  }

  #refuse(client: Socket, { host, port }: Destination, rule: string): void {
    this.#gate.refused(host, port, rule);
    client.resetAndDestroy();
  }
}

/** Once the client has spoken: Node's first `fetch` hangs for good if its socket closes while it is still setting up. */
function turnAway(client: Socket): void {
  const reset = (): void => void (client.destroyed || client.resetAndDestroy());
  if (client.bytesRead > 0) reset();
  else client.once("data", reset).setTimeout(SPEAKS_WITHIN_MS, reset).resume();
}

/** One address often serves many sites, so the name that a client asks for must be the one that was granted. */
function objectionTo(greeting: Greeting, { host, port }: Destination): string | undefined {
  if (greeting.protocol === "tls") {
    return greeting.name === undefined || sameHost(hostOf(greeting.name) ?? "", host)
      ? undefined
      : "TLS names another host";
  }
  const unreadable = greeting.protocol === "malformed" || (greeting.protocol === "other" && WEB_PORTS.includes(port));
  return unreadable ? "neither TLS nor HTTP" : undefined;
}

async function askedOfProxy(client: Socket): Promise<Destination | undefined> {
  const greeting = await readGreeting(client);
  if (greeting?.protocol !== "http") return undefined;
  const tunnelled = greeting.method === "CONNECT";
  const url = new URL(tunnelled ? `http://${greeting.target}` : greeting.target);
  const host = hostOf(url.host);
  if (tunnelled) {
    client.read();
    client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  }
  return host ? { host, port: Number(url.port || 80) } : undefined;
}
