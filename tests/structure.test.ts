import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { VERSION } from "../src/base/version.js";
import { REPOSITORY } from "./support/world.js";

/** A folder imports only from the lines above its own. `docs/architecture.md` has the same list. */
const LAYERS = [
  ["errors", "json", "version"],
  ["redact", "state"],
  ["config", "audit"],
  ["policy"],
  ["net"],
  ["sandbox", "auth", "client"],
  ["packages"],
  ["images"],
  ["api"],
  ["core"],
  ["consent", "live"],
  ["words"],
  ["launch"],
  ["run"],
  ["manage"],
  ["hosts"],
  ["adopt"],
  ["testing", "index"],
  ["cli"],
];

const manifest = JSON.parse(readFileSync(join(REPOSITORY, "package.json"), "utf8"));
const sources = readdirSync(join(REPOSITORY, "src"), { recursive: true })
  .filter((file) => file.endsWith(".ts"))
  .map((file) => ({ file, text: readFileSync(join(REPOSITORY, "src", file), "utf8") }));
const importsOf = (text) =>
  [...text.matchAll(/(?:from |import\(|import |resolve\(|\)\()"([^"]+)"/g)].map((match) => match[1]);
const folderOf = (path) => path.split(/[/.]/)[0];
const layerOf = (folder) => LAYERS.findIndex((folders) => folders.includes(folder));

test("imports point only upward", () => {
  const edges = sources.flatMap(({ file, text }) =>
    importsOf(text)
      .filter((path) => /^\.\.?\//.test(path))
      .map((path) => [file, join(dirname(file), path)]),
  );
  const wrong = edges.filter((edge) => {
    const [from, to] = edge.map(folderOf);
    return from !== to && !(layerOf(to) >= 0 && layerOf(to) < layerOf(from));
  });
  expect([edges.length > 300, wrong]).toEqual([true, []]);
});

test("no folder holds more than fifteen files", () => {
  const folders = sources.map(({ file }) => dirname(file));
  const crowded = [...new Set(folders)].filter((folder) => folders.filter((each) => each === folder).length > 15);
  expect(crowded).toEqual([]);
});

test("the policy touches no file, socket or process", () => {
  const builtIns = sources
    .filter(({ file }) => folderOf(file) === "policy")
    .flatMap(({ text }) => importsOf(text).filter((path) => path.startsWith("node:")));
  expect(new Set(builtIns)).toEqual(new Set(["node:path", "node:crypto"]));
});

const filesWith = (pattern) => sources.filter(({ text }) => pattern.test(text)).map(({ file }) => file);

test("each proof is made in one place", () => {
  expect(["Approved", "Permit", "Receipt"].map((type) => filesWith(new RegExp(`\\bas ${type}\\b`)))).toEqual([
    ["consent/consent.ts"],
    ["policy/calls.ts"],
    ["audit/log.ts"],
  ]);
});

test("the gateway's text is masked in one place", () => {
  const masking = filesWith(/redactor\s*\.(text|value|known|every|for)/);
  expect(masking.filter((file) => layerOf(folderOf(file)) >= layerOf("core"))).toEqual(["core/outlet.ts"]);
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
