import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { onTestFinished } from "vitest";
import { CLI, scriptable } from "../../support/world.js";

/** A prelude that gives the scriptable server resources and a prompt. `server.request` sends any request to the client. */
export const offering = (more = "") => `
  Object.assign(server, { uris: ["note://one"], templates: [], prompts: [{ name: "greet", description: "Greets." }] });
  server.capabilities = { tools: {}, prompts: {}, resources: { subscribe: true }, logging: {} };
  const who = require("node:path").basename(process.cwd());
  const greet = server.methods.initialize;
  Object.assign(server.methods, {
    initialize: (params) => (server.greeted?.(params.capabilities), { ...greet(), capabilities: server.capabilities }),
    "resources/list": () => ({ resources: server.uris.map((uri) => ({ uri, name: who })) }),
    "resources/templates/list": () => ({ resourceTemplates: server.templates.map((uriTemplate) => ({ uriTemplate, name: who })) }),
    "resources/read": ({ uri }) => ({ contents: [{ uri, ...(server.body ?? { text: who }) }] }),
    "resources/subscribe": ({ uri }) => (server.send({ method: "notifications/resources/updated", params: { uri } }), {}),
    "prompts/list": () => ({ prompts: server.prompts }),
    "prompts/get": ({ arguments: args }) => ({ messages: [{ role: "user", content: { type: "text", text: server.body?.text ?? who + JSON.stringify(args) } }] }),
  });
  server.request = async (method, params) => {
    const id = "own-" + Math.random();
    server.send({ id, method, params });
    for (;;) {
      const reply = server.received.find((message) => message.id === id);
      if (reply) return reply.result ?? reply.error;
      await new Promise((resolve) => setTimeout(resolve, 2));
    }
  };
  server.failNext = (error) => {
    server.send({ id: server.received.findLast(({ method }) => method === "tools/call").id, error });
    return new Promise(() => {});
  };
  ${more}`;

/** An entry with a directory, and so a prelude, of its own. */
export const within = (cwd, more = {}) => scriptable({ cwd, args: ["../scriptable.mjs"], ...more });

export async function hostOf(w, flags = [], { name = "host", era = "legacy", capabilities = {}, handlers = {} } = {}) {
  const versionNegotiation = { mode: era === "modern" ? "auto" : "legacy" };
  const client = new Client({ name, version: "1" }, { capabilities, versionNegotiation });
  for (const [method, handle] of Object.entries(handlers))
    client.setRequestHandler(method, ({ params }) => handle(params));
  onTestFinished(() => client.close());
  const args = [CLI, "serve", ...flags];
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args, cwd: w.project, env: w.env, stderr: "ignore" }),
  );
  return client;
}
