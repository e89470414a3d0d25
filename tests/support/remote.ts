import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer as McpServerV1 } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { web } from "./listeners.js";

const pong = () => ({ content: [{ type: "text", text: "pong" }] });

/**
 * A remote server on the official SDK, with one tool, `ping`: v1 with sessions, or v2 for 2026-07-28.
 * `intercept` sees each request first, and may answer it instead.
 */
export async function remoteServer({ era = "legacy", json = false, intercept = () => {}, tls = undefined } = {}) {
  const sessions = new Map();
  const calls = [];
  const modern = toNodeHandler(
    createMcpHandler(() => {
      const server = new McpServer({ name: "remote", version: "1" });
      server.registerTool("ping", {}, pong);
      return server;
    }),
  );
  const legacy = async (request, response, body) => {
    const id = request.headers["mcp-session-id"];
    if (id && !sessions.has(id)) return response.writeHead(404).end();
    let transport = sessions.get(id);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        enableJsonResponse: json,
        onsessioninitialized: (fresh) => sessions.set(fresh, transport),
      });
      const server = new McpServerV1({ name: "remote", version: "1" });
      server.registerTool("ping", {}, pong);
      await server.connect(transport);
    }
    await transport.handleRequest(request, response, body);
  };
  const listener = await web(async (request, response) => {
    const raw = await text(request).catch(() => "");
    const body = raw.startsWith("{") ? JSON.parse(raw) : undefined;
    if (body?.method === "tools/call") calls.push(body);
    await intercept(request, response, body ?? raw, raw);
    if (!response.headersSent) await (era === "modern" ? modern : legacy)(request, response, body);
  }, tls);
  return { ...listener, url: `${listener.origin}/mcp`, sessions, calls };
}

export function sendJson(response, body, status = 200) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

/** A remote server that takes only tokens for which `accepts` holds, and names `issuer()` as where to get them. */
export async function protectedServer(issuer, accepts, scopes = undefined) {
  const remote = await remoteServer({
    async intercept(request, response, body) {
      const metadata = "/.well-known/oauth-protected-resource/mcp";
      if (request.url === metadata)
        return sendJson(response, {
          resource: remote.url,
          authorization_servers: [issuer()],
          scopes_supported: scopes,
        });
      const verdict = await accepts(request.headers.authorization?.slice("Bearer ".length), body);
      if (typeof verdict === "string")
        response.writeHead(403, { "www-authenticate": `Bearer error="insufficient_scope", scope="${verdict}"` }).end();
      else if (!verdict)
        response.writeHead(401, { "www-authenticate": `Bearer resource_metadata="${remote.origin}${metadata}"` }).end();
    },
  });
  return remote;
}
