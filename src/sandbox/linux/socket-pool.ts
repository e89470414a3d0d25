/** Sockets of a sandbox's own network, for connections into it. Only the helper can make them, so each is used again. */
import { closeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { AF_INET, AF_INET6, call, F_DUPFD_CLOEXEC, ints, SOL_SOCKET } from "./libc.js";
import { SocketStream } from "./socket-stream.js";
import { connectTo, localAddress, loopback } from "./sockets.js";

const SO_ERROR = 4;
const UNSENT_BYTES = 0x5411;
const LAST_BYTES_MS = 5_000;
const LOOK_EVERY_MS = 50;

export class SocketPool {
  readonly #free: number[];
  #closed = false;

  constructor(sockets: readonly number[]) {
    this.#free = [...sockets];
  }

  /** `listener` is the address that the server's socket is bound to. */
  async connect(listener: Buffer): Promise<SocketStream> {
    const fd = this.#free.shift();
    if (fd === undefined) throw new Error("No socket is free.");
    try {
      const onIpv6 = listener[0] === AF_INET6 && listener[18] !== 255;
      const target = loopback(onIpv6 ? AF_INET6 : (localAddress(fd)[0] ?? AF_INET), listener.readUInt16BE(2));
      if (onIpv6) target.fill(0, 8, 23);
      connectTo(fd, target);
      return new SocketStream(call("fcntl", fd, F_DUPFD_CLOEXEC, 0)).once("close", () => void this.#release(fd));
    } catch (error) {
      void this.#release(fd);
      throw error;
    }
  }

  close(): void {
    this.#closed = true;
    for (const fd of this.#free.splice(0)) closeSync(fd);
  }

  async #release(fd: number): Promise<void> {
    const unsent = ints(0);
    for (let waited = 0; waited < LAST_BYTES_MS; waited += LOOK_EVERY_MS) {
      call("ioctl", fd, UNSENT_BYTES, unsent);
      if (unsent.readInt32LE() === 0) break;
      await sleep(LOOK_EVERY_MS, undefined, { ref: false });
    }
    if (this.#closed) return void closeSync(fd);
    // To connect to an address of no family is to disconnect.
    call("connect", fd, Buffer.alloc(16), 16);
    call("getsockopt", fd, SOL_SOCKET, SO_ERROR, ints(0), ints(4));
    this.#free.push(fd);
  }
}
