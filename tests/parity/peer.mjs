// A server that answers with whatever text it is told to. It is written by hand: an SDK would refuse much of that.
// As a program it speaks stdio, in the era that its argument names.
import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const TOOLS_PER_PAGE = 4;
const NUMBER_SCHEMA = { type: "object", properties: { n: { type: "number" } }, required: ["n"] };
const DESCRIBED = {
  name: "described",
  title: "A title",
  description: "Многострочное\ndescription 🍜",
  inputSchema: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    type: "object",
    properties: { token: { $ref: "#/$defs/word" }, either: { anyOf: [{ type: "null" }, { type: "integer" }] } },
    $defs: { word: { type: "string", pattern: "^\\w+$", default: "password" } },
    additionalProperties: false,
  },
  annotations: { readOnlyHint: true, idempotentHint: true },
  icons: [{ src: "data:image/png;base64,AAAA" }],
  _meta: { "example.com/ui": "ui://widget" },
};

const say = (text) => ({ content: [{ type: "text", text }] });

function createPeer(era) {
  const modern = era === "modern";
  const events = new EventEmitter().setMaxListeners(0);
  const states = {};
  const tool = (name, more) => ({ name, description: `The ${name} tool.`, inputSchema: { type: "object" }, ...more });
  let tools = [
    ...["reply", "arguments", "hold", "state", "release", "ask", "change", "doomed"].map((name) => tool(name)),
    tool("typed", { outputSchema: NUMBER_SCHEMA }),
    { name: "undescribed", inputSchema: { type: "object" } },
    DESCRIBED,
  ];
  let announce = () => {};

  const reply = async ({ body, before = [], after = [], delayMs = 0, bytesPerWrite }, { id, wire }) => {
    await sleep(delayMs);
    const complete = modern
      ? body.replace(/"result":\{(\}?)/, (_, end) => `"result":{"resultType":"complete"${end || ","}`)
      : body;
    for (const line of before) await wire.aside(line);
    await wire.reply(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},${complete}}`, bytesPerWrite);
    for (const line of after) await wire.aside(line.replace("$id", JSON.stringify(id)));
  };
  const calls = {
    reply,
    typed: reply,
    arguments: (_args, { line }) => say(/"arguments":(\{[^}]*\})/.exec(line)[1]),
    /** Reports progress, then waits to be released or cancelled. */
    async hold({ key, progress = [], everyMs = 0, alone = false }, { id, params, wire }) {
      const ended = Promise.race([once(events, `release ${key}`), once(events, `cancel ${id}`)]);
      states[key] = "running";
      for (const report of progress) {
        await sleep(everyMs);
        const { progressToken } = params._meta ?? {};
        if (progressToken !== undefined)
          await wire.aside(message({ method: "notifications/progress", params: { ...report, progressToken } }));
      }
      [states[key]] = alone ? ["released"] : await ended;
      return states[key] === "released" ? say("released") : undefined;
    },
    state: ({ key }) => say(states[key] ?? "unknown"),
    release: ({ key }) => say(String(events.emit(`release ${key}`, "released"))),
    async ask({ question }, { id, params, wire }) {
      const request = { method: "elicitation/create", params: question };
      if (modern) {
        if (params.inputResponses) return say(JSON.stringify([params.requestState, params.inputResponses.who]));
        return { resultType: "input_required", inputRequests: { who: request }, requestState: "asked" };
      }
      const answered = once(events, `answer question-${id}`);
      await wire.request(message({ id: `question-${id}`, ...request }));
      return say(JSON.stringify(["asked", ...(await answered)]));
    },
    change() {
      tools = [...tools.filter(({ name }) => name !== "doomed"), tool("grown")];
      announce();
      return say("changed");
    },
  };

  const listed = (result) => ({ ...result, ...(modern && { ttlMs: 0, cacheScope: "private" }) });
  const about = {
    capabilities: { tools: { listChanged: true }, resources: {}, prompts: {} },
    instructions: "Be brief.",
  };
  const serverInfo = { name: "peer", version: "1" };
  const methods = {
    ...(modern
      ? {
          "server/discover": () => listed({ supportedVersions: ["2026-07-28"], ...about }),
          "subscriptions/listen"({ id, params: { notifications }, wire }) {
            const _meta = { "io.modelcontextprotocol/subscriptionId": id };
            announce = () => wire.request(message({ method: "notifications/tools/list_changed", params: { _meta } }));
            wire.request(
              message({ method: "notifications/subscriptions/acknowledged", params: { notifications, _meta } }),
            );
            return new Promise(() => {});
          },
        }
      : {
          initialize({ wire }) {
            announce = () => wire.request(message({ method: "notifications/tools/list_changed" }));
            return { protocolVersion: "2025-11-25", serverInfo, ...about };
          },
        }),
    "tools/list"({ params }) {
      const end = Number(params?.cursor ?? 0) + TOOLS_PER_PAGE;
      return listed({
        tools: tools.slice(end - TOOLS_PER_PAGE, end),
        ...(end < tools.length && { nextCursor: String(end) }),
      });
    },
    "tools/call": (request) => calls[request.params.name](request.params.arguments, request),
    "resources/list": () => listed({ resources: [{ uri: "note://one", name: "one" }] }),
    "prompts/list": () => listed({ prompts: [{ name: "greet" }] }),
  };

  return {
    cancel: (id) => events.emit(`cancel ${id}`, "cancelled"),
    async receive(line, wire) {
      const { id, method, params, result, error } = JSON.parse(line);
      if (method === undefined) return events.emit(`answer ${id}`, result ?? error);
      if (method === "notifications/cancelled") return this.cancel(params.requestId);
      if (id === undefined) return;
      if (!methods[method]) return wire.reply(message({ id, error: { code: -32601, message: "Method not found" } }));
      const answer = await methods[method]({ id, params, line, wire });
      const envelope = modern && {
        resultType: "complete",
        _meta: { "io.modelcontextprotocol/serverInfo": serverInfo },
      };
      if (answer) await wire.reply(message({ id, result: { ...envelope, ...answer } }));
    },
  };
}

function message(members) {
  return JSON.stringify({ jsonrpc: "2.0", ...members });
}

async function write(stream, text, bytesPerWrite) {
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length; at += bytesPerWrite ?? bytes.length) {
    if (at > 0) await sleep(1);
    stream.write(bytes.subarray(at, at + (bytesPerWrite ?? bytes.length)));
  }
}

/** Serves `/<era>/<json or sse>/<any name>`. Each path is a server of its own, for one client at a time. */
export function httpPeers() {
  const sessions = new Map();
  return async (request, response) => {
    const [, era, framing] = request.url.split("/");
    const line = await readText(request);
    const { id, method } = JSON.parse(line || "{}");
    if (method === "initialize" || !sessions.has(request.url))
      sessions.set(request.url, { peer: createPeer(era), stream: latch() });
    const { peer, stream } = sessions.get(request.url);
    const event = (json, bytesPerWrite) => {
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      return write(response, `: a comment\r\nevent: message\r\ndata: ${json}\r\n\r\n`, bytesPerWrite);
    };
    if (request.method === "GET" && era === "legacy") {
      response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
      return stream.open(event);
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    if (id === undefined || method === undefined) response.writeHead(202);
    // In 2026-07-28, hanging up is how a client cancels.
    else if (era === "modern") response.on("close", () => peer.cancel(id));
    const json = (text, bytesPerWrite) =>
      write(response.writeHead(200, { "content-type": "application/json" }), text, bytesPerWrite);
    const onOwnStream = era === "modern" || (framing === "sse" && method === "tools/call");
    await peer.receive(line, {
      reply: framing === "sse" ? event : json,
      aside: framing === "sse" ? event : () => {},
      request: onOwnStream ? event : async (text) => (await stream.opened)(text),
    });
    response.end();
  };
}

function latch() {
  const self = {};
  self.opened = new Promise((resolve) => (self.open = resolve));
  return self;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const peer = createPeer(process.argv[2]);
  let writing = Promise.resolve();
  const send = (json, bytesPerWrite) =>
    (writing = writing.then(() => write(process.stdout, `${json}\n`, bytesPerWrite)));
  createInterface({ input: process.stdin })
    .on("line", (line) => peer.receive(line, { reply: send, aside: send, request: send }))
    .on("close", () => process.exit());
}
