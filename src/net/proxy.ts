/** The user's upstream proxy, as curl and most other programs read it from the environment. */
import type { Socket } from "node:net";
import { unescape as percentDecoded } from "node:querystring";
import ipaddr from "ipaddr.js";
import { errnoOf, GateError, messageOf } from "../base/errors.js";
import { isLoopback, looksPrivate } from "../policy/addresses.js";
import { authorityOf, endpointOf, WEB_PORTS } from "../policy/network.js";
import { addressesOf, firstToAnswer, opening } from "./tcp.js";

const LONGEST_HEAD = 64 * 1024;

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

export async function tunnel(proxy: URL, host: string, port: number, env: NodeJS.ProcessEnv): Promise<Socket> {
  const target = authorityOf(host, port);
  const login = Buffer.from(percentDecoded(`${proxy.username}:${proxy.password}`)).toString("base64");
  const authorization = proxy.username && `Proxy-Authorization: Basic ${login}\r\n`;
  const [proxyHost, proxyPort] = endpointOf(proxy);
  const plain = async (): Promise<Socket> => firstToAnswer(await addressesOf(proxyHost), proxyPort);
  try {
    const socket = await (proxy.protocol === "https:"
      ? (await import("./tls.js")).overTls(plain, proxyHost, env)
      : plain)();
    socket.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n${authorization}\r\n`);
    return await opening(socket, "it did not answer", (done) => readConsent(socket, done));
  } catch (error) {
    throw Object.assign(new Error(`the proxy ${proxy.host} failed: ${messageOf(error)}`), { code: errnoOf(error) });
  }
}

/** Reads the head of the proxy's answer, and leaves what follows it on the socket. */
function readConsent(socket: Socket, done: () => void): void {
  let text = "";
  const ended = (): void => void socket.destroy();
  const read = (): void => {
    text += socket.read()?.toString("latin1") ?? "";
    const [, head, rest = ""] = /^(.*?)\r?\n\r?\n(.*)$/s.exec(text) ?? [];
    if (head === undefined && text.length < LONGEST_HEAD) return;
    socket.off("readable", read).off("end", ended);
    const status = /^HTTP\/1\.[01] (\d{3})/.exec(head ?? "")?.[1] ?? "with something other than HTTP";
    if (!status.startsWith("2")) return void socket.destroy(new Error(`it answered ${status}`));
    if (rest) socket.unshift(Buffer.from(rest, "latin1"));
    done();
  };
  socket.on("readable", read).on("end", ended);
}

function exempts(pattern: string, host: string, port: number): boolean {
  if (pattern === "*") return true;
  if (ipaddr.isValidCIDR(pattern) && ipaddr.isValid(host)) {
    const address = ipaddr.parse(host);
    const range = ipaddr.parseCIDR(pattern);
    return address.kind() === range[0].kind() && address.match(range);
  }
  const name = pattern.replace(/^\*?\./, "");
  return name !== "" && [host, `${host}:${port}`].some((form) => form === name || form.endsWith(`.${name}`));
}
