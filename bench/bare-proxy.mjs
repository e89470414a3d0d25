// The fair peer for `serve`: the official SDK's server in front of its client, with no protection at all.
// Arguments: the server's era, then its command line.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const [era, command, ...args] = process.argv.slice(2);
const INFO = { name: "bare-proxy", version: "1" };

const client = new Client(INFO, { versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" } });
await client.connect(new StdioClientTransport({ command, args, stderr: "ignore" }));
process.stdin.on("end", () => client.close());

serveStdio(() => {
  const server = new Server(INFO, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => client.listTools());
  server.setRequestHandler("tools/call", ({ params }, { mcpReq }) =>
    client.callTool({ name: params.name, arguments: params.arguments }, { signal: mcpReq.signal }),
  );
  return server;
});
