// `npm run soak`: 100,000 calls across 10 servers, with servers killed at random. Exits 1 if anything leaks or is lost.
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { needBuild, needSystemPrograms } from "../scripts/prerequisites.mjs";

const [CALLS, SERVERS, KILL_EVERY_MS] = [100_000, 10, 100];

needSystemPrograms("bwrap");
needBuild();
const { project, SCRIPTABLE } = await import("./harness.mjs");
setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

const marker = `soak-${randomUUID()}`;
const ids = Array.from({ length: SERVERS }, (_, index) => `s${index}`);
const place = await project(
  Object.fromEntries(ids.map((id) => [id, { ...SCRIPTABLE, args: [...SCRIPTABLE.args, marker] }])),
);
const gateway = await place.open();
const totals = { sent: 0, answered: 0, wrong: 0, kills: 0 };
const samples = [];

const killer = setInterval(() => {
  const running = markedProcesses();
  try {
    process.kill(Number(running[Math.floor(Math.random() * running.length)]), "SIGKILL");
    totals.kills++;
  } catch {
    // None was running just then.
  }
}, KILL_EVERY_MS);
for (const quarter of [1, 2, 3, 4]) {
  await Promise.all(ids.map((id) => callUntil(id, (CALLS * quarter) / 4)));
  for (const id of ids) await gateway.stop(id);
  collectGarbage();
  samples.push({
    calls: totals.sent,
    heapMb: Math.round(getHeapStatistics().used_heap_size / 2 ** 20),
    rssMb: Math.round(process.memoryUsage.rss() / 2 ** 20),
    descriptors: readdirSync("/proc/self/fd").length,
  });
}
clearInterval(killer);
await gateway.close();

const { servers } = JSON.parse((await place.cli("audit", "--summary", "--json")).stdout);
const [first, last] = [samples[0], samples.at(-1)];
const checks = {
  "memory is flat": last.heapMb <= first.heapMb + 5,
  "descriptors are flat": last.descriptors <= first.descriptors,
  "no process is left": markedProcesses().length === 0,
  "every answer was its own call's": totals.wrong === 0,
  "every call is in the log": servers.reduce((sum, { calls }) => sum + calls, 0) === totals.sent,
  "the log verifies": JSON.parse((await place.cli("audit", "verify", "--json")).stdout).ok,
};
console.table(samples);
console.log(totals, checks);
process.exitCode = Object.values(checks).every(Boolean) ? 0 : 1;

async function callUntil(id, count) {
  for (let up = false; totals.sent < count; ) {
    up ||= await gateway.restart(id).then(
      () => true,
      () => false,
    );
    if (!up || gateway.tools().every(({ server }) => server !== id)) {
      up = false;
      continue;
    }
    const serial = totals.sent++;
    await gateway.call({ server: id, tool: "echo" }, { serial }).then(
      ({ content }) => totals[JSON.parse(content[0].text).serial === serial ? "answered" : "wrong"]++,
      () => (up = false),
    );
  }
}

/** The servers that this run started: the marker is in no other process's arguments. */
function markedProcesses() {
  return readdirSync("/proc").filter((name) => {
    try {
      return /^\d+$/.test(name) && readFileSync(`/proc/${name}/cmdline`, "utf8").includes(marker);
    } catch {
      return false;
    }
  });
}
