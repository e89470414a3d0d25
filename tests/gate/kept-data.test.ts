/** Nothing that the user has is lost: data, grants, calls in flight. */
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { filesUnder } from "../../src/testing/canary.js";
import { bubblewrapTest } from "../support/backend.js";
import { npmRegistry } from "../support/registry.js";
import { answering, CLI, failure, REPOSITORY, scriptable, world } from "../support/world.js";

const notes = (w) => filesUnder(w.state).filter((file) => file.endsWith("/note"));

test("pinning a package's version offers to carry its data over", async () => {
  const registry = await npmRegistry();
  registry.publish("memory", "1.0.0");
  const entry = (spec) => ({ s: { command: "npx", args: ["-y", spec] } });
  const w = world(entry("memory"), {}, { npm_config_registry: registry.origin });
  await (await w.approved()).sh("echo kept > ~/note");
  w.configure(entry("memory@1.0.0"));
  expect((await w.cli("approve s --yes")).stderr).toContain("the data that it kept");
  expect(await (await w.open()).sh("cat ~/note")).toBe("kept");
});

test.each([
  ["an option, if the user agrees", ["scriptable.mjs", "--verbose"], ["always", "once"], "kept"],
  ["an option, if the user does not", ["scriptable.mjs", "--verbose"], ["always", "deny"], ""],
  ["another script", ["other.mjs"], ["always"], ""],
])("after an edit to %s, HOME holds %j", async (_name, args, answers, expected) => {
  const w = world();
  w.write({ "other.mjs": readFileSync(join(w.project, "scriptable.mjs")) });
  await (await w.approved()).sh("echo kept > ~/note");
  w.configure({ s: scriptable({ args }) });
  const prompt = answering(...answers);
  const gateway = await w.open({ prompt });
  await gateway.approve("s");
  expect([await gateway.sh("cat ~/note 2>/dev/null"), prompt.asked.length, notes(w).length]).toEqual([
    expected,
    answers.length,
    1,
  ]);
  expect(prompt.asked[0].text).toMatch(answers.length > 1 ? /offers to carry/ : /HOME starts empty.*home-/);
});

test("revoke sets the data aside and says where, and --purge deletes it however it is locked", async () => {
  const w = world();
  const gateway = await w.approved();
  await gateway.sh("echo kept > ~/note; mkdir -p ~/cache/deep; chmod 0 ~/cache");
  const { setAside } = (await w.cli("revoke s --json")).json;
  expect(readFileSync(join(setAside[0], "note"), "utf8")).toBe("kept\n");
  await w.cli("approve s --yes");
  expect(await gateway.sh("ls ~")).toBe("");
  await w.cli("revoke s --purge");
  expect(existsSync(setAside[0])).toBe(false);
});

bubblewrapTest("a HOME that fills the disk blocks neither a neighbour nor a revoke", () => {
  const w = world({ s: scriptable(), t: scriptable() });
  mkdirSync(w.state);
  const script = `gate() { "$0" "${CLI}" "$@" >/dev/null 2>&1; echo $?; }
    gate approve --yes
    gate call s run 'code=sh("cat /dev/zero > ~/big")' >/dev/null
    gate call t echo; gate revoke s; gate call s echo; gate revoke s --purge; gate call t echo`;
  const small = ["--dev-bind", "/", "/", "--size", String(16 << 20), "--tmpfs", w.state];
  const { stdout } = spawnSync("bwrap", [...small, "sh", "-c", script, process.execPath], {
    cwd: w.project,
    env: w.env,
  });
  expect(stdout.toString().trim().split("\n")).toEqual(["0", "0", "0", "3", "0", "0"]);
});

