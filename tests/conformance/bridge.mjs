// The suite speaks only HTTP. This puts a stdio server behind it: one process for each session, and one for all of
// 2026-07-28, which has none. It does what the HTTP layer of a server would, and passes everything else as it is.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

const META = "io.modelcontextprotocol/";
const MODERN = "2026-07-28";
const STATUS = { [-32601]: 404, [-32020]: 400, [-32021]: 400, [-32022]: 400 };

export async function bridge(revision, [command, ...args], options) {
  const sessions = new Map();
  const open = (id) =>
    sessions
      .set(id, session(spawn(command, args, { ...options, stdio: ["pipe", "pipe", "inherit"] }), revision))
      .get(id);
  if (revision === MODERN) await open(undefined).started();
  const server = createServer(async (request, response) => {
    let id = request.headers["mcp-session-id"];
    if (request.method === "DELETE") sessions.get(id)?.close();
    if (request.method !== "POST") return response.writeHead(request.method === "DELETE" ? 200 : 405).end();
    const message = await json(request);
    const error = revision === MODERN && faultIn(message, request.headers["mcp-protocol-version"]);
    if (error) return asJson(response, STATUS[error.code] ?? 400, { jsonrpc: "2.0", id: message.id, error });
    if (message.method === "initialize" && revision !== MODERN) {
      id = randomUUID();
      response.setHeader("mcp-session-id", id);
      open(id);
    }
    if (sessions.has(id)) sessions.get(id).pass(message, response);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/mcp`,
    async close() {
      server.close().closeAllConnections();
      await Promise.all([...sessions.values()].map((each) => each.close()));
    },
  };
}

function faultIn({ method, params }, header) {
  const requested = params?._meta?.[`${META}protocolVersion`];
  if (!requested || !params._meta[`${META}clientCapabilities`]) return { code: -32602, message: "No envelope." };
  if (requested !== header) return { code: -32020, message: "The header does not match." };
  if (requested !== MODERN)
    return { code: -32022, message: "Another version.", data: { supported: [MODERN], requested } };
  return method === "initialize" && { code: -32601, message: "Method not found" };
}

function session(child, revision) {
  const exited = once(child, "exit");
  const waiting = new Map();
  const write = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
  let count = 0;
  child.stdin.on("error", () => {});
  createInterface({ input: child.stdout }).on("line", (line) => {
    const message = JSON.parse(line);
    const meta = message.params?._meta;
    const stream = meta?.[`${META}subscriptionId`];
    const own = message.method ? (stream ?? [...waiting.keys()].at(-1)) : message.id;
    if (!waiting.has(own)) return;
    const { id, response } = waiting.get(own);
    if (stream) meta[`${META}subscriptionId`] = id;
    if (message.method) return asEvent(response, message);
    waiting.delete(own);
    if (!response) return id();
    if (!response.headersSent && revision === MODERN)
      return asJson(response, STATUS[message.error?.code] ?? 200, { ...message, id });
    asEvent(response, { ...message, id });
    response.end();
  });
  return {
    /** Some scenarios wait only half a second for an answer. */
    started: () =>
      new Promise((resolve) => {
        waiting.set("first", { id: resolve });
        const _meta = { [`${META}protocolVersion`]: MODERN, [`${META}clientCapabilities`]: {} };
        write({ jsonrpc: "2.0", id: "first", method: "tools/list", params: { _meta } });
      }),
    pass(message, response) {
      if (!message.method || message.id === undefined) return write(message) && response.writeHead(202).end();
      const id = `bridged-${count++}`;
      waiting.set(id, { id: message.id, response });
      response.on("close", () => {
        if (waiting.delete(id)) write({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: id } });
      });
      write({ ...message, id });
    },
    close() {
      child.stdin.end();
      return exited;
    },
  };
}

function asJson(response, status, message) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(message));
}

function asEvent(response, message) {
  if (!response?.headersSent) response?.writeHead(200, { "content-type": "text/event-stream" });
  response?.write(`data: ${JSON.stringify(message)}\n\n`);
}
