import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { expect, test, vi } from "vitest";
import { ServerLog } from "../../../src/gate/servers/server-log.js";
import { LogFiles } from "../../../src/hosts/live/log-files.js";
import { Sanitizer } from "../../../src/redact/sanitizer.js";
import { scratch } from "../../support/scratch.js";
import { scriptable, world } from "../../support/world.js";

const SECRET = "q7Zr2LmX9vKd4TnB8wYc3HsF";

function logged() {
  const [sanitizer, files, stderr] = [new Sanitizer(), new LogFiles(scratch(), "."), new PassThrough()];
  sanitizer.redactor.add(SECRET);
  const log = new ServerLog(sanitizer, (source, lines) => files.append({ time: "", host: "host", source, lines }));
  log.follow(stderr);
  const onDisk = () => readdirSync(files.directory).map((name) => readFileSync(join(files.directory, name), "utf8"));
  return { log, files, stderr, onDisk, lines: () => [...files.entries()].flatMap(({ lines }) => lines) };
}

test("logs follows a running server, masks a secret that comes in two writes, and keeps its last words", async () => {
  const w = world({ s: scriptable({ env: { API_TOKEN: "${ENV:API_TOKEN}" } }) }, {}, { API_TOKEN: SECRET });
  const gateway = await w.approved();
  let followed = "";
  w.spawn(["logs", "s", "--follow"]).stdout.on("data", (chunk) => (followed += chunk));
  await gateway.run('process.stderr.write("\\x1b[2Jfirst\\nusing " + process.env.API_TOKEN.slice(0, 12))');
  await vi.waitFor(() => expect(followed).toContain("  \\u001b[2Jfirst\n"), 20_000);
  await gateway.run('process.stderr.write(process.env.API_TOKEN.slice(12) + " now\\nno line end")');
  await gateway.close();
  await vi.waitFor(() => expect(followed).toContain("no line end"), 20_000);
  expect((await w.cli("logs s --json")).json.lines.map(({ text }) => text)).toEqual([
    "\x1b[2Jfirst",
    "using [REDACTED] now",
    "no line end",
  ]);
  await w.cli("revoke s --purge");
  expect((await w.cli("logs s --json")).json.lines).toEqual([]);
});

test("log messages are kept though no host listens, whatever their data", async () => {
  const w = world({ s: scriptable({ env: { API_TOKEN: "${ENV:API_TOKEN}" } }) }, {}, { API_TOKEN: SECRET });
  const gateway = await w.approved();
  const messages = [
    { level: "info", logger: "db", data: `with ${SECRET}` },
    { level: "error", data: { password: "hunter2-hunter2" } },
  ];
  await gateway.run(
    `for (const params of ${JSON.stringify(messages)}) server.send({ method: "notifications/message", params })`,
  );
  await gateway.close();
  expect((await w.cli("logs s --json")).json.lines.map(({ text }) => text)).toEqual([
    "[info db] with [REDACTED]",
    '[error] {"password":"[REDACTED]"}',
  ]);
});

test("a burst is kept whole, with no more output to push it", async () => {
  const { stderr, lines } = logged();
  stderr.write(`with ${SECRET}\n`.repeat(1_000));
  const seen = [];
  await vi.waitFor(() => expect(seen.push(...lines())).toBe(1_000), 50_000);
  expect(new Set(seen)).toEqual(new Set(["with [REDACTED]"]));
});

test.each([0, 7, 13])("a flood keeps its end, and no part of a secret at the cut (shifted by %i)", async (shift) => {
  const { log, stderr, lines, onDisk } = logged();
  stderr.write(`${`${SECRET}\n`.repeat(100_000)}${"-".repeat(shift)}\nlast\n`);
  await new Promise(setImmediate);
  await log.close();
  const [gap, ...kept] = lines();
  expect([gap, kept.at(-1)]).toEqual([expect.stringContaining("came too fast"), "last"]);
  expect(onDisk().join()).not.toContain(SECRET.slice(-3));
});

test("the files stay within their bound, and a reader goes on across them", () => {
  const { files, lines, onDisk } = logged();
  const seen = [];
  for (let count = 0; count < 400; count++) {
    files.append({ time: "", host: "", source: "stderr", lines: [String(count).padEnd(16_000)] });
    if (count % 21 === 0) seen.push(...lines().map(Number));
  }
  expect(seen).toEqual([...Array(400).keys()]);
  expect(onDisk().join("").length).toBeLessThan(2.2 * 1024 * 1024);
});
