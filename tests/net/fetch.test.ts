import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import net from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { brotliCompressSync, createGzip, deflateSync, gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { systemDialer } from "../../src/net/dial.js";
import { GuardedFetch } from "../../src/net/fetch.js";
import { tunnel } from "../../src/net/proxy.js";
import { firstToAnswer } from "../../src/net/tcp.js";
import { timeLimit } from "../../src/net/time-limit.js";
import { certificateFor, dialler, listening, proxyTo, web } from "../support/listeners.js";
import { failure, REPOSITORY } from "../support/world.js";

const POST = { method: "POST", body: "x" };
const stall = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

function fetcher(url, env = {}, dial = systemDialer(env)) {
  const http = new GuardedFetch(new URL(url), dial, env);
  onTestFinished(() => http.close());
  return Object.assign(http, { read: async (outgoing) => (await http.fetch(url, outgoing)).text() });
}

/** A server in a process of its own, which goes on while this one is stalled. It prints its port. */
async function elsewhere(code) {
  const child = spawn(process.execPath, [
    "-e",
    `${code}.on("listening", function () { console.log(this.address().port) })`,
  ]);
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, port: Number(await once(child.stdout, "data")) };
}

test("a reply may take longer than any timer of the connection: plain, over TLS, through a proxy, or in mid-stream", async () => {
  const slow = ({ url }, response) => {
    if (url === "/stream") response.flushHeaders();
    setTimeout(() => response.end("late"), 5_000);
  };
  const { tls, caFile } = await certificateFor("localhost");
  const [plain, secure] = [await web(slow), await web(slow, tls)];
  const proxy = await proxyTo(plain.port);
  const replies = [
    fetcher(plain.origin).read(POST),
    fetcher(`${plain.origin}/stream`).read(),
    fetcher(`https://localhost:${secure.port}`, { SSL_CERT_FILE: caFile }).read(POST),
    fetcher(
      plain.origin,
      {},
      async (host, port) => () => tunnel(new URL(`http://127.0.0.1:${proxy.port}`), host, port, {}),
    ).read(POST),
  ];
  expect(await Promise.all(replies)).toEqual(Array(4).fill("late"));
});

test("a stall of ours is not held against the peer", async () => {
  const { port } = await web();
  const limit = timeLimit(300);
  const connecting = (await systemDialer({})("localhost", port, () => true))();
  await new Promise(process.nextTick);
  stall(400);
  (await connecting).destroy();
  expect(limit.aborted).toBe(false);
  await once(limit, "abort");
});

test("a silent address does not hold up the next, and is not abandoned for it", async () => {
  const { child, port } = await elsewhere('net.createServer().listen({ host: "127.0.0.2", port: 0, backlog: 1 })');
  child.kill("SIGSTOP");
  // With its queue full, the kernel ignores further attempts.
  const queued = Array.from({ length: 4 }, () => net.connect(port, "127.0.0.2").on("error", () => {}));
  await once(queued[0], "connect");
  const live = net.createServer().listen(port, "127.0.0.3");
  await once(live, "listening");
  const second = await firstToAnswer(["127.0.0.2", "127.0.0.3"], port);
  expect(second.remoteAddress).toBe("127.0.0.3");
  for (const socket of [second, ...queued]) socket.destroy();
  live.close();
  const slow = firstToAnswer(["127.0.0.2", "127.0.0.3"], port);
  await sleep(400);
  child.kill("SIGCONT");
  expect((await slow).remoteAddress).toBe("127.0.0.2");
  (await slow).destroy();
});

test("a kept connection that the server closed during a stall is not used", async () => {
  const { port } = await elsewhere(
    'http.createServer((q, r) => r.end("ok", () => setTimeout(() => q.socket.destroy(), 100))).listen(0, "127.0.0.1")',
  );
  const http = fetcher(`http://127.0.0.1:${port}`);
  await http.read(POST);
  await sleep(10);
  stall(600);
  expect(await http.read(POST)).toBe("ok");
});

test("when the connection is lost, a GET is repeated and a POST is not", async () => {
  const server = await web((request, response) =>
    server.requests.length === 2 ? response.end("ok") : request.socket.destroy(),
  );
  const http = fetcher(server.origin);
  expect(await http.read()).toBe("ok");
  expect((await failure(http.read(POST))).hint).toContain("may or may not have run");
  expect(server.requests.map(({ method }) => method)).toEqual(["GET", "GET", "POST"]);
});

test("a request that is cancelled while it waits for a connection ends at once, and is never sent", async () => {
  const { origin, port, requests } = await web();
  const cancel = new AbortController();
  const http = fetcher(origin, {}, async (...all) => {
    cancel.abort();
    await sent.catch(() => {});
    return dialler(port)(...all);
  });
  const sent = http.send(new URL(origin), { ...POST, signal: cancel.signal });
  expect((await failure(sent)).code).toBe("unreachable");
  await http.read();
  expect(requests.map(({ method }) => method)).toEqual(["GET"]);
});

