import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { remoteServer, sendJson } from "../support/remote.js";
import { failure, textOf, world } from "../support/world.js";

const isCall = (body) => body.method === "tools/call";
const reach = ({ url }, entry = {}) =>
  world({ r: { url, pinTools: false, ...entry } })
    .withoutFlows()
    .approved();
const ping = async (gateway, args = {}) => textOf(await gateway.call({ server: "r", tool: "ping" }, args));
const answer = (id) => JSON.stringify({ jsonrpc: "2.0", id, result: { content: [{ type: "text", text: "pöng" }] } });
const typed = (response, type, status = 200) => response.writeHead(status, { "content-type": type });
const events = (response) => typed(response, "text/event-stream");
const json = (response) => typed(response, "application/json");
const NOTE = '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":1}}';
const ERROR = { code: -32000, message: "The yoga session is full" };

async function byteByByte(response, text) {
  for (const byte of Buffer.from(text))
    await new Promise((resolve) => response.write(Buffer.of(byte), () => setImmediate(resolve)));
}

/** One server for many replies: each call names the one that it wants. */
async function outcomesOf(replies) {
  const remote = await remoteServer({
    intercept: (_request, response, body) => isCall(body) && replies[body.params.arguments.name](response, body.id),
  });
  const gateway = await reach(remote);
  const outcomes = {};
  for (const name of Object.keys(replies)) outcomes[name] = await ping(gateway, { name }).catch(({ code }) => code);
  expect(remote.calls.map(({ params }) => params.arguments.name)).toEqual(Object.keys(replies));
  return outcomes;
}

test("an answer is found in whatever way servers and proxies wrap it", async () => {
  const replies = {
    "a BOM before JSON": (r, id) => json(r).end(`\ufeff${answer(id)}`),
    "a charset": (r, id) => typed(r, "Application/JSON; charset=UTF-8").end(answer(id)),
    "JSON called text": (r, id) => typed(r, "text/plain").end(answer(id)),
    "a batch": (r, id) => json(r).end(`[${NOTE},${answer(id)}]`),
    "a string id": (r, id) => json(r).end(answer(String(id))),
    "a 202 with the answer": (r, id) => typed(r, "application/json", 202).end(answer(id)),
    "a BOM before events": (r, id) => events(r).end(`\ufeffdata: ${answer(id)}\n\n`),
    CR: (r, id) => events(r).write(`event: message\rdata: ${answer(id)}\r\r`),
    "CRLF, a byte at a time": (r, id) =>
      byteByByte(events(r), `data: ${answer(id).replace(",", ",\r\ndata: ")}\r\n\r\n`),
    "keep-alives": (r, id) =>
      events(r).end(`: hi\n\nevent: ping\ndata: {\n\ndata: ping\n\ndata:${answer(id)}\n: hi\n\n`),
    "a priming event": (r, id) => events(r).end(`id: 1\ndata:\n\nid: 2\ndata: ${answer(id)}\n\n`),
    "a batch in an event": (r, id) => events(r).end(`data: [${NOTE},${answer(id)}]\n\n`),
    "no last blank line": (r, id) => events(r).end(`data: ${answer(id)}`),
    "a reset right after": (r, id) => events(r).write(`data: ${answer(id)}\n\n`, () => r.destroy()),
  };
  expect(await outcomesOf(replies)).toEqual(Object.fromEntries(Object.keys(replies).map((name) => [name, "pöng"])));
});

test("a call that fails is sent once, and the failure is named", async () => {
  const cases = {
    "400 that speaks of a session": ["http_error", (r) => r.writeHead(400).end(ERROR.message)],
    "400 with an error": ["server_error", (r, id) => sendJson(r, { jsonrpc: "2.0", id, error: ERROR }, 400)],
    "500 with an error": ["server_error", (r, id) => sendJson(r, { jsonrpc: "2.0", id, error: ERROR }, 500)],
    "an error with no id": ["server_error", (r) => sendJson(r, { jsonrpc: "2.0", id: null, error: ERROR })],
    "503 with Retry-After": ["http_error", (r) => r.writeHead(503, { "retry-after": "0" }).end()],
    204: ["stream_ended", (r) => r.writeHead(204).end()],
    "another's answer": ["protocol_error", (r) => json(r).end(answer(999))],
    "a result that the SDK would ignore": [
      "protocol_error",
      (r, id) => sendJson(r, { jsonrpc: "2.0", id, result: { content: [], _meta: [] } }),
    ],
    "half an event": ["stream_ended", (r, id) => events(r).end(`data: ${answer(id).slice(0, -1)}`)],
  };
  const column = (index) => Object.fromEntries(Object.entries(cases).map(([name, row]) => [name, row[index]]));
  expect(await outcomesOf(column(1))).toEqual(column(0));
});

test("a session that is refused with 400 costs one call, and the next opens a new one", async () => {
  const remote = await remoteServer({
    intercept({ headers }, response) {
      const id = headers["mcp-session-id"];
      if (id && !remote.sessions.has(id)) response.writeHead(400).end("No valid session");
    },
  });
  const gateway = await reach(remote);
  await ping(gateway);
  remote.sessions.clear();
  expect([(await failure(ping(gateway))).code, remote.calls.length]).toEqual(["http_error", 2]);
  expect([await ping(gateway), remote.calls.length]).toEqual(["pong", 3]);
});