bubblewrapTest("a server that keeps the disk full between calls is stopped once a record finds it so", () => {
  const filler = `require("child_process").spawn("sh", ["-c", "while :; do cat /dev/zero >> ~/big; touch /tmp/full; sleep .01; done"], { stdio: "ignore" });
    return sh("until [ -e /tmp/full ]; do sleep .1; done")`;
  const w = world({ s: scriptable(), t: scriptable() });
  const host = `const gateway = await (await import("${REPOSITORY}/dist/index.js")).openGateway({ prompt: () => "always" });
    for (const id of ["s", "t"]) await gateway.approve(id).then(() => gateway.start(id));
    await gateway.call("mcp_s_run", { code: ${JSON.stringify(filler)} });
    while (gateway.status().servers[0].state === "ready") {
      await gateway.call("mcp_t_echo", { text: "a" });
      await new Promise((resolve) => setTimeout(resolve, 100));
    }
    for (let count = 0; count < 50; count++) await gateway.call("mcp_t_echo", { text: "a" });
    console.log(gateway.status().servers[0].error.message);
    await gateway.close();`;
  mkdirSync(w.state);
  const small = ["--dev-bind", "/", "/", "--size", String(16 << 20), "--tmpfs", w.state];
  const argv = [...small, process.execPath, "--input-type=module", "-e", host];
  const { output } = spawnSync("bwrap", argv, { cwd: w.project, env: w.env, timeout: 50_000 });
  expect(output.join("")).toContain("the disk is full, and its HOME takes much of it");
});

bubblewrapTest("an edit on a full disk says so, and loses nothing", () => {
  const w = world(null);
  const script = `gate() { "$0" "${CLI}" "$@" 2>&1; }
    gate add a -- true >/dev/null
    cat /dev/zero > big 2>/dev/null
    gate add b -- true; cat .soba/mcp.json`;
  const small = ["--dev-bind", "/", "/", "--size", String(1 << 20), "--tmpfs", w.project, "--chdir", w.project];
  const output = String(spawnSync("bwrap", [...small, "sh", "-c", script, process.execPath], { env: w.env }).stdout);
  expect(output).toContain("Its disk is full.");
  expect(Object.keys(JSON.parse(output.slice(output.indexOf("{"))).servers)).toEqual(["a"]);
});

test("concurrent edits lose no grant and no entry", async () => {
  const w = world();
  await w.approved();
  const hosts = Array.from({ length: 6 }, (_, index) => `host${index}.example`);
  const commands = [...hosts.map((host) => `allow s --network ${host} --yes`), "add a -- true", "add b -- true"];
  const results = await Promise.all(commands.map((command) => w.cli(command)));
  expect(results.map(({ code }) => code)).toEqual(commands.map(() => 0));
  const gateway = await w.open();
  const { approved, network } = await gateway.explain("s");
  expect([approved, network.toSorted(), gateway.status().servers.length]).toEqual([true, hosts, 3]);
});

bubblewrapTest.each(["state", "config"])(
  "an allow that cannot write the %s leaves the server as it was",
  async (which) => {
    const w = world();
    await w.approved();
    const before = readFileSync(w.config, "utf8");
    const stuck = which === "state" ? join(w.state, "servers") : join(w.project, ".soba");
    const allow = [process.execPath, CLI, "allow", "s", "--network", "a.example", "--yes"];
    const { status } = spawnSync("bwrap", ["--dev-bind", "/", "/", "--ro-bind", stuck, stuck, ...allow], {
      cwd: w.project,
      env: w.env,
    });
    expect([status > 0, readFileSync(w.config, "utf8")]).toEqual([true, before]);
    expect(await (await w.open()).explain("s")).toMatchObject({ approved: true, network: [] });
  },
);

test("an allow lets calls in flight finish, and a revoke does not", async () => {
  const w = world();
  const gateway = await w.approved();
  const until = (file) =>
    gateway.run(`while (!fs.existsSync("${file}")) await new Promise((go) => setTimeout(go, 20)); return "finished"`);
  const sent = (count) =>
    vi.waitFor(() => expect(w.records().filter(({ type }) => type === "call")).toHaveLength(count), 10_000);
  const first = until("go");
  await sent(1);
  await w.cli("allow s --write out --yes");
  expect(await gateway.sh("echo new | tee out/file")).toBe("new");
  w.write({ go: "" });
  expect(await first).toBe("finished");

  const second = failure(until("never"));
  await sent(3);
  await w.cli("revoke s");
  expect((await second).code).toBe("not_running");
});

test("crashes that are far apart do not add up", async () => {
  const gateway = await world().approved();
  vi.useFakeTimers({ toFake: ["Date"], shouldAdvanceTime: true });
  try {
    for (let crashes = 0; crashes < 4; crashes++) {
      expect((await failure(gateway.run("process.exit(3)"))).message).toMatch(/^The server exited/);
      vi.setSystemTime(Date.now() + 61_000);
    }
    expect(await gateway.run("return 1")).toBe("1");
  } finally {
    vi.useRealTimers();
  }
});
