/** Outgoing connections. A name is resolved once, and only the addresses that were checked are ever dialled. */
import { lookup } from "node:dns/promises";
import { connect, isIP, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { sameHost } from "../policy/network.js";

export type Connect = () => Promise<Socket>;
export type Admits = (address: string) => boolean;

/** Gives the way to a host, or undefined if it leads only to addresses that are not admitted. */
export type Dialer = (host: string, port: number, admits: Admits) => Promise<Connect | undefined>;

const CONNECT_TIMEOUT_MS = 15_000;
const PROXY_LOOKUP_MS = 1_000;
const LOCALHOST = [
  { address: "127.0.0.1", family: 4 },
  { address: "::1", family: 6 },
];

export function systemDialer(env: NodeJS.ProcessEnv): Dialer {
  return async (host, port, admits) => {
    if (isIP(host) && !admits(host)) return undefined;
    const { proxyFor, tunnel } = await import("./proxy.js");
    const proxy = proxyFor(host, port, env);
    if (proxy) {
      // The proxy resolves names, and often only it can. We refuse what we can see to be private all the same.
      const seen = await Promise.race([
        lookup(host, { all: true }).catch(() => []),
        sleep(PROXY_LOOKUP_MS, [], { ref: false }),
      ]);
      return seen.every(({ address }) => admits(address))
        ? () => tunnel(proxy, host, port, CONNECT_TIMEOUT_MS)
        : undefined;
    }
    // A client inside takes whichever loopback address answers first, and there both always do.
    const local = sameHost(host, "localhost");
    const found = local ? LOCALHOST : await lookup(host, { all: true });
    const addresses = found.filter(({ address }) => admits(address));
    if (addresses.length === 0) return undefined;
    return () =>
      new Promise((resolve, reject) => {
        const socket = connect({
          host: local ? "localhost" : host,
          port,
          autoSelectFamily: true,
          allowHalfOpen: true,
          noDelay: true,
          timeout: CONNECT_TIMEOUT_MS,
          lookup: (_name, _options, done) => queueMicrotask(() => done(null, addresses)),
        });
        socket.once("timeout", () => socket.destroy(new Error("ETIMEDOUT")));
        socket.on("error", (error: NodeJS.ErrnoException) => reject(new Error(error.code ?? error.message)));
        socket.once("connect", () => resolve(socket.setTimeout(0)));
      });
  };
}
