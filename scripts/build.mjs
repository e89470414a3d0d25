// Builds dist/: the library with its dependencies left outside, the CLI with them bundled, the types and the schema.
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build, transform } from "esbuild";
import { bundledForEsbuild } from "./bundled.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });

const common = {
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  logLevel: "warning",
  plugins: [bundledForEsbuild],
};

await build({
  ...common,
  entryPoints: {
    index: "src/index.ts",
    redact: "src/redact/index.ts",
    soba: "src/hosts/soba/index.ts",
    testing: "src/testing/index.ts",
  },
  outdir: "dist",
  chunkNames: "chunks/[name]-[hash]",
  // The one library that is bundled, eventsource-parser, runs on Node 20 but would warn at install that it may not.
  external: Object.keys(JSON.parse(readFileSync("package.json", "utf8")).dependencies),
});

await build({
  ...common,
  splitting: false,
  entryPoints: ["src/testing/server/main.ts"],
  outfile: "dist/misbehaving-server.mjs",
});

// The CLI is in parts, so that a command compiles only what it runs. `src/cli/launcher.ts` loads them.
const { metafile, outputFiles } = await build({
  ...common,
  entryPoints: ["src/cli/main.ts"],
  outdir: "dist/cli/parts",
  define: { "import.meta.url": "ownUrl" },
  plugins: [bundledForEsbuild, withoutAjv()],
  metafile: true,
  write: false,
  mainFields: ["module", "main"],
  external: ["@peculiar/x509", "reflect-metadata", "koffi", "dbus-native"],
});
mkdirSync("dist/cli/parts", { recursive: true });
// esbuild splits only ES modules, and Node loads CommonJS faster.
const asCommonJs = {
  format: "cjs",
  target: common.target,
  supported: { "dynamic-import": false },
  banner: '"use strict";',
  minify: true,
  lineLimit: 200,
};
for (const { path, text } of outputFiles) writeFileSync(path, (await transform(text, asCommonJs)).code);

// Hosts' configs name this file.
await build({
  ...common,
  splitting: false,
  format: "cjs",
  entryPoints: ["src/cli/launcher.ts"],
  outfile: "dist/cli/soba-gate.js",
  banner: { js: "#!/usr/bin/env node" },
});
writeFileSync("dist/cli/package.json", '{ "type": "commonjs" }\n');
chmodSync("dist/cli/soba-gate.js", 0o755);
writeFileSync("dist/cli/THIRD-PARTY-LICENSES.txt", licencesOf(Object.keys(metafile.inputs)));

const schema = await build({
  ...common,
  splitting: false,
  entryPoints: ["src/policy/config/schema/schema.ts"],
  write: false,
});
const { jsonSchema } = await import(`data:text/javascript,${encodeURIComponent(schema.outputFiles[0].text)}`);
writeFileSync("dist/mcp.schema.json", `${JSON.stringify(jsonSchema(), null, 2)}\n`);

execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });

/** The SDK's default schema validator is a quarter of the bundle, and we always pass our own. */
function withoutAjv() {
  const contents =
    "export const CORS_IS_POSSIBLE = false, DefaultJsonSchemaValidator = null, { process } = globalThis;";
  return {
    name: "without-ajv",
    setup: (plugin) => plugin.onLoad({ filter: /@modelcontextprotocol.*shimsNode/ }, () => ({ contents })),
  };
}

function licencesOf(inputs) {
  const packages = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const notices = [...packages].sort().map((directory) => {
    const { name, version, license } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
    const file = readdirSync(directory).find((each) => /^licen[cs]e/i.test(each));
    return `${name} ${version} (${license})\n\n${file ? readFileSync(join(directory, file), "utf8") : ""}`;
  });
  return notices.join(`\n${"-".repeat(80)}\n`);
}
