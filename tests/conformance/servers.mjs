// `<revision> <direct or gated> <results> <the suite's command…>`: runs the server scenarios against the fixture.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { bridge } from "./bridge.mjs";

const [revision, route, results, suite, ...suiteArguments] = process.argv.slice(2);
const CLI = fileURLToPath(new URL("../../dist/cli/soba-gate.js", import.meta.url));

const root = mkdtempSync(join(tmpdir(), "soba-gate-conformance-"));
const cwd = join(root, "project");
const env = {
  PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
  HOME: join(root, "home"),
  SOBA_GATE_HOME: join(root, "state"),
};
const entry = { command: "node", args: ["server.mjs", revision], permissions: { sampling: "allow" } };
mkdirSync(join(cwd, ".soba"), { recursive: true });
copyFileSync(new URL("server.mjs", import.meta.url), join(cwd, "server.mjs"));
writeFileSync(join(cwd, ".soba/mcp.json"), JSON.stringify({ servers: { fixture: entry } }));
if (route === "gated") execFileSync(process.execPath, [CLI, "approve", "--yes"], { cwd, env });

const args = route === "gated" ? [CLI, "serve", "--bare-names"] : entry.args;
const { url, close } = await bridge(revision, [process.execPath, ...args], { cwd, env });
const flags = ["server", "--url", url, "--requirements", revision, "-o", results];
await once(spawn(suite, [...suiteArguments, ...flags], { stdio: "inherit" }), "exit");
await close();
rmSync(root, { recursive: true, maxRetries: 3 });
