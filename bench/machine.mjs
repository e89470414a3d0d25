// What a user feels: eight `npx -y` entries of a host's, before and after `protect`.
import { equal } from "node:assert/strict";
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CLI, installingEnv, median, plainEnv, ratioRow, row, run, scratch, stockClient } from "./harness.mjs";

const ENTRY = { command: "npx", args: ["-y", "@modelcontextprotocol/server-everything"] };
const SERVERS = 8;
const ROUNDS = 5;
const SETTLE_MS = 2_000;

export async function machine() {
  const cwd = mkdtempSync(join(scratch, "machine-"));
  const env = { ...plainEnv, ...installingEnv(), SOBA_GATE_HOME: `${cwd}-state` };
  const file = join(cwd, ".mcp.json");
  const before = Object.fromEntries(Array.from({ length: SERVERS }, (_, index) => [`s${index}`, ENTRY]));
  writeFileSync(file, JSON.stringify({ mcpServers: before }));
  const trusted = { hasTrustDialogAccepted: true, enabledMcpjsonServers: Object.keys(before) };
  writeFileSync(join(env.HOME, ".claude.json"), JSON.stringify({ projects: { [cwd]: trusted } }));
  await (await stockClient({ ...ENTRY, cwd, env })).close();
  await run(process.execPath, [CLI, "protect", "--yes"], { cwd, env });
  const after = JSON.parse(readFileSync(file, "utf8")).mcpServers;
  equal(Object.values(after).filter(({ args }) => args.includes("serve")).length, SERVERS);

  const [ours, theirs] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(await session(after, cwd, env));
    theirs.push(await session(before, cwd, env));
  }
  const both = (key) => [ours, theirs].map((samples) => median(samples.map((sample) => sample[key])));
  ratioRow("Launch until all have listed their tools", ...both("launchMs"), "ms", 0.3);
  ratioRow("Memory, before any call", ...both("idleMb"), "MB", 0.45);
  ratioRow("Memory, once each has been called", ...both("calledMb"), "MB", 1);
  const [late, direct] = both("firstCallMs").map((ms) => `${Math.round(ms)} ms`);
  row("The first call to a server", late, direct, "", "", true);
}

async function session(entries, cwd, env) {
  const startedAt = performance.now();
  const clients = await Promise.all(
    Object.values(entries).map((entry) => stockClient({ ...entry, cwd, env: { ...env, ...entry.env } })),
  );
  const launchMs = performance.now() - startedAt;
  const memory = async () => {
    await sleep(SETTLE_MS);
    return clients.flatMap(({ pid }) => familyOf(pid)).reduce((sum, pid) => sum + pssOf(pid), 0);
  };
  const idleMb = await memory();
  const firstCalls = [];
  for (const client of clients) {
    const calledAt = performance.now();
    equal((await client.callTool({ name: "echo", arguments: { message: "hello" } })).content[0].text, "Echo: hello");
    firstCalls.push(performance.now() - calledAt);
  }
  const calledMb = await memory();
  await Promise.all(clients.map((client) => client.close()));
  return { launchMs, idleMb, calledMb, firstCallMs: median(firstCalls) };
}

function familyOf(pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g) ?? [],
  );
  return [pid, ...children.flatMap(familyOf)];
}

/** Each page counts once, shared out among the processes that map it. */
function pssOf(pid) {
  return Number(/^Pss:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"))[1]) / 1024;
}
