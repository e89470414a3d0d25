import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { expect, test, vi } from "vitest";
import { convert } from "../../src/setup/import/convert.js";
import { web } from "../support/listeners.js";
import { remoteServer } from "../support/remote.js";
import { failure, textOf, world } from "../support/world.js";

const ping = async (gateway) => textOf(await gateway.call("mcp_r_ping"));

async function oldServer() {
  const sessions = new Map();
  const listener = await web(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://x");
    if (pathname === "/messages")
      return sessions.get(searchParams.get("sessionId")).handlePostMessage(request, response);
    if (request.method !== "GET") return response.writeHead(405).end();
    const transport = new SSEServerTransport("/messages", response);
    sessions.set(transport.sessionId, transport);
    const server = new McpServer({ name: "old", version: "1" });
    server.registerTool("ping", {}, () => ({ content: [{ type: "text", text: "pong" }] }));
    await server.connect(transport);
  });
  return { ...listener, sessions, url: `${listener.origin}/sse` };
}

test("an entry that says sse is carried with its token, and gets a new session once its stream has ended", async () => {
  const { url, requests, sessions } = await oldServer();
  const w = world(
    { r: { type: "sse", url, auth: { type: "bearerEnv", env: "KEY" } } },
    {},
    { KEY: "q7Zr2LmX9vKd4TnB" },
  );
  const gateway = await w.approved();
  expect([await ping(gateway), gateway.status().servers[0].transport]).toEqual(["pong", "sse"]);
  expect(new Set(requests.map(({ headers }) => headers.authorization))).toEqual(new Set(["Bearer q7Zr2LmX9vKd4TnB"]));
  await [...sessions.values()][0].close();
  await vi.waitFor(() => expect(gateway.status().servers[0].state).toBe("crashed"), 20_000);
  expect([await ping(gateway), sessions.size, (await w.cli("call r ping")).stdout]).toEqual(["pong", 2, "pong\n"]);
});

test("neither transport falls back to the other, and each failure names the cure", async () => {
  const [old, current] = [await oldServer(), await remoteServer()];
  const gateway = await world({ r: { url: old.url }, wrong: { type: "sse", url: current.url } }).approved();
  expect(await failure(gateway.start("r"))).toMatchObject({
    code: "malformed_sse",
    hint: expect.stringContaining('"type": "sse"'),
  });
  expect(await failure(gateway.start("wrong"))).toMatchObject({
    code: "malformed_sse",
    hint: expect.stringContaining('remove "sse"'),
  });
  expect(old.sessions.size).toBe(0);
});

test.each([
  ["names another origin", (other) => `event: endpoint\ndata: ${other}/messages\n\n`, "url_refused"],
  ["never names an endpoint", () => ": hello\n\n", "timeout"],
])("a stream that %s is given up", async (_name, first, code) => {
  const other = await web();
  const { origin } = await web((_, response) =>
    response.writeHead(200, { "content-type": "text/event-stream" }).write(first(other.origin)),
  );
  const gateway = await world({
    r: { type: "sse", url: origin, ...(code === "timeout" && { startupTimeoutMs: 500 }) },
  }).approved();
  expect([(await failure(gateway.start("r"))).code, other.requests]).toEqual([code, []]);
});

test("a balancer's cookie goes back to its origin until it expires, beside the entry's own", async () => {
  let setting = ["node=a; Path=/; HttpOnly", "gone=1; Expires=Thu, 01 Jan 1970 00:00:00 GMT"];
  const remote = await remoteServer({ intercept: (_, response) => void response.setHeader("set-cookie", setting) });
  const gateway = await world({ r: { url: remote.url, headers: { Cookie: "own=1; node=old" } } }).approved();
  const sent = () =>
    ping(gateway).then(() => remote.requests.findLast(({ method }) => method === "POST").headers.cookie);
  expect(await sent()).toBe("own=1; node=a");
  setting = ["node=; Max-Age=0"];
  await sent();
  expect(await sent()).toBe("own=1; node=old");
});

test.each([
  [{ type: "sse", url: "https://a.example/events" }, "sse"],
  [{ url: "https://a.example/sse" }, "sse"],
  [{ type: "http", url: "https://a.example/sse" }, "streamableHttp"],
])("another host's %j becomes %s", (fields, transport) => {
  expect(convert({ name: "a", fields }, { isSet: () => true }).launch.transport).toBe(transport);
});
