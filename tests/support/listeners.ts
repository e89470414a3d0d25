import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { createAuthority } from "../../src/net/sandbox/authority.js";
import { scratch } from "./scratch.js";

/** Puts a server on a loopback port for the current test. */
export async function listening(server, host = "127.0.0.1") {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => {})));
  await once(server.listen(0, host), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { server, port: server.address().port, connections: () => sockets.size };
}

export async function web(handle = (_request, response) => response.end("reached"), tls = undefined) {
  const requests = [];
  const listener = await listening(
    (tls ? https : http).createServer(tls ?? {}, (request, response) => {
      requests.push(request);
      handle(request, response);
    }),
  );
  return { ...listener, requests, origin: `${tls ? "https" : "http"}://127.0.0.1:${listener.port}` };
}

/** A certificate for `host`, and the file of the authority that signed it. */
export async function certificateFor(host) {
  const authority = await createAuthority();
  return { tls: await authority.issue(host), caFile: join(scratch({ "ca.pem": authority.certificate }), "ca.pem") };
}

/** A dialler for which every name has `address`, and every connection really goes to a loopback port. */
export function dialler(port, address = "93.184.216.34") {
  const dial = async (host, wanted, admits) => {
    dial.resolved.push(`${host}:${wanted}`);
    if (!admits(address)) return undefined;
    return async () => {
      const socket = net.connect({ port, host: "127.0.0.1", allowHalfOpen: true });
      await once(socket, "connect");
      return socket;
    };
  };
  dial.resolved = [];
  return dial;
}

/** An HTTP proxy that sends every tunnel to one loopback port. */
export async function proxyTo(port, tls = undefined) {
  const tunnels = [];
  const server = (tls ? https : http).createServer(tls ?? {}).on("connect", (request, client) => {
    tunnels.push({ target: request.url, authorization: request.headers["proxy-authorization"] });
    const upstream = net.connect(port, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
    client.pipe(upstream.on("error", () => client.destroy())).pipe(client);
  });
  return { ...(await listening(server)), tunnels };
}