test.each([
  ["gzip", gzipSync],
  ["Deflate", deflateSync],
  ["br", (body) => brotliCompressSync(body)],
  ["gzip, br", (body) => brotliCompressSync(gzipSync(body))],
  ["identity", (body) => body],
])("a body in %s is decoded, and the limit counts what it decodes to", async (encoding, encode) => {
  const { origin } = await web(({ url }, response) => {
    const body = "a".repeat(Number(url.slice(1)));
    response.setHeader("content-encoding", encoding).end(body && encode(body));
  });
  expect([await fetcher(`${origin}/3`).read(), await fetcher(`${origin}/0`).read()]).toEqual(["aaa", ""]);
  expect((await failure(fetcher(`${origin}/1100000`).read())).code).toBe("limit_exceeded");
});

test("a compressed stream arrives as it is flushed, and dropping it closes the connection", async () => {
  const { origin, requests } = await web((_request, response) => {
    const gzip = createGzip();
    gzip.pipe(response.setHeader("content-encoding", "gzip"));
    gzip.write("first");
    gzip.flush();
  });
  const incoming = await fetcher(origin).send(new URL(origin), {});
  expect(String(await once(incoming, "data"))).toBe("first");
  incoming.destroy();
  await new Promise((resolve) => requests[0].socket.once("close", resolve));
});

test("only an unknown authority gets the advice to name a CA", async () => {
  const { tls, caFile } = await certificateFor("other.example.com");
  const url = `https://localhost:${(await web(undefined, tls)).port}`;
  expect((await failure(fetcher(url).read())).hint).toContain("NODE_EXTRA_CA_CERTS");
  expect((await failure(fetcher(url, { SSL_CERT_FILE: caFile }).read())).hint).toContain("Check the URL");
});

test("a proxy's answer may come in pieces with the peer's first bytes, and a refusal is named", async () => {
  const through = async (...pieces) => {
    const proxy = net.createServer(async (socket) => {
      await once(socket, "data");
      for (const piece of pieces) await sleep(20, socket.write(piece));
      socket.end();
    });
    const { port } = await listening(proxy);
    return text(await tunnel(new URL(`http://me:100%@127.0.0.1:${port}`), "127.0.0.1", port, {}));
  };
  expect(await through("HTTP/1.0 200 OK\r", "\n\r\nSSH-", "2.0")).toBe("SSH-2.0");
  expect((await failure(through("HTTP/1.1 407 No\r\n\r\n"))).message).toContain("it answered 407");
  expect((await failure(through("HTTP/1.1"))).message).toContain("closed");
});

test.each(Object.keys(process.env).filter((name) => name.startsWith("TEST_BUN")))(
  "under %s, requests go over the checked connection and no other",
  async (runtime) => {
    const { tls, caFile } = await certificateFor("localhost");
    const named = await certificateFor("auth.example.com");
    const zipped = (_request, response) => response.setHeader("content-encoding", "gzip").end(gzipSync("reached"));
    const [plain, secure, auth] = [await web(zipped), await web(undefined, tls), await web(undefined, named.tls)];
    const proxies = [
      `http://localhost:${(await proxyTo(secure.port)).port}`,
      `https://localhost:${(await proxyTo(secure.port, tls)).port}`,
    ];
    const login = (server) => ({
      server: "https://mcp.example.com",
      url: `https://auth.example.com:${auth.port}`,
      names: { "mcp.example.com": server, "auth.example.com": "10.0.0.2" },
      env: { SSL_CERT_FILE: named.caFile },
    });
    const cases = [
      { server: plain.origin },
      { server: `https://localhost:${secure.port}`, env: { SSL_CERT_FILE: caFile } },
      ...proxies.map((proxy) => ({
        server: `https://localhost:${secure.port}`,
        env: { SSL_CERT_FILE: caFile },
        proxy,
      })),
      login("10.0.0.1"),
      login("192.0.2.1"),
      { server: `https://localhost:${secure.port}` },
      { server: `https://localhost:${auth.port}`, env: { SSL_CERT_FILE: named.caFile } },
    ];
    const script = join(REPOSITORY, "tests/fixtures/fetcher.ts");
    const { stdout } = await promisify(execFile)(process.env[runtime], [script, JSON.stringify(cases)]);
    expect(JSON.parse(stdout)).toEqual([...Array(5).fill("reached"), "url_refused", "unreachable", "unreachable"]);
    expect([secure.requests.length, auth.requests.length]).toEqual([3, 1]);
  },
);

test.each(["identity", "gzip"])("cancelling ends the reading of a silent stream in %s", async (encoding) => {
  const { origin } = await web((_request, response) => response.setHeader("content-encoding", encoding).flushHeaders());
  const cancel = new AbortController();
  const reading = text(await fetcher(origin).send(new URL(origin), { signal: cancel.signal }));
  cancel.abort();
  expect((await failure(reading)).name).toBe("AbortError");
});
