import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { VERSION } from "../src/base/version.js";
import { REPOSITORY } from "./support/world.js";

const CORE = ["base", "policy", "gate", "audit", "redact", "auth", "sandbox", "net", "client"];

const read = (path) => readFileSync(join(REPOSITORY, path), "utf8");
const manifest = JSON.parse(read("package.json"));
const sources = readdirSync(join(REPOSITORY, "src"), { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .sort()
  .map((file) => ({ file, text: read(`src/${file}`) }));
const importsOf = (text) =>
  [...text.matchAll(/(?:from |import\(|import |resolve\(|\)\()"([^"]+)"/g)].map((match) => match[1]);
const isCore = (file) => CORE.includes(file.split("/")[0]);
/** Of types too, and of what is loaded late. */
const graph = new Map(
  sources.map(({ file, text }) => [
    file,
    importsOf(text)
      .filter((path) => /^\.\.?\/.*\.js/.test(path))
      .map((path) => join(dirname(file), path).replace(/\.js(\?bundled)?$/, ".ts")),
  ]),
);
const filesWith = (pattern) => sources.filter(({ text }) => pattern.test(text)).map(({ file }) => file);

test("the core imports nothing from outside it", () => {
  const edges = [...graph].filter(([file]) => isCore(file)).flatMap(([file, all]) => all.map((to) => [file, to]));
  expect([edges.length > 500, edges.filter(([, to]) => !isCore(to))]).toEqual([true, []]);
});

test("no file imports itself by way of others", () => {
  const cycles = [];
  const done = new Set();
  const visit = (file, trail) => {
    if (trail.includes(file)) return void cycles.push([...trail.slice(trail.indexOf(file)), file].join(" > "));
    if (done.has(file)) return;
    for (const next of graph.get(file)) visit(next, [...trail, file]);
    done.add(file);
  };
  for (const file of graph.keys()) visit(file, []);
  expect(cycles).toEqual([]);
});

test("the architecture gives the core's size, to within 2%", () => {
  const lines = sources
    .filter(({ file }) => isCore(file))
    .reduce((sum, { text }) => sum + text.split("\n").length - 1, 0);
  const stated = Number(/The core is ([\d,]+) lines/.exec(read("docs/architecture.md"))[1].replace(",", ""));
  expect(Math.abs(stated - lines) / lines, `It has ${lines} lines.`).toBeLessThan(0.02);
});

test("the policy's decisions touch no file, socket or process", () => {
  const builtIns = sources
    .filter(({ file }) => file.startsWith("policy/") && !file.startsWith("policy/config/"))
    .flatMap(({ text }) => importsOf(text).filter((path) => path.startsWith("node:")));
  expect(new Set(builtIns)).toEqual(new Set(["node:path"]));
});

test.each([
  ["spawns a server", /(?<!function )\bspawn(Confined|Unconfined)\(/, ["gate/start/spawn.ts", "sandbox/job.ts"]],
  ["runs a job", /(?<!function )\brunJob\(/, ["gate/start/install.ts", "sandbox/self-test.ts"]],
  ["makes a dialler", /(?<!function )\bsystemDialer\(/, ["gate/gate.ts", "gate/start/install.ts"]],
  ["dials", /(?<![#.])\bdial\(|parts\.dial\(/, ["gate/network/network-gate.ts", "gate/start/remote.ts"]],
  ["takes a lease", /Approved\.lease\(/, ["gate/servers/server.ts"]],
  ["issues a permit", /Permit\.issue\(/, ["gate/call/call.ts"]],
  ["writes to the log", /[lL]og\.append\(/, ["gate/reporter.ts"]],
  ["casts to a proof", /\bas (unknown as )?(Approved|Permit|Receipt|Install)\b/, []],
  [
    "spells a command for one config as text",
    /["`][^"`\n]*soba-gate (allow|approve|auth|explain|lock|revoke|status|tools|update)\b/,
    [],
  ],
])("only these files have code that %s", (_what, pattern, files) => {
  const code = sources.filter(({ text }) => pattern.test(text.replace(/^\s*(\/\/|\/?\*).*$/gm, "")));
  expect(code.map(({ file }) => file)).toEqual(files);
});

test("no function is handed a whole server, and only migrations know of an earlier release", () => {
  const whole = filesWith(/\(\s*(\w+|\{[^}]*\}): Server[,)]/).filter((file) =>
    /gate\/servers\/server\.js/.test(read(`src/${file}`)),
  );
  expect([whole, filesWith(/(?<![.\d])0\.[12]\.0\b(?![.\d/])/)]).toEqual([
    [],
    ["migrations/approvals.ts", "migrations/pins.ts"],
  ]);
});

test("only the CLI and the kit's server write to the console or handle signals", () => {
  const noisy = sources
    .filter(({ text }) => /process\.(stdout|stderr)|process\.on(ce)?\("SIG/.test(text))
    .map(({ file }) => file);
  expect(noisy.filter((file) => !/^(cli|testing\/server)\//.test(file))).toEqual([]);
});

test("every dependency is loaded by what is shipped, and not just bundled into it", () => {
  const shipped = readdirSync(join(REPOSITORY, "dist"), { recursive: true }).filter((file) => /\.c?js$/.test(file));
  const imported = shipped.flatMap((file) => importsOf(readFileSync(join(REPOSITORY, "dist", file), "utf8")));
  expect(
    Object.keys(manifest.dependencies).filter(
      (name) => !imported.some((path) => path === name || path.startsWith(`${name}/`)),
    ),
  ).toEqual([]);
});

test("each entry point exports what it promises, and no more", async () => {
  const exported = async (path) => Object.keys(await import(join(REPOSITORY, manifest.exports[path].default))).sort();
  expect(await exported(".")).toEqual(["GateError", "openGateway", "toOpenAiTools"]);
  expect(await exported("./redact")).toEqual(["createRedactor"]);
  expect(await exported("./soba")).toEqual(["openSobaGateway"]);
  expect(await exported("./testing")).toEqual([
    "MISBEHAVIOURS",
    "createCanary",
    "gatewayHost",
    "misbehavingStdioServer",
    "plainSdkHost",
    "scenarios",
    "startMisbehavingHttpServer",
    "stdioHost",
  ]);
  expect(VERSION).toBe(manifest.version);
});
