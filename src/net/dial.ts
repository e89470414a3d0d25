/** Outgoing connections. A name is resolved once, and only the addresses that were checked are ever dialled. */

import { once } from "node:events";
import { isIP } from "node:net";
import { proxyFor, tunnel } from "./proxy.js";
import type { Connect } from "./tcp.js";
import { addressesOf, firstToAnswer } from "./tcp.js";
import { timeLimit } from "./time-limit.js";

export type Admits = (address: string) => boolean;

/** Gives the way to a host, or undefined if it leads only to addresses that are not admitted. */
export type Dialer = (host: string, port: number, admits: Admits) => Promise<Connect | undefined>;

const PROXY_LOOKUP_MS = 1_000;

export function systemDialer(env: NodeJS.ProcessEnv): Dialer {
  return async (host, port, admits) => {
    if (isIP(host) && !admits(host)) return undefined;
    const proxy = proxyFor(host, port, env);
    if (proxy) {
      // The proxy resolves names, and often only it can. We refuse what we can see to be private all the same.
      const seen = await Promise.race([
        addressesOf(host).catch(() => []),
        once(timeLimit(PROXY_LOOKUP_MS), "abort").then(() => []),
      ]);
      return seen.every((address) => admits(address)) ? () => tunnel(proxy, host, port, env) : undefined;
    }
    const addresses = (await addressesOf(host)).filter((address) => admits(address));
    return addresses.length > 0 ? () => firstToAnswer(addresses, port) : undefined;
  };
}
