import { describe, expect, test } from "vitest";
import { systemDialer } from "../../src/net/dial.js";
import { GuardedFetch } from "../../src/net/fetch.js";
import { proxyFor } from "../../src/net/proxy.js";
import { createCanary } from "../../src/testing/index.js";
import { certificateFor, dialler, proxyTo, web } from "../support/listeners.js";
import { remoteServer } from "../support/remote.js";
import { failure, textOf, world } from "../support/world.js";

const isCall = (body) => body.method === "tools/call";
const ping = async (gateway) => textOf(await gateway.call("mcp_r_ping"));
const reach = (entry, variables = {}, options = {}) => world({ r: entry }, {}, variables).approved(options);

test.each([
  ["legacy", false, "2025-11-25"],
  ["legacy", true, "2025-11-25"],
  ["modern", false, "2026-07-28"],
])("a %s server (JSON replies: %s) is called through policy and audit", async (era, json, protocolVersion) => {
  const remote = await remoteServer({ era, json });
  const w = world({ r: { url: remote.url, trustMode: "safe" } });
  const gateway = await w.approved();
  expect(await ping(gateway)).toBe("pong");
  expect(gateway.status().servers[0]).toMatchObject({
    lifecycle: era,
    protocolVersion,
    trustMode: "normal",
    warnings: [expect.stringContaining("cannot be sandboxed")],
  });
  expect(w.records().map(({ type }) => type)).toEqual(["approve", "pins", "start", "call", "outcome"]);
});

test.each([
  [
    "bearerEnv",
    { auth: { type: "bearerEnv", env: "KEY" } },
    "",
    ({ headers }) => headers.authorization.replace("Bearer ", ""),
  ],
  [
    "apiKeyEnv",
    { auth: { type: "apiKeyEnv", header: "X-API-Key", env: "KEY" } },
    "",
    ({ headers }) => headers["x-api-key"],
  ],
  ["a key in the URL", {}, "?apiKey=${ENV:KEY}", ({ url }) => new URL(url, "http://x").searchParams.get("apiKey")],
])("%s is sent, needs no keychain, and is masked when the server echoes it", async (_name, entry, query, sentIn) => {
  const canary = createCanary("made-up+key&9f3a7c1d");
  const remote = await remoteServer({
    intercept: (request, response, body) =>
      body.params?.arguments?.fail && response.writeHead(500).end(`${request.url} ${request.rawHeaders}`),
  });
  const w = world({ r: { url: remote.url + query, ...entry } }, {}, { KEY: canary.value });
  await w.cli("approve --yes");
  expect((await w.cli("call r ping")).stdout).toBe("pong\n");
  expect(new Set(remote.requests.map(sentIn))).toEqual(new Set([canary.value]));
  const { code, all } = await w.cli("call r ping fail=1");
  expect([code, all]).toEqual([5, expect.stringContaining("HTTP 500")]);
  for (const secret of [canary, ...[...remote.sessions.keys()].map(createCanary)]) {
    secret.assertAbsent(all);
    secret.assertAbsentFromFiles(w.root);
  }
});

test.each([
  ["http_401", 4, (response) => response.writeHead(401).end()],
  ["http_403", 5, (response) => response.writeHead(403).end()],
  ["http_404", 5, (response) => response.writeHead(404).end()],
  ["http_429", 5, (response) => response.writeHead(429, { "retry-after": "3600" }).end()],
  ["http_error", 5, (response) => response.writeHead(503).end("down")],
  ["malformed_sse", 5, (response) => response.writeHead(200, { "content-type": "text/html" }).end("<html>")],
  ["malformed_sse", 5, (response) => response.writeHead(405).end()],
  [
    "malformed_sse",
    5,
    (response) =>
      response.writeHead(200, { "content-type": "text/event-stream" }).write("event: endpoint\ndata: /messages\n\n"),
  ],
  [
    "malformed_sse",
    5,
    (response) => response.writeHead(200, { "content-type": "text/event-stream" }).end("data: {not json\n\n"),
  ],
  ["malformed_sse", 5, (response) => response.writeHead(200, { "content-type": "text/event-stream" }).end("<html>\n")],
  [
    "protocol_error",
    5,
    (response) => response.writeHead(200, { "content-type": "application/json" }).end('{"hello":1}'),
  ],
  ["unreachable", 5, (response) => response.destroy()],
  ["unreachable", 5, ({ socket }) => socket.write("HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n")],
  ["timeout", 5, (response) => response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders()],
])("%s exits %i with a next step (case %#)", async (code, exitCode, answer) => {
  const { origin } = await web((_request, response) => answer(response));
  const w = world({ r: { url: `${origin}/mcp`, timeoutMs: 200 } });
  await w.approved();
  const outcome = await w.cli("call r ping --json");
  expect([outcome.code, outcome.json.error]).toEqual([
    exitCode,
    { code, message: expect.stringMatching(/\w/), hint: expect.stringMatching(/\w/) },
  ]);
});

test("a redirect is followed within the origin, and never out of it", async () => {
  const elsewhere = await remoteServer();
  const remote = await remoteServer({
    intercept: ({ url }, response) =>
      url !== "/mcp" && response.writeHead(307, { location: url === "/near" ? "/mcp" : elsewhere.url }).end(),
  });
  expect(await ping(await reach({ url: `${remote.origin}/near` }))).toBe("pong");
  expect((await failure(ping(await reach({ url: `${remote.origin}/far` })))).code).toBe("redirect_refused");
  expect(elsewhere.requests).toEqual([]);
});

