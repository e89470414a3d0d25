/** The way in: while a server listens on a port that is granted, so does the gateway, on this machine's loopback. */
import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { errnoOf } from "../../base/errors.js";
import { forward, Reader } from "../splice.js";

export interface Doorman {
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

const [VISITORS_AT_ONCE, LONGEST_URL, LOOK_EVERY_MS] = [32, 8_192, 500];

interface Door {
  inside: Inside;
  readonly opened: Promise<unknown>;
  close(): void;
}

export class Doors {
  readonly #doorman: Doorman | undefined;
  readonly #doors = new Map<number, Door>();
  readonly #visitors = new Set<Socket>();
  #closed = false;

  constructor(doorman?: Doorman) {
    this.#doorman = doorman;
  }

  get visitorsAtOnce(): number {
    return this.#doorman?.ports.length ? VISITORS_AT_ONCE : 0;
  }

  /** Rejects as the server's own `listen` would outside, if another program has the port. */
  async listening(port: number, inside: Inside): Promise<void> {
    if (this.#closed || !this.#doorman?.ports.includes(port)) return;
    const door = this.#doors.get(port) ?? this.#open(port, inside);
    door.inside = inside;
    await door.opened;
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
      this.#doorman?.wantsOpened(text);
    };
  }

  close(): void {
    this.#closed = true;
    for (const door of this.#doors.values()) door.close();
    for (const visitor of this.#visitors) visitor.destroySoon();
  }

  #open(port: number, inside: Inside): Door {
    const listen = (host: string): Server =>
      createServer({ allowHalfOpen: true, noDelay: true }, (visitor) => void this.#carry(visitor, port, door.inside))
        .on("error", () => {})
        .listen(port, host);
    // A browser may try either for "localhost", so neither may be another program's.
    const servers = ["127.0.0.1", "::1"].map(listen);
    const timer = setInterval(() => door.inside.isOpen() || close(), LOOK_EVERY_MS).unref();
    const close = (): void => {
      clearInterval(timer);
      this.#doors.delete(port);
      for (const server of servers) server.close();
    };
    const ready = (server: Server): Promise<unknown> =>
      once(server, "listening").catch((error) => {
        if (["EADDRNOTAVAIL", "EAFNOSUPPORT"].includes(errnoOf(error) ?? "")) return;
        close();
        throw error;
      });
    const door: Door = { inside, opened: Promise.all(servers.map(ready)), close };
    this.#doors.set(port, door);
    return door;
  }

  async #carry(visitor: Socket, port: number, inside: Inside): Promise<void> {
    this.#visitors.add(visitor);
    visitor.on("error", () => {}).once("close", () => this.#visitors.delete(visitor));
    try {
      if (this.#visitors.size > VISITORS_AT_ONCE) throw new Error("too many at once");
      this.#doorman?.admit(port);
      const server = await inside.reach();
      await Promise.all([forward(new Reader(visitor), server), forward(new Reader(server), visitor)]);
    } catch {
      visitor.destroy();
    }
  }
}
