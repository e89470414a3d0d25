import type { Duplex } from "node:stream";

/** Sends one socket's bytes to another, with back-pressure. An orderly end is passed on; a broken one breaks both. */
export function forward(from: Duplex, to: Duplex): void {
  from.on("error", () => to.destroy());
  from.once("close", () => (from.readableEnded ? to.end(() => to.destroy()) : to.destroy()));
  from.pipe(to);
}
