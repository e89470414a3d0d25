import { equal } from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { build } from "esbuild";
import { createRedactor } from "soba-gate/redact";
import { needNode24, needNpmTool, root } from "../scripts/prerequisites.mjs";
import {
  bareProxy,
  CLI,
  EVERYTHING,
  inRotation,
  installingEnv,
  MODERN_ECHO,
  megabytesOf,
  plainEnv,
  project,
  ratioRow,
  row,
  run,
  SCRIPTABLE,
  stockClient,
  timed,
} from "./harness.mjs";

const many = (count, entry) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`s${index}`, entry]));
const started = async (place, ...ids) => {
  const gateway = await place.open();
  await Promise.all(ids.map((id) => gateway.start(id)));
  return gateway;
};

export async function calls() {
  await callsIn("legacy", "2025-11-25", EVERYTHING);
  await callsIn("modern", "2026-07-28", MODERN_ECHO);
}

/** Every hop of every contender speaks `era`. */
async function callsIn(era, revision, server) {
  const place = await project({ s: server });
  const [gateway, direct] = [await started(place, "s"), await stockClient(server, era)];
  const [served, proxied] = [await place.serve(era), await bareProxy(server, era)];
  equal(gateway.status().servers[0].protocolVersion, revision);
  const args = { message: "hello" };
  const calling = [
    () => gateway.call("mcp_s_echo", args),
    () => direct.callTool({ name: "echo", arguments: args }),
    () => served.callTool({ name: "mcp_s_echo", arguments: args }),
    () => proxied.callTool({ name: "echo", arguments: args }),
  ];
  // A refusal would be fast.
  for (const call of calling) equal((await call()).content[0].text, "Echo: hello");
  const contenders = calling.map(
    (call) => () =>
      timed(async () => {
        for (let count = 0; count < 1_000; count++) await call();
      }),
  );
  await inRotation(5, ...contenders);
  const [library, client, serve, proxy] = await inRotation(21, ...contenders);
  ratioRow(`A small ${revision} call through the library, against the bare SDK client`, library, client, "µs", 2);
  ratioRow(`A small ${revision} call through \`serve\`, against a bare SDK proxy`, serve, proxy, "µs", 1.4);
  await Promise.all([gateway, direct, served, proxied].map((each) => each.close()));
}

export async function sandbox() {
  const [confined, open] = [await project({ s: SCRIPTABLE }), await project({ s: SCRIPTABLE }, { unsandboxed: true })];
  const [ours, peer] = await inRotation(
    21,
    () => timed(() => started(confined, "s")),
    () => timed(() => started(open, "s")),
  );
  row(
    "A start in the sandbox, against `--unsandboxed`",
    `${Math.round(ours)} ms`,
    `${Math.round(peer)} ms`,
    `+${Math.round(ours - peer)} ms`,
    "≤ +60 ms",
    ours - peer <= 60,
  );
  const under = (SOBA_GATE_BACKEND) => project({ s: SCRIPTABLE }, { env: { SOBA_GATE_BACKEND } });
  const places = [await under("landlock"), await under("bubblewrap")];
  const starts = await inRotation(21, ...places.map((place) => () => timed(() => started(place, "s"))));
  ratioRow("A start under Landlock, against bubblewrap", ...starts, "ms", 1);
}

export async function largeProject() {
  const [large, empty] = [await project({ s: SCRIPTABLE }), await project({ s: SCRIPTABLE })];
  for (let count = 0; count < 10_000; count++) {
    const folder = join(large.directory, `package-${count % 100}`, `folder-${count}`);
    mkdirSync(folder, { recursive: true });
    for (let file = 0; file < 20; file++) writeFileSync(join(folder, `${file}.ts`), "");
    if (count < 10) writeFileSync(join(folder, ".env"), "");
  }
  const [ours, peer] = await inRotation(
    21,
    () => timed(() => started(large, "s")),
    () => timed(() => started(empty, "s")),
  );
  ratioRow("A warm start in a project of 200,000 files in 10,000 folders, against an empty one", ours, peer, "ms", 1.3);
}