test("an expired session reconnects once", async () => {
  let alwaysExpired = false;
  const remote = await remoteServer({
    intercept: (_request, response, body) => alwaysExpired && isCall(body) && response.writeHead(404).end(),
  });
  const gateway = await reach({ url: remote.url });
  await ping(gateway);
  remote.sessions.clear();
  expect(await Promise.all([ping(gateway), ping(gateway), ping(gateway)])).toEqual(["pong", "pong", "pong"]);
  alwaysExpired = true;
  const before = remote.calls.length;
  expect([(await failure(ping(gateway))).code, remote.calls.length - before]).toEqual(["session_expired", 2]);
});

test("a call that is sent again is not held to the flow that it began", async () => {
  const remote = await remoteServer();
  const w = world(null);
  w.configure({ r: { url: remote.url, labels: ["private", "untrusted", "outward"] } }, { flows: "deny" });
  const gateway = await w.approved();
  await gateway.start("r");
  remote.sessions.clear();
  expect([await ping(gateway), (await failure(ping(gateway))).code]).toEqual(["pong", "denied"]);
});

test("429 is waited out, also on the probe, which then still finds the newer protocol", async () => {
  const limited = new Set();
  const remote = await remoteServer({
    era: "modern",
    intercept: (_request, response, { method }) =>
      !limited.has(method) && limited.add(method) && response.writeHead(429, { "retry-after": "0" }).end(),
  });
  const gateway = await reach({ url: remote.url });
  expect([await ping(gateway), gateway.status().servers[0].lifecycle]).toEqual(["pong", "modern"]);
});

test.each([
  ["stream_ended", (response) => response.writeHead(200, { "content-type": "text/event-stream" }).end(": nothing\n\n")],
  [
    "stream_ended",
    (response) =>
      response.writeHead(200, { "content-type": "text/event-stream" }).write(": hi\n\n", () => response.destroy()),
  ],
  [
    "stream_ended",
    (response) => response.writeHead(200, { "content-type": "application/json" }).write("{", () => response.destroy()),
  ],
  ["unreachable", (response) => response.writeHead(200).destroy()],
])("a call whose outcome is unknown fails with %s, and is not replayed (case %#)", async (code, answer) => {
  const remote = await remoteServer({ intercept: (_request, response, body) => isCall(body) && answer(response) });
  const error = await failure(ping(await reach({ url: remote.url, timeoutMs: 600_000 })));
  expect([error.code, remote.calls.length]).toEqual([code, 1]);
});

test("HTTPS_PROXY and an extra CA are honoured, and without the CA the certificate is refused", async () => {
  const { tls, caFile } = await certificateFor("mcp.example.com");
  const proxy = await proxyTo((await remoteServer({ tls })).port);
  const entry = { url: "https://mcp.example.com/mcp" };
  const HTTPS_PROXY = `http://me:pw@127.0.0.1:${proxy.port}`;
  expect(await ping(await reach(entry, { HTTPS_PROXY, NODE_EXTRA_CA_CERTS: caFile }))).toBe("pong");
  expect(proxy.tunnels[0]).toEqual({ target: "mcp.example.com:443", authorization: `Basic ${btoa("me:pw")}` });
  expect((await failure(ping(await reach(entry, { HTTPS_PROXY })))).hint).toContain("NODE_EXTRA_CA_CERTS");
});

test.each([
  ["a.example.com", ".example.com", false],
  ["example.com", "other.net, example.com", false],
  ["badexample.com", "example.com", true],
  ["example.com", "example.com:8443", true],
  ["10.1.2.3", "10.0.0.0/8", false],
  ["example.com", "*", false],
  ["localhost", "", false],
])("%s with NO_PROXY=%s is proxied: %s", (host, NO_PROXY, proxied) => {
  expect(proxyFor(host, 443, { HTTPS_PROXY: "proxy.test:3128", NO_PROXY }) !== undefined).toBe(proxied);
});

describe("a URL that a server supplies", () => {
  test.each([
    "http://auth.example.com/",
    "javascript:alert(1)",
    "https://127.0.0.1/",
    "https://localhost/",
    "https://10.0.0.1/",
    "https://[::ffff:10.0.0.1]/",
    "https://169.254.0.9/",
    "https://me@auth.example.com/",
  ])("is refused unseen when it is %s", async (url) => {
    const http = new GuardedFetch(new URL("https://mcp.example.com/mcp"), dialler(0), {});
    await http.check(new URL("https://auth.example.com/"));
    expect((await failure(http.check(new URL(url)))).code).toBe("url_refused");
  });

  test("may resolve to a private address only if the configured server does", async () => {
    const { tls, caFile } = await certificateFor("auth.example.com");
    const { port } = await web(undefined, tls);
    const fetchWith = (serverAddress) => {
      const dial = (host, ...rest) =>
        dialler(port, host === "mcp.example.com" ? serverAddress : "10.0.0.2")(host, ...rest);
      return new GuardedFetch(new URL("https://mcp.example.com/mcp"), dial, { SSL_CERT_FILE: caFile }).fetch(
        "https://auth.example.com/",
      );
    };
    expect(await (await fetchWith("10.0.0.1")).text()).toBe("reached");
    expect((await failure(fetchWith("93.184.216.34"))).code).toBe("url_refused");
  });

  test("has its body capped", async () => {
    const { origin } = await web((_request, response) => response.write("x".repeat(2_000_000)));
    expect((await failure(new GuardedFetch(new URL(origin), systemDialer({}), {}).fetch(origin))).code).toBe(
      "limit_exceeded",
    );
  });
});

test("the system's dialler connects only to an address that is admitted", async () => {
  const { port } = await web();
  const dial = (admitted) => systemDialer({})("localhost", port, (address) => address === admitted);
  const socket = await (await dial("127.0.0.1"))();
  expect([socket.remoteAddress, await dial("nothing")]).toEqual(["127.0.0.1", undefined]);
  socket.destroy();
});
