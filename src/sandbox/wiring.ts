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

/** It leaves on the gateway's word. If the gateway has gone instead, the server never starts. */
const HELPER = `
const fs = require("fs"), [dns, ...ports] = process.argv.at(-1).split(",").map(Number);
function handOver() { process.send("listener", this); }
for (const port of ports) require("net").createServer().listen(port, handOver);
const lookup = (address, _family, done) => process.nextTick(done, null, address, 4);
if (dns) require("dgram").createSocket({ type: "udp4", lookup }).bind(dns, "127.0.0.1", handOver);
process.on("message", () => { fs.closeSync(3); fs.writeSync(1, "wired"); fs.closeSync(1); process.exit(0); });
process.on("disconnect", () => process.exit(1));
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
  const expected = tcpPorts(wiring).length + (proxyPort ? 0 : 1);
  return new Promise((resolve) => {
    child.on("message", function onListener(_word, handle) {
      if (received.push(handle as Server | UdpSocket) < expected) return;
      child.off("message", onListener).send("start", () => {});
      const dns = received.find((listener) => "send" in listener);
      resolve({ tcp: received.filter((listener) => "listen" in listener), dns, proxyPort });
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
