// `npm run conformance`: the official MCP client suite, against the public API.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { needBuild, needNode24, needSystemPrograms, root } from "./prerequisites.mjs";

const SUITE = join(root, "node_modules/@modelcontextprotocol/conformance");

needSystemPrograms("bwrap");
needBuild();
const node24 = needNode24();

for (const revision of ["2025-11-25", "2026-07-28"]) {
  const results = mkdtempSync(join(tmpdir(), "soba-gate-conformance-"));
  // The suite's mocks listen on every interface, so it gets a network with only loopback.
  const { stdout, stderr } = spawnSync(
    "bwrap",
    [
      ...["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", node24, join(SUITE, "dist/index.js"), "client"],
      ...[
        "--command",
        `${process.execPath} tests/conformance/client.mjs`,
        "--requirements",
        revision,
        "--timeout",
        "120000",
        "-o",
        results,
      ],
    ],
    { cwd: root, encoding: "utf8", maxBuffer: 1 << 28 },
  );
  const scored = scoredScenarios(revision).map((name) => ({ name, checks: checksOf(results, name) }));
  rmSync(results, { recursive: true });
  // A client that does nothing passes a scenario with no checks, so each must have a success too.
  const failed = scored.filter(({ checks }) => !checks.some(is("SUCCESS")) || checks.some(is("FAILURE", "WARNING")));
  const successes = scored.flatMap(({ checks }) => checks.filter(is("SUCCESS"))).length;
  console.log(`${revision}: ${scored.length - failed.length}/${scored.length} scenarios, ${successes} checks passed`);
  for (const { name, checks } of failed) console.log(`  FAILED ${name}`, checks.filter(is("FAILURE", "WARNING")));
  if (failed.length === scored.length) console.log(stdout, stderr);
  if (failed.length > 0) process.exitCode = 1;
}

function is(...statuses) {
  return ({ status }) => statuses.includes(status);
}

function scoredScenarios(revision) {
  const block = /^client:\n((?: +.*\n)+)/m.exec(readFileSync(join(SUITE, `requirements/${revision}.yaml`), "utf8"))[1];
  return block.match(/(?<=^ +- )\S+/gm);
}

function checksOf(results, scenario) {
  const own = new RegExp(`^${scenario}-\\d{4}-[^/]*/checks\\.json$`);
  const file = readdirSync(results, { recursive: true }).find((path) => own.test(path));
  return file ? JSON.parse(readFileSync(join(results, file), "utf8")) : [];
}
