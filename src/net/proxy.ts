/** The user's upstream proxy, as curl and most other programs read it from the environment. */
import { request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import type { Socket } from "node:net";
import ipaddr from "ipaddr.js";
import { GateError } from "../errors.js";
import { isLoopback, looksPrivate } from "../policy/addresses.js";
import { authorityOf, WEB_PORTS } from "../policy/network.js";

export function proxyFor(host: string, port: number, env: NodeJS.ProcessEnv): URL | undefined {
  const setting = (name: string): string => env[name.toLowerCase()] || env[name] || "";
  const written = setting(port === 80 ? "HTTP_PROXY" : "HTTPS_PROXY");
  const exempt = setting("NO_PROXY")
    .toLowerCase()
    .split(/[\s,]+/)
    .some((pattern) => exempts(pattern, host, port));
  // A web proxy will not carry a connection to a database next door.
  const nearby = isLoopback(host) || (looksPrivate(host) && !WEB_PORTS.includes(port));
  if (!written || exempt || nearby) return undefined;
  const url = written.includes("://") ? written : `http://${written}`;
  if (/^https?:/.test(url) && URL.canParse(url)) return new URL(url);
  throw new GateError(
    "unreachable",
    "The proxy in HTTPS_PROXY or HTTP_PROXY is not an http or https URL.",
    "Correct or unset it.",
  );
}

export function tunnel(proxy: URL, host: string, port: number, timeoutMs: number): Promise<Socket> {
  const target = authorityOf(host, port);
  const login = `${decodeURIComponent(proxy.username)}:${decodeURIComponent(proxy.password)}`;
  const headers = {
    host: target,
    ...(proxy.username && { "proxy-authorization": `Basic ${Buffer.from(login).toString("base64")}` }),
  };
  const send = proxy.protocol === "https:" ? httpsRequest : httpRequest;
  return new Promise((resolve, reject) => {
    const servername = ipaddr.isValid(proxy.hostname) ? "" : proxy.hostname;
    const request = send(proxy.origin, {
      method: "CONNECT",
      path: target,
      headers,
      servername,
      agent: false,
      timeout: timeoutMs,
    });
    request.on("timeout", () => request.destroy(new Error("it did not answer")));
    request.on("error", (error) => reject(new Error(`the proxy ${proxy.host} failed: ${error.message}`)));
    request.on("connect", ({ statusCode }, socket, head) => {
      if (statusCode !== 200)
        return void request.emit("error", new Error(`it answered ${statusCode}`), socket.destroy());
      if (head.length > 0) socket.unshift(head);
      resolve(socket.setTimeout(0));
    });
    request.end();
  });
}

function exempts(pattern: string, host: string, port: number): boolean {
  if (pattern === "*") return true;
  if (ipaddr.isValidCIDR(pattern) && ipaddr.isValid(host)) {
    const [address, range] = [ipaddr.parse(host), ipaddr.parseCIDR(pattern)];
    return address.kind() === range[0].kind() && address.match(range);
  }
  const name = pattern.replace(/^\*?\./, "");
  return name !== "" && [host, `${host}:${port}`].some((form) => form === name || form.endsWith(`.${name}`));
}
