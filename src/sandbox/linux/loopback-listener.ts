/** A loopback listener of the gateway's, to which it connects a server's own socket in order to get the other end. */
import { closeSync } from "node:fs";
import { Descriptor, serve } from "./descriptor.js";
import { AF_INET, call, ints, O_CLOEXEC } from "./libc.js";
import { connectTo, endpointOf, IPPROTO_TCP, LONGEST_ADDRESS, localAddress, localPort, loopback } from "./sockets.js";

const TCP_NODELAY = 1;
const BACKLOG = 512;
const ARRIVES_WITHIN_MS = 5_000;

export class LoopbackListener {
  readonly #listener: Descriptor;
  readonly #port: number;
  /** By where they will come from. Anyone else is turned away. */
  readonly #expected = new Map<string, (fd: number | undefined) => void>();

  /** Takes an unbound socket that does not block. */
  constructor(fd: number) {
    call("bind", fd, loopback(AF_INET, 0), 16);
    call("listen", fd, BACKLOG);
    this.#port = localPort(fd);
    this.#listener = new Descriptor(fd);
    void serve(this.#listener, () => this.#accept());
  }

  /** Gives the gateway's end. `fd` is used only until this returns. */
  join(fd: number): Promise<number> {
    connectTo(fd, loopback(localAddress(fd).readUInt16LE(0), this.#port));
    return this.#arrival(keyOf(localAddress(fd)));
  }

  close(): void {
    this.#listener.close();
  }

  async #arrival(from: string): Promise<number> {
    const arrival = new Promise<number | undefined>((resolve) => this.#expected.set(from, resolve));
    const timer = setTimeout(this.#expected.get(from) as () => void, ARRIVES_WITHIN_MS).unref();
    const fd = await arrival;
    clearTimeout(timer);
    this.#expected.delete(from);
    if (fd === undefined) throw new Error("The connection never arrived.");
    return fd;
  }

  #accept(): void {
    const peer = Buffer.alloc(LONGEST_ADDRESS);
    const fd = call("accept4", this.#listener.fd, peer, ints(peer.length), O_CLOEXEC);
    const arrive = this.#expected.get(keyOf(peer));
    if (!arrive) return void closeSync(fd);
    call("setsockopt", fd, IPPROTO_TCP, TCP_NODELAY, ints(1), 4);
    arrive(fd);
  }
}

function keyOf(address: Buffer): string {
  return JSON.stringify(endpointOf(address));
}