test.each([
  ...[202, 204, 400, 403, 404, 405, 500, 502].map((status) => [status, (r) => r.writeHead(status).end()]),
  ["a web page", (r) => typed(r, "text/html").end("<html>")],
  ["an empty body", (r) => json(r).end()],
  ["an empty stream", (r) => events(r).end()],
  ["a dropped connection", (r) => r.writeHead(200).destroy()],
])("a server that answers the probe with %s still gets initialize", async (_name, reply) => {
  const remote = await remoteServer({
    intercept: (_request, r, { method }) => method === "server/discover" && reply(r),
  });
  expect(await ping(await reach(remote))).toBe("pong");
});

describe("a call's broken stream", () => {
  /** The call's stream gives one event id and ends. Each GET that resumes it gets the next of `replies`. */
  async function resumed(first, replies) {
    const gets = [];
    const remote = await remoteServer({
      intercept({ headers }, response, body) {
        if (isCall(body)) events(response).end(first);
        if (!headers["last-event-id"]) return;
        gets.push({ from: headers["last-event-id"], at: performance.now() });
        replies[gets.length - 1](response, remote.calls[0].id);
      },
    });
    const outcome = await ping(await reach(remote)).catch(({ code }) => code);
    return { outcome, gets, calls: remote.calls.length };
  }
  const finish = (r, id) => events(r).end(`data: ${answer(id)}\n\n`);

  test("is resumed through an outage, from the last whole event", async () => {
    const { outcome, gets, calls } = await resumed("id: a\ndata:\n\n", [
      (r) => r.writeHead(503).end(),
      (r) => r.writeHead(200).destroy(),
      (r) => events(r).end(": nothing yet\n\n"),
      (r) => events(r).end(`id: b\ndata: ${NOTE}\n\nid: c\ndata: {"json`),
      finish,
    ]);
    expect([outcome, gets.map(({ from }) => from).join(""), calls]).toEqual(["pöng", "aaaab", 1]);
  });

  test("is resumed no sooner than the server asks", async () => {
    const { gets } = await resumed("id: a\n\n", [(r) => events(r).end("retry: 700\n\n"), finish]);
    expect(gets[1].at - gets[0].at).toBeGreaterThan(690);
  });

  test("does not send the call again when its session has expired", async () => {
    expect(await resumed("id: a\n\n", [(r) => r.writeHead(404).end()])).toMatchObject({
      outcome: "stream_ended",
      calls: 1,
    });
  });
});

describe("a change of tools is noticed", () => {
  /** A server whose tools change unannounced, and which leaves its listening streams to the test. */
  async function changing(era, ttlMs = 0) {
    const state = { names: ["ping"], streams: [], listings: 0, refusals: 0 };
    const remote = await remoteServer({
      era,
      intercept(request, response, { id, method }) {
        if (method === "tools/list") {
          state.listings++;
          const tools = state.names.map((name) => ({ name, inputSchema: { type: "object" } }));
          const modern = era === "modern" && { resultType: "complete", ttlMs, cacheScope: "private" };
          sendJson(response, { jsonrpc: "2.0", id, result: { tools, ...modern } });
        } else if (request.method === "GET" || method === "subscriptions/listen") {
          if (state.refusals-- > 0) response.writeHead(502).end();
          else state.streams.push(response);
        }
      },
    });
    const gateway = await reach(remote);
    await gateway.start("r");
    await vi.waitFor(() => expect(state.streams[0].headersSent).toBe(true), 10_000);
    const grown = () => vi.waitFor(() => expect(gateway.tools().map(({ tool }) => tool)).toContain("grown"), 15_000);
    return { state, grown };
  }

  test.each(["legacy", "modern"])("when a %s server's dropped stream comes back", async (era) => {
    const { state, grown } = await changing(era, 3_600_000);
    Object.assign(state, { names: ["ping", "grown"], refusals: 3 });
    state.streams[0].destroy();
    await grown();
  });

  test("when the listing's ttlMs is over, though never more often than each second", async () => {
    const { state, grown } = await changing("modern", 1);
    const before = { listings: state.listings, at: performance.now() };
    state.names.push("grown");
    await grown();
    await sleep(500);
    expect(state.listings - before.listings).toBeLessThanOrEqual(1 + (performance.now() - before.at) / 1000);
  });
});

test("a server that closes each idle stream at once is asked ever less often", async () => {
  const times = [];
  const remote = await remoteServer({
    intercept: ({ method }, r) => method === "GET" && times.push(performance.now()) && events(r).end("retry: 0\n\n"),
  });
  await (await reach(remote)).start("r");
  await vi.waitFor(() => expect(times.length).toBeGreaterThanOrEqual(5), 15_000);
  expect(times[4] - times[0]).toBeGreaterThan(1_400);
});

test("an answer that follows a 202 on the idle stream is taken", async () => {
  let stream = null;
  const remote = await remoteServer({
    async intercept({ method }, response, body) {
      if (method === "GET") {
        stream = events(response);
        stream.flushHeaders();
      }
      if (!isCall(body)) return;
      response.writeHead(202).end();
      await vi.waitUntil(() => stream, 10_000);
      await sleep(100);
      stream.write(`data: ${answer(body.id)}\n\n`);
    },
  });
  expect(await ping(await reach(remote))).toBe("pöng");
});

test("a tool's name that no header can hold is encoded there", async () => {
  const tools = [{ name: "天気", inputSchema: { type: "object" } }];
  const result = { resultType: "complete", ttlMs: 0, cacheScope: "private", tools };
  const remote = await remoteServer({
    era: "modern",
    intercept: (_request, r, { id, method }) => method === "tools/list" && sendJson(r, { jsonrpc: "2.0", id, result }),
  });
  // The SDK's server looks for the tool only once the header has matched the body.
  expect((await failure((await reach(remote)).call({ server: "r", tool: "天気" }))).message).toContain("not found");
});
