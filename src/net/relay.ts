/** Carries HTTP/1 one request at a time, so that every request on a connection is held to the granted host. */
import {
  type Agent,
  createServer,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  request,
  type ServerResponse,
} from "node:http";
import type { Duplex, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../errors.js";
import { hostOf, sameHost } from "../policy/network.js";
import { agentFor } from "./agent.js";
import type { Connect } from "./dial.js";
import { forward } from "./splice.js";

export interface Head {
  readonly statusMessage: string;
  readonly headers: OutgoingHttpHeaders;
}

export interface Rewritten extends Head {
  readonly body: Transform[];
}

/** Changes one request's headers, and gives the function that changes its response. */
export type Rewriter = (headers: OutgoingHttpHeaders) => {
  readonly headers: OutgoingHttpHeaders;
  response(head: Head, hasBody: boolean): Rewritten;
};

export interface Leg {
  readonly client: Duplex;
  readonly connect: Connect;
  readonly rewriter: Rewriter | undefined;
}

const UNCHANGED: Rewriter = (headers) => ({ headers, response: (head) => ({ ...head, body: [] }) });
const MOST_PIPELINED = 16;

export function relayHttp({ client, connect, rewriter }: Leg, host: string, onOtherHost: () => void): void {
  const agent = agentFor(connect, { maxSockets: 1 });
  const server = createServer({ requestTimeout: 0 });
  const admitted = (incoming: IncomingMessage): boolean => {
    const inTarget = /^[a-z]+:\/\/([^/?#]*)/i.exec(incoming.url ?? "")?.slice(1) ?? [];
    const named = [...(incoming.headersDistinct.host ?? []), ...inTarget];
    if (named.every((name) => sameHost(hostOf(name) ?? "", host))) return true;
    onOtherHost();
    return false;
  };
  let waiting = 0;
  server.on("request", (incoming, outgoing) => {
    if (!admitted(incoming)) return fail(outgoing, 403, "this request names a host other than the one connected to");
    if (++waiting > MOST_PIPELINED) return void client.destroy();
    exchange(incoming, outgoing, agent, rewriter ?? UNCHANGED)
      .catch((error) => fail(outgoing, 502, messageOf(error)))
      .finally(() => waiting--);
  });
  server.on("upgrade", (incoming, socket, head) => {
    try {
      if (admitted(incoming)) upgrade(incoming, socket, head, agent);
      else socket.destroy();
    } catch {
      // Node will parse headers that it then refuses to send.
      socket.destroy();
    }
  });
  client.once("close", () => agent.destroy());
  server.emit("connection", client);
  client.resume();
}

async function exchange(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  agent: Agent,
  rewriter: Rewriter,
): Promise<void> {
  const rewritten = rewriter(headersOf(incoming));
  const answer = await new Promise<IncomingMessage>((resolve, reject) => {
    const sent = request(
      { agent, method: incoming.method, path: pathOf(incoming), headers: rewritten.headers },
      resolve,
    );
    outgoing.once("close", () => outgoing.writableFinished || sent.destroy());
    incoming.pipe(sent.on("error", reject).on("close", () => reject(new Error("the host gave no answer"))));
  });
  const status = answer.statusCode ?? 502;
  const hasBody =
    incoming.method !== "HEAD" && status !== 204 && status !== 304 && answer.headers["content-length"] !== "0";
  const { statusMessage, headers, body } = rewritten.response(
    { statusMessage: answer.statusMessage ?? "", headers: headersOf(answer) },
    hasBody,
  );
  outgoing.writeHead(status, statusMessage || undefined, headers).flushHeaders();
  await pipeline([answer, ...body, outgoing]);
}

/** What follows an upgrade cannot be scrubbed, so its request is never given a real credential. */
function upgrade(incoming: IncomingMessage, client: Duplex, head: Buffer, agent: Agent): void {
  const statusLines = ({ statusCode, statusMessage, rawHeaders }: IncomingMessage): string =>
    `HTTP/1.1 ${statusCode} ${statusMessage}\r\n${rawHeaders.map((word, index) => word + (index % 2 ? "\r\n" : ": ")).join("")}\r\n`;
  request({ agent, method: incoming.method, path: pathOf(incoming), headers: headersOf(incoming) })
    .on("error", () => client.destroy())
    .on("response", ({ statusCode }) =>
      client.end(`HTTP/1.1 ${statusCode} Not upgraded\r\nconnection: close\r\n\r\n`, () => client.destroy()),
    )
    .on("upgrade", (answer, upstream, upstreamHead) => {
      client.write(Buffer.concat([Buffer.from(statusLines(answer), "latin1"), upstreamHead]));
      upstream.write(head);
      forward(client, upstream);
      forward(upstream, client);
    })
    .end();
}

function pathOf({ url = "/" }: IncomingMessage): string {
  return url.replace(/^[a-z]+:\/\/[^/?#]*\/?/i, "/");
}

function headersOf({ headersDistinct }: IncomingMessage): OutgoingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headersDistinct).map(([name, values = []]) => [name, values.length > 1 ? values : values[0]]),
  );
}

function fail(outgoing: ServerResponse, status: number, cause: string): void {
  // A status message is only there once a head was tried, and a head that Node refused cannot be taken back.
  if (outgoing.headersSent || outgoing.statusMessage) outgoing.destroy();
  else outgoing.writeHead(status, { "content-type": "text/plain", connection: "close" }).end(`soba-gate: ${cause}\n`);
}
