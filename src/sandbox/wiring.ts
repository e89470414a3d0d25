/**
 * How a sandbox with no network still reaches the gateway. Before the server starts, a helper opens listeners inside
 * the namespace and hands them over. From then on the gateway accepts every connection and answers every DNS query.
 */
import type { ChildProcess } from "node:child_process";
import type { Socket as UdpSocket } from "node:dgram";
import type { Server } from "node:net";
import type { Entrances } from "../net/broker.js";
import { isAddress, isLoopback } from "../policy/addresses.js";
import type { HostRule } from "../policy/network.js";

export interface Wiring {
  readonly ports: readonly number[];
  /** Also catch connections to addresses outside 127.0.0.0/8, which takes a route that bubblewrap cannot add. */
  readonly anyAddress: boolean;
  /** Where ports below 1024 cannot be opened: the port of a proxy that replaces DNS and those ports. */
  readonly proxyPort?: number;
}

export const PROXY_PORT = 43_128;

const HELPER = `
const [dns, ...ports] = process.argv.at(-1).split(",").map(Number);
const open = ports.map((port) => (done) => { const tcp = require("net").createServer(); tcp.listen(port, () => done(tcp)); });
if (dns) open.push((done) => { const udp = require("dgram").createSocket("udp4"); udp.bind(dns, "127.0.0.1", () => done(udp)); });
const next = () => open.shift()?.((handle) => process.send("listener", handle));
process.on("message", (word) => (word === "next" ? next() : process.exit(0)));
process.on("disconnect", () => process.exit(1));
next();
`.replaceAll("\n", " ");

export function wiringFor(granted: readonly HostRule[], otherPorts: readonly number[]): Wiring {
  return {
    ports: [...otherPorts, ...granted.flatMap(({ ports }) => ports)],
    anyAddress: granted.some(({ host }) => isAddress(host) && !isLoopback(host)),
  };
}

export function wiringCommand(wiring: Wiring): string[] {
  return [process.execPath, "-e", HELPER, [wiring.proxyPort ? 0 : 53, ...tcpPorts(wiring)].join(",")];
}

/** Resolves once all listeners are here, and only then lets the server start. */
export function receiveListeners(
  child: ChildProcess,
  wiring: Wiring,
  received: (Server | UdpSocket)[],
): Promise<Entrances> {
  const { proxyPort } = wiring;
  const tcpCount = tcpPorts(wiring).length;
  return new Promise((resolve) => {
    child.on("message", (_word, handle) => {
      const complete = received.push(handle as Server | UdpSocket) === tcpCount + (proxyPort ? 0 : 1);
      child.send(complete ? "start" : "next", () => {});
      if (complete)
        resolve({ tcp: received.slice(0, tcpCount) as Server[], dns: received[tcpCount] as UdpSocket, proxyPort });
    });
  });
}

export function proxyVariables(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  return { HTTP_PROXY: url, HTTPS_PROXY: url, http_proxy: url, https_proxy: url, NODE_USE_ENV_PROXY: "1" };
}

function tcpPorts({ ports, proxyPort }: Wiring): number[] {
  return [...new Set(proxyPort ? [proxyPort, ...ports.filter((port) => port >= 1024)] : ports)];
}
