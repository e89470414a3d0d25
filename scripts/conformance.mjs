// `npm run conformance`: the official MCP suite. Its client scenarios run against the public API, and its server
// scenarios against a fixture, directly and through `serve`. `client` or `server` as an argument runs only those.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { needBuild, needNode24, needSystemPrograms, root } from "./prerequisites.mjs";

const SUITE = join(root, "node_modules/@modelcontextprotocol/conformance");

needSystemPrograms("bwrap");
needBuild();
const suite = [needNode24(), join(SUITE, "dist/index.js")];
const client = ["client", "--command", `${process.execPath} tests/conformance/client.mjs`, "--timeout", "120000"];
const [only] = process.argv.slice(2);

for (const revision of ["2025-11-25", "2026-07-28"]) {
  if (only !== "server") {
    report(
      `${revision}, client`,
      run(scoredScenarios("client", revision), (to) => [...suite, ...client, "--requirements", revision, "-o", to]),
    );
  }
  for (const route of only === "client" ? [] : ["direct", "gated"]) {
    const command = (to) => [process.execPath, "tests/conformance/servers.mjs", revision, route, to, ...suite];
    report(`${revision}, server, ${route}`, run(scoredScenarios("server", revision), command));
  }
}

// The suite does not score extensions.
for (const name of only === "server" ? [] : ["auth/client-credentials-basic", "auth/client-credentials-jwt"])
  report(
    name,
    run([name], (to) => [...suite, ...client, "--scenario", name, "-o", to]),
  );

function run(scenarios, command) {
  const results = mkdtempSync(join(tmpdir(), "soba-gate-conformance-"));
  // The suite's mocks listen on every interface, so it gets a network with only loopback.
  const isolation = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"];
  const options = { cwd: root, encoding: "utf8", maxBuffer: 1 << 28 };
  const { stdout, stderr } = spawnSync("bwrap", [...isolation, ...command(results)], options);
  const scored = scenarios.map((name) => ({
    name,
    checks: JSON.parse(resultOf(results, name, "checks.json") ?? "[]"),
    stderr: resultOf(results, name, "stderr.txt") ?? "",
  }));
  rmSync(results, { recursive: true });
  return { scored, output: stdout + stderr };
}

function report(title, { scored, output }) {
  // A peer that does nothing passes a scenario with no checks, so each must have a success too.
  const failed = scored.filter(({ checks }) => !checks.some(is("SUCCESS")) || checks.some(is("FAILURE", "WARNING")));
  const successes = scored.flatMap(({ checks }) => checks.filter(is("SUCCESS"))).length;
  console.log(`${title}: ${scored.length - failed.length}/${scored.length} scenarios, ${successes} checks passed`);
  for (const { name, checks, stderr } of failed)
    console.log(`  FAILED ${name}`, checks.filter(is("FAILURE", "WARNING")), stderr);
  if (failed.length === scored.length) console.log(output);
  if (failed.length > 0) process.exitCode = 1;
}

function is(...statuses) {
  return ({ status }) => statuses.includes(status);
}

function scoredScenarios(role, revision) {
  const requirements = readFileSync(join(SUITE, `requirements/${revision}.yaml`), "utf8");
  const block = new RegExp(`^${role}:\\n((?: +.*\\n)+)`, "m").exec(requirements)[1];
  // That one tests an HTTP listener, and `serve` has none.
  return block.match(/(?<=^ +- )\S+/gm).filter((name) => name !== "dns-rebinding-protection");
}

function resultOf(results, scenario, name) {
  const own = new RegExp(`^(server-)?${scenario}-\\d{4}-[^/]*/${name}$`);
  const file = readdirSync(results, { recursive: true }).find((path) => own.test(path));
  return file && readFileSync(join(results, file), "utf8");
}
