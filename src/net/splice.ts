/** Moving bytes between sockets, with back-pressure and without losing any at a close. */
import type { Duplex } from "node:stream";

/** Pulls from a stream, and takes back what was pulled too early, even after the stream's end. */
export class Reader {
  readonly stream: Duplex;
  #held: Buffer | undefined;

  constructor(stream: Duplex) {
    this.stream = stream;
  }

  /** The next bytes, or undefined at the end. */
  async read(): Promise<Buffer | undefined> {
    const bytes = (await this.hasMore()) ? this.#held : undefined;
    this.#held = undefined;
    return bytes;
  }

  async hasMore(): Promise<boolean> {
    const { stream } = this;
    for (;;) {
      this.#held ??= stream.read() ?? undefined;
      if (this.#held || stream.readableEnded || stream.destroyed) return this.#held !== undefined;
      await firstOf(stream, "readable", "end", "close");
    }
  }

  putBack(bytes: Buffer): void {
    if (bytes.length > 0) this.#held = this.#held ? Buffer.concat([bytes, this.#held]) : bytes;
  }

  async *rest(): AsyncGenerator<Buffer> {
    for (let bytes = await this.read(); bytes; bytes = await this.read()) yield bytes;
    if (!this.stream.readableEnded) throw new Error("the connection broke");
  }
}

export async function pour(source: AsyncIterable<Buffer> | Iterable<Buffer>, to: Duplex): Promise<void> {
  for await (const bytes of source) {
    if (!to.writable) throw new Error("the connection broke");
    if (!to.write(bytes) && !to.destroyed) await firstOf(to, "drain", "close");
  }
}

/** Sends all that is left to `to`. An orderly end is passed on, and so is a broken one. */
export async function forward(from: Reader, to: Duplex): Promise<void> {
  try {
    await pour(from.rest(), to);
    to.end();
    if (!from.stream.destroyed) await firstOf(from.stream, "close");
    hangUp(to);
  } catch (error) {
    if (to.writable) to.destroy(error as Error);
    else hangUp(from.stream);
  }
}

/** Closes a stream once what was written to it has left. */
export function hangUp(stream: Duplex): void {
  if (stream.writableFinished) stream.destroy();
  else stream.once("finish", () => stream.destroy()).end();
}

export function firstOf(stream: Duplex, ...events: string[]): Promise<void> {
  return new Promise((resolve) => {
    const settle = (): void => {
      for (const event of events) stream.off(event, settle);
      resolve();
    };
    for (const event of events) stream.on(event, settle);
  });
}
