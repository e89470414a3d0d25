import { lookup } from "node:dns/promises";
import { connect, type Socket } from "node:net";
import { errnoOf } from "../base/errors.js";
import { sameHost } from "../policy/network.js";
import { timeLimit } from "./time-limit.js";

export type Connect = () => Promise<Socket>;

const CONNECT_TIMEOUT_MS = 15_000;
const HEAD_START_MS = 250;
const OPTIONS = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

/** The two families take turns, since it is usually a whole family that has no route. */
export async function addressesOf(host: string): Promise<string[]> {
  // A client inside takes whichever loopback address answers first, and there both always do.
  if (sameHost(host, "localhost")) return ["127.0.0.1", "::1"];
  const found = await lookup(host, { all: true });
  const turnOf = (one: (typeof found)[number]): number =>
    found.filter(({ family }) => family === one.family).indexOf(one);
  return [...found].sort((a, b) => turnOf(a) - turnOf(b)).map(({ address }) => address);
}

/** Each address gets a head start on the next. Node's `autoSelectFamily` would abandon it then; here it stays in the race. */
export function firstToAnswer(addresses: readonly string[], port: number): Promise<Socket> {
  const waiting = [...addresses];
  const trying = new Set<Socket>();
  let timer: NodeJS.Timeout | undefined;
  return new Promise<Socket>((resolve, reject) => {
    const tryNext = (): void => {
      clearTimeout(timer);
      const host = waiting.shift();
      if (!host) return;
      const socket = connect({ host, port, ...OPTIONS });
      trying.add(socket);
      timer = setTimeout(tryNext, HEAD_START_MS);
      socket.once("connect", () => trying.delete(socket) && resolve(socket));
      socket.on("error", (error) => {
        if (!trying.delete(socket)) return;
        tryNext();
        if (trying.size === 0) reject(new Error(errnoOf(error) ?? error.message));
      });
    };
    timeLimit(CONNECT_TIMEOUT_MS).onabort = () => reject(new Error("ETIMEDOUT"));
    tryNext();
  }).finally(() => {
    clearTimeout(timer);
    for (const socket of trying) socket.destroy();
  });
}

/** Waits for a handshake on `socket`, and closes it if that fails. No timer is left on it afterwards. */
export function opening(socket: Socket, late: string, handshake: (done: () => void) => void): Promise<Socket> {
  const limit = timeLimit(CONNECT_TIMEOUT_MS);
  return new Promise<Socket>((resolve, reject) => {
    limit.onabort = () => socket.destroy(new Error(late));
    socket.on("error", reject).once("close", () => reject(new Error("the connection was closed")));
    handshake(() => resolve(socket));
  }).finally(() => (limit.onabort = null));
}
