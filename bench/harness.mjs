import { equal } from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { openGateway } from "soba-gate";
import { registry, root } from "../scripts/prerequisites.mjs";

export const CLI = join(root, "dist/cli/soba-gate.js");
export const EVERYTHING = {
  command: "node",
  args: [join(root, "node_modules/@modelcontextprotocol/server-everything/dist/index.js")],
};
export const run = promisify(execFile);

export const scratch = mkdtempSync(join(tmpdir(), "soba-gate-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** Extra CAs add the same fixed cost to every Node process, which would flatter each ratio. Only installs get them. */
export const plainEnv = { PATH: process.env.PATH, HOME: scratch };

/** What it takes to reach the user's registry. */
export function installingEnv() {
  const { NODE_EXTRA_CA_CERTS, HTTPS_PROXY } = process.env;
  return {
    npm_config_registry: registry(),
    ...(NODE_EXTRA_CA_CERTS && { NODE_EXTRA_CA_CERTS }),
    ...(HTTPS_PROXY && { HTTPS_PROXY }),
  };
}

/** A project whose entries are approved. Its gateways all know one credential, so that results are really scanned. */
export async function project(servers, { env: more = {}, files = {}, unsandboxed = false } = {}) {
  const directory = mkdtempSync(join(scratch, "project-"));
  const env = { ...plainEnv, SOBA_GATE_HOME: `${directory}-state`, API_TOKEN: "bench-token-0123456789abcdef", ...more };
  const entries = Object.entries(servers).map(([id, entry]) => [
    id,
    { ...entry, env: { API_TOKEN: "${ENV:API_TOKEN}", ...entry.env } },
  ]);
  mkdirSync(join(directory, ".soba"));
  writeFileSync(join(directory, ".soba/mcp.json"), JSON.stringify({ servers: Object.fromEntries(entries) }));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(directory, name), content);
  const open = () => openGateway({ projectRoot: directory, env, prompt: () => "always" });
  const gateway = await open();
  for (const id of Object.keys(servers)) await gateway.approve(id, { unsandboxed });
  await gateway.close();
  return {
    directory,
    env,
    open,
    cli: (...args) => run(process.execPath, [CLI, ...args], { cwd: directory, env, maxBuffer: 1 << 30 }),
    serve: (era) => stockClient({ command: process.execPath, args: [CLI, "serve"], cwd: directory, env }, era),
  };
}

export const SCRIPTABLE = { command: "node", args: [join(root, "tests/fixtures/scriptable.mjs")] };

export const MODERN_ECHO = { command: "node", args: [join(root, "bench/modern-echo.mjs")] };

export function bareProxy({ command, args }, era) {
  return stockClient(
    { command: process.execPath, args: [join(root, "bench/bare-proxy.mjs"), era, command, ...args] },
    era,
  );
}

export async function stockClient(parameters, era = "legacy") {
  const client = new Client(
    { name: "bench", version: "1" },
    { versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" } },
  );
  const transport = new StdioClientTransport({ env: plainEnv, stderr: "ignore", ...parameters });
  await client.connect(transport);
  equal(client.getProtocolEra(), era);
  await client.listTools();
  return Object.assign(client, { pid: transport.pid });
}

/** Runs the contenders in turn, so that a drift in the machine's speed falls on all alike, and gives each one's median. */
export async function inRotation(rounds, ...contenders) {
  const samples = contenders.map(() => []);
  for (let round = -1; round < rounds; round++) {
    for (const [index, measure] of contenders.entries()) {
      const value = await measure();
      if (round >= 0) samples[index].push(value);
    }
  }
  return samples.map(median);
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Milliseconds for `work`. Whatever it returns is closed afterwards, off the clock. */
export async function timed(work) {
  const startedAt = performance.now();
  const opened = await work();
  const elapsed = performance.now() - startedAt;
  await Promise.all([opened].flat().map((each) => each?.close?.()));
  return elapsed;
}

/** `VmRSS` is now, and `VmHWM` the peak. */
export function megabytesOf(pid, field = "VmRSS") {
  return Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

export function row(work, ours, peer, figure, target, met) {
  console.log(`| ${work} | ${ours} | ${peer} | ${figure} | ${target} | ${met ? "yes" : "NO"} |`);
}

export function ratioRow(work, ours, peer, unit, most) {
  const shown = (value) => `${value < 100 ? value.toFixed(1) : Math.round(value)} ${unit}`;
  row(work, shown(ours), shown(peer), `${(ours / peer).toFixed(2)}×`, `≤ ${most}×`, ours / peer <= most);
}
