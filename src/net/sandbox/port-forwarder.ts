/** The way in: while a server listens on a port that is granted, so does the gateway, on this machine's loopback. */
import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { errnoOf } from "../../base/errors.js";
import { forward, Reader } from "../splice.js";

export interface InboundGate {
  readonly ports: readonly number[];
  /** Records a connection from outside. If it throws, the connection is not carried. */
  admit(port: number): void;
  /** The server asks for a browser. */
  wantsOpened(text: string): void;
}

/** A listener inside the sandbox. */
export interface Inside {
  isOpen(): boolean;
  reach(): Promise<Duplex>;
}

/** Where the sandbox's stand-in for a browser sends its URL. No name is ever given this address. */
export const BROWSER_ENDPOINT = { address: "127.63.0.1", port: 1 } as const;

const CONNECTIONS_AT_ONCE = 32;
const LONGEST_URL = 8_192;
const LOOK_EVERY_MS = 500;

interface ForwardedPort {
  inside: Inside;
  readonly opened: Promise<unknown>;
  close(): void;
}

export class PortForwarder {
  readonly #inboundGate: InboundGate | undefined;
  readonly #forwardedPorts = new Map<number, ForwardedPort>();
  readonly #clients = new Set<Socket>();
  #closed = false;

  constructor(inboundGate?: InboundGate) {
    this.#inboundGate = inboundGate;
  }

  get connectionsAtOnce(): number {
    return this.#inboundGate?.ports.length ? CONNECTIONS_AT_ONCE : 0;
  }

  /** Rejects as the server's own `listen` would outside, if another program has the port. */
  async listening(port: number, inside: Inside): Promise<void> {
    if (this.#closed || !this.#inboundGate?.ports.includes(port)) return;
    const forwarded = this.#forwardedPorts.get(port) ?? this.#open(port, inside);
    forwarded.inside = inside;
    await forwarded.opened;
  }

  /** What answers a connection from inside, if it is the stand-in browser's. */
  at(address: string, port: number): ((client: Reader) => Promise<void>) | undefined {
    if (address !== BROWSER_ENDPOINT.address || port !== BROWSER_ENDPOINT.port) return undefined;
    return async (client) => {
      let text = "";
      for await (const bytes of client.rest()) {
        text += bytes;
        if (text.length > LONGEST_URL) return;
      }
      this.#inboundGate?.wantsOpened(text);
    };
  }

  close(): void {
    this.#closed = true;
    for (const forwarded of this.#forwardedPorts.values()) forwarded.close();
    for (const client of this.#clients) client.destroySoon();
  }

  #open(port: number, inside: Inside): ForwardedPort {
    const listen = (host: string): Server =>
      createServer({ allowHalfOpen: true, noDelay: true }, (client) => void this.#carry(client, port, forwarded.inside))
        .on("error", () => {})
        .listen(port, host);
    // A browser may try either for "localhost", so neither may be another program's.
    const servers = ["127.0.0.1", "::1"].map(listen);
    const timer = setInterval(() => forwarded.inside.isOpen() || close(), LOOK_EVERY_MS).unref();
    const close = (): void => {
      clearInterval(timer);
      this.#forwardedPorts.delete(port);
      for (const server of servers) server.close();
    };
    const ready = (server: Server): Promise<unknown> =>
      once(server, "listening").catch((error) => {
        if (["EADDRNOTAVAIL", "EAFNOSUPPORT"].includes(errnoOf(error) ?? "")) return;
        close();
        throw error;
      });
    const forwarded: ForwardedPort = { inside, opened: Promise.all(servers.map(ready)), close };
    this.#forwardedPorts.set(port, forwarded);
    return forwarded;
  }

  async #carry(client: Socket, port: number, inside: Inside): Promise<void> {
    this.#clients.add(client);
    client.on("error", () => {}).once("close", () => this.#clients.delete(client));
    try {
      if (this.#clients.size > CONNECTIONS_AT_ONCE) throw new Error("too many at once");
      this.#inboundGate?.admit(port);
      const server = await inside.reach();
      await Promise.all([forward(new Reader(client), server), forward(new Reader(server), client)]);
    } catch {
      client.destroy();
    }
  }
}
