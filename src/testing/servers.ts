import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { json } from "node:stream/consumers";
import type { Misbehaviour } from "./server/misbehaviours.js";
import { responder, type Tool, write } from "./server/protocol.js";

export interface HttpServer {
  readonly url: string;
  readonly port: number;
  /** The `Authorization` header of each request so far, or "" where there was none. */
  readonly requests: readonly string[];
  close(): Promise<void>;
}

/** An entry's `command` and `args`. The script is one file with no imports, so it may be copied anywhere. */
export function misbehavingStdioServer(how: Misbehaviour = "none"): { command: string; args: string[] } {
  const root = dirname(createRequire(import.meta.url).resolve("soba-gate/package.json"));
  return { command: process.execPath, args: [join(root, "dist", "misbehaving-server.mjs"), how] };
}

/** Runs in this process, on a loopback port of its own. */
export function startMisbehavingHttpServer(how: Misbehaviour = "none"): Promise<HttpServer> {
  return overHttp(responder(how, "", false));
}

/** An honest remote server, which has these tools too. */
export function startService(tools: Readonly<Record<string, Tool>>): Promise<HttpServer> {
  return overHttp(responder("none", "", false, tools));
}

function overHttp(respond: ReturnType<typeof responder>): Promise<HttpServer> {
  return listen(async (request, response) => {
    const message =
      request.method === "POST"
        ? ((await json(request).catch(() => ({}))) as { id?: unknown; method?: string })
        : undefined;
    if (message?.id === undefined || message.method === undefined)
      return void response.writeHead(message ? 202 : 405).end();
    response.writeHead(200, { "content-type": "text/event-stream" });
    await respond(message, {
      send: (text) => write(response, `data: ${text}\n\n`),
      sendUnfinished: (text) => write(response, text),
    });
    response.end();
  });
}

export async function listen(handle: RequestListener): Promise<HttpServer> {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    requests.push(request.headers.authorization ?? "");
    handle(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      // Not chained: under Bun 1.3, `close` returns nothing.
      server.closeAllConnections();
      server.close(() => resolve());
    });
  return { url: `http://127.0.0.1:${port}/mcp`, port, requests, close };
}
