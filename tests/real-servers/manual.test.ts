import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { blocksOf } from "../support/manual.js";
import { writeFiles } from "../support/scratch.js";
import { CLI, REPOSITORY, world } from "../support/world.js";

const { TEST_REGISTRY, NODE_EXTRA_CA_CERTS, HTTPS_PROXY, NO_PROXY } = process.env;

test("the manual's commands and programs run as written, in a newcomer's order", async () => {
  const files = { ".mcp.json": '{ "mcpServers": { "own": { "command": "node", "args": ["scriptable.mjs"] } } }' };
  const w = world(null, files, { npm_config_registry: TEST_REGISTRY, NODE_EXTRA_CA_CERTS, HTTPS_PROXY, NO_PROXY });
  writeFiles(w.home, {
    ".claude.json": JSON.stringify({ projects: { [w.project]: { enabledMcpjsonServers: ["own"] } } }),
  });
  for (const directory of ["bin", "node_modules"]) mkdirSync(join(w.root, directory));
  symlinkSync(CLI, join(w.root, "bin/soba-gate"));
  symlinkSync(REPOSITORY, join(w.root, "node_modules/soba-gate"));
  w.env.PATH += `:${w.root}/bin`;
  const succeeds = async (script) =>
    expect(await w.outside(`set -e\n${script}\necho finished`), script).toMatch(/^finished$/m);

  const commands = ["README.md", "docs/cli.md", "docs/audit.md", "docs/hosts.md"].flatMap((page) =>
    blocksOf(page, "sh"),
  );
  // A reader would answer the prompt, and would not import what `protect` has already brought in.
  for (const script of commands.filter((text) => text.startsWith("soba-gate")))
    await succeeds(
      script
        .replace(/soba-gate (approve|protect|unprotect)/g, "$& --yes")
        .replace("soba-gate import", "soba-gate remove own\n$&"),
    );
  for (const program of ["docs/library.md", "docs/soba.md", "docs/testing.md"].flatMap((page) =>
    blocksOf(page, "js"),
  )) {
    w.write({ "example.mjs": program });
    await succeeds("node example.mjs");
  }
});
