// A server with no dependencies, for the `initialize` handshake. It lists one tool on each page.
import { createInterface } from "node:readline";

const tools = {
  echo: (text) => text,
  upper: (text) => text.toUpperCase(),
  length: (text) => String(text.length),
};
const names = Object.keys(tools);
const inputSchema = { type: "object", properties: { text: { type: "string" } }, required: ["text"] };

const methods = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "mock-legacy", version: "1.0.0" },
  }),
  "tools/list": ({ cursor = "0" }) => {
    const page = Number(cursor);
    const nextCursor = page + 1 < names.length ? String(page + 1) : undefined;
    return {
      tools: [{ name: names[page], description: `Gives the ${names[page]} of its text.`, inputSchema }],
      nextCursor,
    };
  },
  "tools/call": ({ name, arguments: { text = "" } }) => ({ content: [{ type: "text", text: tools[name](text) }] }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params = {} } = JSON.parse(line);
  if (id === undefined) continue;
  const outcome = methods[method]
    ? { result: methods[method](params) }
    : { error: { code: -32601, message: "Method not found" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
}
