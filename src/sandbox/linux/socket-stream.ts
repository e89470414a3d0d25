import { Duplex } from "node:stream";
import { errnoOf } from "../../base/errors.js";
import { Descriptor, READABLE, WRITABLE } from "./descriptor.js";
import { call, ints, MSG_DONTWAIT, MSG_NOSIGNAL, SO_LINGER, SOL_SOCKET } from "./libc.js";

const SHUT_WR = 1;
const inbox = Buffer.alloc(256 * 1024);

/**
 * The gateway's end of a server's connection. Not a `net.Socket`: Bun 1.3 cannot half-close one, and everywhere a failed
 * write discards what is still unread, which is all that a server sent if it closed at once.
 */
export class SocketStream extends Duplex {
  readonly #socket: Descriptor;

  constructor(fd: number) {
    super();
    this.#socket = new Descriptor(fd);
  }

  override _read(): void {
    // Waiting first gives the event loop a turn between any two reads.
    void this.#socket.ready(READABLE).then(() => {
      try {
        const length = call("recv", this.#socket.fd, inbox, inbox.length, MSG_DONTWAIT);
        this.push(length > 0 ? Buffer.from(inbox.subarray(0, length)) : null);
      } catch (error) {
        if (errnoOf(error) === "EAGAIN") return this._read();
        this.#closeOnceRead();
        this.push(null);
      }
    });
  }

  override async _write(chunk: Buffer, _encoding: string, done: () => void): Promise<void> {
    for (let rest = chunk; rest.length > 0; ) {
      try {
        rest = rest.subarray(call("send", this.#socket.fd, rest, rest.length, MSG_DONTWAIT | MSG_NOSIGNAL));
      } catch (error) {
        if (errnoOf(error) === "EAGAIN" && (await this.#socket.ready(WRITABLE))) continue;
        this.#closeOnceRead();
        break;
      }
    }
    done();
  }

  override _final(done: () => void): void {
    try {
      call("shutdown", this.#socket.fd, SHUT_WR);
    } catch {
      // The server has gone.
    }
    done();
  }

  /** Destroying it with an error resets the connection. */
  override _destroy(error: Error | null, done: (error: null) => void): void {
    if (error) call("setsockopt", this.#socket.fd, SOL_SOCKET, SO_LINGER, ints(1, 0), 8);
    this.#socket.close();
    done(null);
  }

  #closeOnceRead(): void {
    if (this.readableEnded) this.destroy();
    else if (!this.listeners("end").includes(this.#close)) this.once("end", this.#close);
  }

  readonly #close = (): void => void this.destroy();
}
