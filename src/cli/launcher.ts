/**
 * The `soba-gate` command. It reads every part of the program now, and compiles each when it is first needed.
 * A gateway may wait for days before it starts a server, and an upgrade must not take its code away meanwhile.
 */

// An `import` of a built-in module would load all that any of its exports could need.
const { readdirSync, readFileSync } = process.getBuiltinModule("node:fs");
const { createRequire } = process.getBuiltinModule("node:module");
const { fileURLToPath } = process.getBuiltinModule("node:url");
const { compileFunction } = process.getBuiltinModule("node:vm");

if (process.argv.includes("serve") && !process.versions.bun) {
  // Once a flag has changed, Node compiles its own modules from source. So those that `serve` needs come first.
  for (const name of ["node:child_process", "node:crypto", "node:dns/promises", "node:os"])
    process.getBuiltinModule(name);
  // Loading would grow V8's young generation to 16 MB, which is a third of a process that mostly waits.
  process.getBuiltinModule("node:v8").setFlagsFromString("--semi-space-growth-factor=1");
}

const requirePackage = createRequire(import.meta.url);
const directory = fileURLToPath(new URL("parts/", import.meta.url));
const sources = new Map(readdirSync(directory).map((name) => [`./${name}`, readFileSync(directory + name, "utf8")]));
const modules = new Map<string, { exports: object }>();

function requirePart(name: string): object {
  const source = sources.get(name);
  if (source === undefined) return requirePackage(name);
  const module = modules.get(name) ?? { exports: {} };
  if (!modules.has(name)) {
    modules.set(name, module);
    const run = compileFunction(source, ["module", "require", "launcherUrl"], { filename: directory + name.slice(2) });
    run(module, requirePart, import.meta.url);
  }
  return module.exports;
}

requirePart("./main.cjs");
