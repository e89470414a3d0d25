/**
 * The `soba-gate` command. It reads every part of the program now, and compiles each when it is first needed.
 * A gateway may wait for days before it starts a server, and an upgrade must not leave it with parts of two versions.
 */

import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";

if (process.argv.includes("serve") && !process.versions.bun) {
  // Once a flag has changed, Node compiles its own modules from source. So those that `serve` needs come first.
  for (const name of ["node:child_process", "node:crypto", "node:dns/promises", "node:os"])
    process.getBuiltinModule(name);
  // Loading would grow V8's young generation to 16 MB, which is a third of a process that mostly waits.
  process.getBuiltinModule("node:v8").setFlagsFromString("--semi-space-growth-factor=1");
}

const directory = join(__dirname, "parts");
/** The parts take this for their own place, and find the package from it. */
const ownUrl = pathToFileURL(join(__dirname, "../index.js")).href;
const sources = new Map(
  readdirSync(directory).map((name) => [`./${name}`, readFileSync(join(directory, name), "utf8")]),
);
const modules = new Map<string, { exports: object }>();

function requirePart(name: string): object {
  const source = sources.get(name);
  if (source === undefined) return require(name);
  const module = modules.get(name) ?? { exports: {} };
  if (!modules.has(name)) {
    modules.set(name, module);
    const run = compileFunction(source, ["module", "require", "ownUrl"], { filename: join(directory, name) });
    run(module, requirePart, ownUrl);
  }
  return module.exports;
}

requirePart("./main.js");