export async function npx() {
  const entry = { command: "npx", args: ["-y", "@modelcontextprotocol/server-everything"] };
  const env = installingEnv();
  const place = await project({ s: entry }, { env });
  const [ours, peer] = await inRotation(
    11,
    () => timed(() => started(place, "s")),
    () => timed(() => stockClient({ ...entry, cwd: place.directory, env: { ...plainEnv, ...env } })),
  );
  ratioRow("A warm `npx -y` server-everything, start to ready, against plain `npx -y`", ours, peer, "ms", 0.5);
}

export async function oneShot() {
  const [node24, mcporter] = [needNode24(), join(needNpmTool("mcporter", "mcporter@0.12.3"), "mcporter/dist/cli.js")];
  const place = await project(
    { s: EVERYTHING },
    { files: { "mcporter.json": JSON.stringify({ imports: [], mcpServers: { s: EVERYTHING } }) } },
  );
  const [ours, peer] = await inRotation(
    11,
    () => timed(() => place.cli("call", "s", "echo", "message=hello")),
    () =>
      timed(() =>
        run(node24, [mcporter, "--config", "mcporter.json", "call", "s.echo", "message=hello"], {
          cwd: place.directory,
          env: plainEnv,
        }),
      ),
  );
  ratioRow("One-shot `call`, against `mcporter call` on Node 24", ours, peer, "ms", 0.5);
}

export async function serve() {
  const place = await project(many(8, EVERYTHING));
  await place.cli("tools");
  const direct = () => Promise.all(Array.from({ length: 8 }, () => stockClient(EVERYTHING)));
  const [ours, peer] = await inRotation(
    9,
    () => timed(place.serve),
    () => timed(direct),
  );
  ratioRow("`serve` with 8 pinned servers, launch to `tools/list`, against starting the 8", ours, peer, "ms", 0.15);
  const idle = await place.serve();
  await sleep(2_000);
  const megabytes = megabytesOf(idle.pid);
  row("Memory of that `serve`, idle", `${Math.round(megabytes)} MB`, "", "", "< 90 MB", megabytes < 90);
  await idle.close();
}

export async function redaction() {
  const { generator, ordinaryLines } = await importSource("tests/support/corpus.ts");
  const random = generator();
  const lines = Array.from({ length: 1_000 }, () => ordinaryLines(random)).flat();
  const ours = createRedactor({ secrets: Array.from({ length: 100 }, random.opaque) });
  const peer = new (createRequire(import.meta.url)("redact-pii").SyncRedactor)();
  const text = lines.join("\n");
  // redact-pii is quadratic, so it gets a line at a time, where it is fastest.
  const times = await inRotation(
    7,
    () => timed(() => ours.text(text)),
    () => timed(() => lines.map((line) => peer.redact(line)).length),
  );
  const [fast, slow] = times.map((ms) => Buffer.byteLength(text) / 1_000 / ms);
  row(
    "Redacting ordinary logs with 100 known secrets, against `redact-pii`",
    `${Math.round(fast)} MB/s`,
    `${slow.toFixed(1)} MB/s`,
    `${(fast / slow).toFixed(1)}× as fast`,
    "≥ 10×",
    fast / slow >= 10,
  );
}

export async function scale() {
  const tenfold = async (what, usual, prepare) => {
    const [small, large] = await inRotation(5, await prepare(usual), await prepare(10 * usual));
    ratioRow(
      `${(10 * usual).toLocaleString("en")} ${what}, against ${usual.toLocaleString("en")}`,
      large,
      small,
      "ms",
      12,
    );
  };
  await tenfold("servers started", 3, async (count) => {
    const servers = many(count, SCRIPTABLE);
    const place = await project(servers);
    return () => timed(() => started(place, ...Object.keys(servers)));
  });
  await tenfold("tools listed and pinned", 200, async (count) => {
    const tool =
      '{ name: "t" + n, description: "x".repeat(300), inputSchema: { type: "object", properties: { a: { type: "string" } } } }';
    const place = await project(
      { s: SCRIPTABLE },
      { files: { "prelude.js": `server.tools = Array.from({ length: ${count} }, (_, n) => (${tool}))` } },
    );
    return () => timed(() => started(place, "s"));
  });
  const gateway = await started(await project({ s: { ...SCRIPTABLE, maxOutputBytes: 20_000_000 } }), "s");
  await tenfold(
    "bytes in a result",
    1_000_000,
    (bytes) => () =>
      timed(() => gateway.call("mcp_s_run", { code: `return "a line of text\\n".repeat(${Math.floor(bytes / 15)})` })),
  );
  await gateway.close();

  let largest;
  await tenfold("audit records filtered", 100_000, async (count) => {
    largest = await withAuditRecords(count);
    const place = largest;
    return () => timed(() => place.cli("audit", "--denied", "--json"));
  });
  const peak = await peakOf(largest, "audit", "--json");
  row("Peak memory while printing those 1,000,000 records", `${Math.round(peak)} MB`, "", "", "< 256 MB", peak < 256);
}

