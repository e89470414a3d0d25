import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { writeFiles } from "../support/scratch.js";
import { answering, CLI, scriptable, world } from "../support/world.js";

function handWritten() {
  const w = world({ s: scriptable({ env: { MEMORY_FILE_PATH: "~/notes/m.jsonl" } }) });
  writeFiles(w.home, { "notes/m.jsonl": "" });
  return { ...w, permissions: () => JSON.parse(readFileSync(w.config, "utf8")).servers.s.permissions };
}

test("a changed host of a stand-in is shown as it is, although it stands under a token's name", async () => {
  const entry = (host) => scriptable({ env: { TOKEN: "${ENV:TOKEN}" }, permissions: { secrets: { TOKEN: [host] } } });
  const w = world({ s: entry("api.example.com") }, {}, { TOKEN: "made-up-value-4711" });
  await w.cli("approve --yes");
  w.configure({ s: entry("elsewhere.example.org") });
  expect((await w.cli("approve s")).stderr).toContain('+ permissions.secrets.TOKEN[0]: "elsewhere.example.org"');
});

test("neither --yes nor the library adds a grant: both name it, and the command", async () => {
  const [w, prompt] = [handWritten(), answering("session")];
  await (await w.open({ prompt })).approve("s");
  const { stderr } = await w.cli("approve s --yes");
  for (const text of [prompt.asked[0].text, stderr])
    expect(text).toMatch(/Not given +write: ~\/notes .*soba-gate allow s --suggested/s);
  expect([prompt.asked.length, w.permissions()]).toEqual([1, undefined]);
});

test.each([
  ["y", { write: ["~/notes"] }],
  ["n", undefined],
])("in a terminal the grants have a question of their own: %s", async (key, permissions) => {
  const w = handWritten();
  const line = `${process.execPath} ${CLI} approve --no-start`;
  const terminal = spawn("script", ["-qec", `stty cols 120 rows 50; ${line}`, "/dev/null"], {
    cwd: w.project,
    env: w.env,
  });
  onTestFinished(() => void terminal.kill());
  const script = [
    ["Add these grants", key],
    ["Approve s?", "y"],
  ];
  terminal.stdout.on(
    "data",
    (text) => script[0] && text.includes(script[0][0]) && terminal.stdin.write(script.shift()[1]),
  );
  expect([await once(terminal, "exit"), script, w.permissions()]).toEqual([[0, null], [], permissions]);
  expect((await w.open()).status().servers[0].approved).toBe(true);
});

test("approve lists and pins, reports idle rules, and keeps its word when a server does not start", async () => {
  const w = world({
    s: scriptable({ permissions: { tools: { ecko: "deny" } } }),
    broken: { command: "node", args: ["-e", "process.exit(1)"] },
    silent: { command: "sleep", args: ["600"], startupTimeoutMs: 500 },
    unset: scriptable({ env: { A: "${ENV:UNSET}" } }),
  });
  const { code, json, stderr } = await w.cli("approve --yes --json", { start: true });
  expect([code, json]).toEqual([0, { approved: ["s", "broken", "silent", "unset"] }]);
  expect(stderr).toMatch(/s: warning: .*ecko/);
  for (const id of json.approved.slice(1)) expect(stderr).toContain(`${id} is approved, but did not start`);

  await w.cli("approve s --yes", { start: true });
  expect(w.records().filter(({ type }) => type === "start")).toHaveLength(1);

  w.write({ "prelude.js": 'server.tools.push({ name: "extra", inputSchema: { type: "object" } })' });
  w.configure({ s: scriptable() });
  expect((await w.cli("approve s --yes", { start: true })).stderr).toContain("its tools have changed");
  expect((await w.open()).status().servers[0].withheldTools).toEqual(["extra"]);
});

test("another program behind the same runner is not offered the first one's HOME", async () => {
  const w = world({ s: { command: "sh", args: ["-c", "node scriptable.mjs"] } });
  await (await w.approved()).sh("touch ~/login");
  w.configure({ s: { command: "sh", args: ["-c", "node ./scriptable.mjs other"] } });
  expect((await w.cli("approve s --yes")).stderr).toContain("Its HOME starts empty");
});
