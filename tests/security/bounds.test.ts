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
    const { stdout } = await promisify(execFile)(
      process.execPath,
      [join(REPOSITORY, "tests/fixtures/measured-host.mjs")],
      { cwd: w.project, env: w.env },
    );
    const { outcome, afterwards, beside, peakMb } = JSON.parse(stdout);
    expect(outcome).toMatch(expected);
    expect([afterwards === "done", beside]).toEqual([survives, ["done"]]);
    expect(peakMb).toBeLessThan(256);
  });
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