export async function download() {
  const megabyte = Buffer.alloc(1_000_000);
  const files = createServer(({ url }, response) =>
    Readable.from(Array(Number(url.slice(1))).fill(megabyte)).pipe(response),
  );
  await once(files.listen(0, "127.0.0.1"), "listening");
  const host = `localhost:${files.address().port}`;
  const place = await project({ s: { ...SCRIPTABLE, permissions: { network: [host] } } });
  const peak = (size) =>
    peakOf(
      place,
      "call",
      "s",
      "run",
      `code=if (sh("curl -s ${host}/${size} | wc -c") !== "${size}000000") throw new Error("short")`,
    );
  const [large, larger] = [await peak(300), await peak(3_000)];
  row(
    "Peak memory during a 3,000 MB download, against 300 MB",
    `${Math.round(larger)} MB`,
    `${Math.round(large)} MB`,
    `${(larger / large).toFixed(2)}×`,
    "flat",
    larger / large < 1.25,
  );
  files.close();
}

export async function upload() {
  const sink = createServer((request, response) => request.resume().on("end", () => response.end("taken")));
  await once(sink.listen(0, "127.0.0.1"), "listening");
  const host = `localhost:${sink.address().port}`;
  const permissions = { network: [host], requests: { [host]: ["POST /"] } };
  const place = await project({ s: { ...SCRIPTABLE, permissions } }, { files: { body: randomBytes(200_000_000) } });
  const gateway = await started(place, "s");
  const post = (type) => () =>
    timed(async () => {
      const code = `return sh("curl -s -X POST -T - -H expect: -H content-type:${type} ${host} < body")`;
      equal((await gateway.call("mcp_s_run", { code })).content[0].text, "taken");
    });
  const times = await inRotation(7, post("multipart/form-data"), post("application/octet-stream"));
  ratioRow("A 200 MB multipart upload under `requests`, against another body", ...times, "ms", 1.2);
  await gateway.close();
  sink.close();
}

async function withAuditRecords(count) {
  const { AuditLog } = await importSource("src/audit/log.ts");
  const place = await project({ s: SCRIPTABLE });
  const log = new AuditLog({
    stateRoot: place.env.SOBA_GATE_HOME,
    project: place.directory,
    env: {},
    onRecord() {},
  });
  const unmasked = { diagnostic: (text) => text, record: (value) => value };
  const call = { type: "call", method: "tools/call", subject: "echo", rule: "trustMode", by: "policy", host: "bench" };
  for (let index = 0; index < count; index++) {
    const decision = index % 1_000 ? "allow" : "deny";
    log.append("s", { ...call, callId: String(index), arguments: { index }, decision }, unmasked);
  }
  log.close();
  return place;
}

async function peakOf({ directory, env }, ...args) {
  const report = join(directory, "report-peak.cjs");
  writeFileSync(
    report,
    'process.on("exit", () => console.error(/VmHWM:\\s*(\\d+)/.exec(require("fs").readFileSync("/proc/self/status"))[1] / 1024))',
  );
  const { stderr } = await run(
    "sh",
    ["-c", 'exec "$@" >/dev/null', "sh", process.execPath, "--require", report, CLI, ...args],
    { cwd: directory, env },
  );
  return Number(stderr);
}

async function importSource(path) {
  const { outputFiles } = await build({
    entryPoints: [join(root, path)],
    bundle: true,
    format: "esm",
    platform: "node",
    write: false,
  });
  return import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}
