import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import net from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { misbehavingStdioServer, startMisbehavingHttpServer } from "../../src/testing/index.js";
import { isAnyProcessMarked } from "../../src/testing/scenarios/bounds.js";
import { kitScenarios } from "../support/kit.js";
import { listening } from "../support/listeners.js";
import { failure, REPOSITORY, scriptable, world } from "../support/world.js";

kitScenarios("bounds");

/** The misbehaviour, what its call gives, and whether the same server answers afterwards. */
const CASES = [
  ["endless-line", /^limit_exceeded: .*size limit of 32 MiB/, true],
  ["huge-result", /^limit_exceeded: .*size limit of 32 MiB/, true],
  ["large-result", /truncated to 1048576 bytes from 5000000 bytes\]$/, true],
  ["deep-nesting", /^limit_exceeded: .*nesting limit of 128/, true],
  ["endless-pages", /^limit_exceeded: .*limit of 1000 pages/, false],
  ["huge-pages", /^limit_exceeded: .*size limit of 8 MiB/, false],
  ["ten-thousand-tools", /^limit_exceeded: .*limit of 2000 tools/, false],
  ...[
    "repeating-pages",
    "invalid-tool",
    "backtracking-schema",
    "stderr-flood",
    "notification-flood",
    "ping-flood",
    "prompt-flood",
    "wrong-ids",
    "duplicate-ids",
    "ignores-sigterm",
  ].map((how) => [how, /^done$/, true]),
];

async function reportOf({ project, env }, host, ...args) {
  const script = join(REPOSITORY, "tests/fixtures", host);
  const { stdout } = await promisify(execFile)(process.execPath, [script, ...args], { cwd: project, env });
  return JSON.parse(stdout);
}

describe.each(["stdio", "http"])("over %s, under 256 MB and beside a healthy server", (transport) => {
  const cases = transport === "stdio" ? [...CASES, ["never-reads", /^done$/, false]] : CASES;
  test.each(cases)("%s", async (how, expected, survives) => {
    const remote = transport === "http" ? await startMisbehavingHttpServer(how) : undefined;
    onTestFinished(() => remote?.close());
    const bad = {
      ...(remote ? { url: remote.url } : misbehavingStdioServer(how)),
      timeoutMs: how === "never-reads" ? 6_000 : 40_000,
    };
    const w = world({ bad, good: misbehavingStdioServer() });
    const { outcome, afterwards, beside, peakMb } = await reportOf(w, "measured-host.mjs");
    expect(outcome).toMatch(expected);
    expect([afterwards === "done", beside]).toEqual([survives, ["done"]]);
    expect(peakMb).toBeLessThan(256);
  });
});

test("large errors, each naming a new key, do not add up in memory", async () => {
  const code = 'throw new Error("some_long_token_" + server.received.length + " x\\n" + "a line\\n".repeat(120_000))';
  const { failures, peakMb } = await reportOf(world(), "long-lived-host.mjs", code, "350");
  expect(failures).toBe(350);
  expect(peakMb).toBeLessThan(256);
});

test("SIGKILL of the gateway, at any point, leaves no process and loses no approval", async () => {
  const marker = `orphan-${randomUUID()}`;
  const stubborn = `process.on("SIGTERM", () => {}); process.exit = () => {}; setTimeout(() => process.reallyExit(), 30_000); sh("setsid sh -c 'sleep 30; : $MARK' >/dev/null 2>&1 &".replace("$MARK", process.argv[2]))`;
  const w = world({ s: scriptable({ args: ["scriptable.mjs", marker] }) }, { "prelude.js": stubborn });
  await w.cli("approve --yes");
  for (const delay of [60, 90, 110, 130, 150, 180, 220, undefined]) {
    const gateway = w.spawn(["call", "s", "run", "code=await new Promise(() => {})"]);
    if (delay) await sleep(delay);
    else await vi.waitFor(() => expect(isAnyProcessMarked(`sleep 30; : ${marker}`)).toBe(true), 20_000);
    gateway.kill("SIGKILL");
    await vi.waitFor(() => expect(isAnyProcessMarked(marker)).toBe(false), 10_000);
  }
  expect([(await w.cli("call s echo")).code, (await w.cli("audit verify")).code]).toEqual([0, 0]);
});

test("a server that does not read is refused more input at the write queue's limit", async () => {
  const gateway = await world({ s: scriptable({ timeoutMs: 1_000 }) }).approved();
  await gateway.run("process.stdin.pause(); setTimeout(() => {}, 30_000)");
  const calls = Array.from({ length: 5 }, () => failure(gateway.call("mcp_s_echo", { text: "x".repeat(8_000_000) })));
  expect((await Promise.all(calls)).at(-1).message).toContain("write queue is past its limit of 16 MiB");
});

test("connections past the limit are refused, and the rest stay open", async () => {
  const { port, connections } = await listening(net.createServer());
  const w = world({ s: scriptable({ permissions: { network: [`localhost:${port}`] } }) });
  const gateway = await w.approved();
  await gateway.run(
    `for (let n = 0; n < 300; n++) await new Promise((resolve) => require("net").connect(${port}, "127.0.0.1", resolve).on("error", resolve))`,
  );
  await vi.waitFor(
    () => expect([connections(), w.records({ denied: true })[0]?.rule]).toEqual([256, "limit of 256 connections"]),
    10_000,
  );
});

test("a flood of hosts raises a bounded number of prompts and records", async () => {
  let pending = 0;
  const w = world();
  const gateway = await w.approved();
  const code =
    "await Promise.any(Array.from({ length: 200 }, (_, n) => fetch(`http://h${n}.example.com`).catch(() => {}))); await new Promise((r) => setTimeout(r, 1000))";
  await gateway.run(code, "s", { prompt: () => new Promise(() => pending++) });
  expect(pending).toBe(32);
  expect(w.records({ denied: true }).length).toBeLessThanOrEqual(102);
});

