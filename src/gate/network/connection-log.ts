/**
 * Records a server's connections. Each one that is allowed is recorded before it is made. Refusals cost a server nothing,
 * so only the first of a kind is recorded at once; its repeats are counted and recorded later. When a connection
 * ends, a second record says what it carried.
 */

import type { Socket } from "node:net";
import type { ConnectionEvent } from "../../audit/events.js";
import type { Connect } from "../../net/tcp.js";
import type { Reporter } from "../reporter.js";

export type Attempted = Omit<ConnectionEvent, "type" | "count">;

interface Destination {
  readonly host: string;
  readonly port: number;
}

const WINDOW_MS = 10_000;
const MOST_KINDS_PER_WINDOW = 100;

export class ConnectionLog {
  readonly #reporter: Reporter;
  readonly #repeats = new Map<string, { attempted: Attempted; count: number }>();
  readonly #isInstall: boolean;
  readonly #open = new Map<Socket, Destination>();
  #timer: NodeJS.Timeout | undefined;

  constructor(reporter: Reporter, isInstall: boolean) {
    this.#reporter = reporter;
    this.#isInstall = isInstall;
  }

  metered(destination: Destination, connect: Connect): Connect {
    return async () => {
      const socket = await connect().catch((error) => {
        this.unreached(destination);
        throw error;
      });
      this.#open.set(socket, destination);
      return socket.once("close", () => this.#ended(socket));
    };
  }

  unreached(destination: Destination): void {
    this.#traffic(destination, undefined);
  }

  /** What is still open is recorded as it stands, since the log may close next. */
  close(): void {
    for (const socket of this.#open.keys()) this.#ended(socket);
    this.#flush();
  }

  /** Throws if an allowed connection cannot be recorded, and it must then not be made. */
  record(seen: Attempted): void {
    if (seen.decision === "allow") return void this.#reporter.recordOrThrow({ type: "connection", ...seen, count: 1 });
    // A server that tries endless names must not be able to push older records out of the log.
    const crowded = this.#repeats.size >= MOST_KINDS_PER_WINDOW && !this.#repeats.has(JSON.stringify(seen));
    const attempted = crowded ? { ...seen, host: "(other hosts)", port: undefined } : seen;
    const key = JSON.stringify(attempted);
    const repeat = this.#repeats.get(key);
    if (repeat) return void repeat.count++;
    this.#reporter.recordIfAble({ type: "connection", ...attempted, count: 1 });
    this.#repeats.set(key, { attempted, count: 0 });
    this.#timer ??= setTimeout(() => this.#flush(), WINDOW_MS).unref();
  }

  #ended(socket: Socket): void {
    const destination = this.#open.get(socket);
    this.#open.delete(socket);
    if (destination) this.#traffic(destination, socket);
  }

  #traffic({ host, port }: Destination, socket: Socket | undefined): void {
    const bytes = { bytesSent: socket?.bytesWritten ?? 0, bytesReceived: socket?.bytesRead ?? 0 };
    this.#reporter.recordIfAble({
      type: "traffic",
      host,
      port,
      reached: socket !== undefined,
      ...bytes,
      install: this.#isInstall,
    });
  }

  #flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const { attempted, count } of this.#repeats.values()) {
      if (count > 0) this.#reporter.recordIfAble({ type: "connection", ...attempted, count });
    }
    this.#repeats.clear();
  }
}