/** Sends bytes to a granted port from inside, and gives all that comes back. */
const rawExchange = (port, bytes) =>
  `const socket = require("net").connect(${port}, "127.0.0.1"); let all = ""; socket.on("error", () => {}).on("data", (data) => all += data).write(${JSON.stringify(bytes)});
  await new Promise((resolve) => socket.on("close", resolve)); return all`;
const UPGRADE = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: upgrade\r\nUpgrade: websocket\r\n";
const GET = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
const REFUSED = "HTTP/1.1 400 No\r\ncontent-length: 0\r\n\r\n";

test.each([
  ["an upgrade with two Host headers", `${UPGRADE}Host: localhost\r\n\r\n`, REFUSED],
  ["an upgrade with a Trailer", `${UPGRADE}Trailer: x\r\n\r\n`, REFUSED],
  ["a control character in the status line", GET, "HTTP/1.1 200 O\x01K\r\ncontent-length: 0\r\n\r\n"],
  ["a Trailer on a reply of fixed length", GET, "HTTP/1.1 200 \r\ntrailer: x\r\ncontent-length: 0\r\n\r\n"],
])("%s is carried, and answered as it would be directly", async (_name, request, reply) => {
  const { port } = await listening(net.createServer((socket) => socket.once("data", () => socket.end(reply))));
  const gateway = await world({ s: scriptable({ permissions: { network: [`localhost:${port}`] } }) }).approved();
  expect(await gateway.run(rawExchange(port, request))).toBe(reply);
});

test.each([
  ["an upgrade that nobody asked for", GET, "HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n"],
  ["a reset before the first word", "", undefined],
])("%s ends that connection, and nothing else", async (_name, request, reply) => {
  const answer = (socket) =>
    reply === undefined
      ? setTimeout(() => socket.resetAndDestroy(), 50)
      : socket.once("data", () => socket.write(reply));
  const { port } = await listening(net.createServer(answer));
  const w = world({ s: scriptable({ timeoutMs: 10_000, permissions: { network: [`localhost:${port}`] } }) });
  await w.approved();
  expect(await w.cli(["call", "s", "run", `code=${rawExchange(port, request)}`])).toMatchObject({
    code: 0,
    stderr: "",
  });
});

test("connections that close at once do not use up the limit", async () => {
  const { port } = await listening(net.createServer((socket) => socket.once("data", () => socket.end("reached"))));
  const gateway = await world({ s: scriptable({ permissions: { network: [`localhost:${port}`] } }) }).approved();
  await gateway.run(
    `for (let n = 0; n < 300; n++) await new Promise((resolve) => require("net").connect(${port}, "127.0.0.1", function () { this.destroy(); setTimeout(resolve, 2); }).on("error", resolve))`,
  );
  expect(await gateway.run(rawExchange(port, "hello\n"))).toBe("reached");
});

test("a server that litters the project, or is refused without end, cannot flood the log or stop its next start", async () => {
  const w = world({ s: scriptable({ permissions: { write: ["."] } }) });
  await w.approved();
  const litter =
    'for (let n = 0; n < 2000; n++) for (const name of [".env.", "a.mk."]) try { fs.writeFileSync(name + n + ".mk", "") } catch {}';
  const { code } = await w.cli(["call", "s", "run", `code=${litter}; sh("chmod 600 .")`]);
  const files = w.records().filter(({ type }) => type === "file");
  expect(files.map(({ decision, path, count }) => [decision, path, count])).toEqual([
    ["allow", w.project, 2000],
    ["deny", w.project, 2000],
  ]);
  expect([code, w.records().length < 150, (await w.cli("call s echo")).code]).toEqual([0, true, 0]);
});

test("instructions past the limit fail the start", async () => {
  const start = async (length) =>
    (await world(undefined, { "prelude.js": `server.instructions = "x".repeat(${length})` }).approved()).start("s");
  await start(262_144);
  expect((await failure(start(262_145))).message).toContain("instructions past the limit");
});

test("a server's questions past the limit are declined unseen", async () => {
  const gateway = await world().approved();
  const shown = [];
  const elicit = ({ message }) => new Promise(() => shown.push(message));
  const code = `const ask = (message) => server.ask({ message, requestedSchema: { type: "object", properties: {} } });
    const long = ask("x".repeat(300_000));
    for (let n = 0; n < 8; n++) ask("short");
    return Promise.all([long, ask("ninth")])`;
  expect(JSON.parse(await gateway.run(code, "s", { elicit }))).toEqual([{ action: "decline" }, { action: "decline" }]);
  expect(shown).toEqual(Array(8).fill("short"));
});

test("progress past the rate limit is dropped, but not a call's last report", async () => {
  const gateway = await world().approved();
  const seen = [];
  const code = `for (let progress = 1; progress <= 5_000; progress++)
    server.send({ method: "notifications/progress", params: { progressToken: meta.progressToken, progress } })`;
  await gateway.run(code, "s", { onProgress: ({ progress }) => seen.push(progress) });
  expect([seen.length >= 200, seen.length < 2_500, seen.at(-1)]).toEqual([true, true, 5_000]);
});

test("pings past the rate limit are still answered", async () => {
  const gateway = await world().approved();
  const code = `for (let n = 0; n < 200; n++) server.send({ id: "ping-" + n, method: "ping" });
    const answered = () => server.received.filter(({ result }) => result).length;
    for (let waits = 0; answered() < 200 && waits < 200; waits++) await new Promise((resolve) => setTimeout(resolve, 50));
    return answered()`;
  expect(await gateway.run(code)).toBe("200");
});
