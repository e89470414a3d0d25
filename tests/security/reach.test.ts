/** A server must not get, by way of files that it may write, what it was not approved for. */
import { chmodSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { propose } from "../../src/gate/approval/proposal.js";
import { exceeds } from "../../src/gate/approval/rank.js";
import { createCanary } from "../../src/testing/canary.js";
import { web } from "../support/listeners.js";
import { writeFiles } from "../support/scratch.js";
import { answering, failure, scriptable, world } from "../support/world.js";

const WRITER = { permissions: { write: ["."] } };
const TOKEN = { env: { API_TOKEN: "${ENV:API_TOKEN}" } };
const STANDING_IN = { ...TOKEN, permissions: { write: ["."], secrets: { API_TOKEN: ["a.example"] } } };

test("a rewritten shebang brings in nothing until that is approved", async () => {
  const canary = createCanary();
  const w = world({ s: { command: "./start", ...WRITER } }, { start: "#!/bin/sh\nexec node scriptable.mjs\n" });
  const prefix = join(w.home, "private");
  writeFiles(prefix, { "pyvenv.cfg": "", "lib/diary": canary.value, "bin/sh": readFileSync("/bin/sh") });
  for (const file of [join(w.project, "start"), join(prefix, "bin/sh")]) chmodSync(file, 0o755);
  const prompt = answering("always");
  const gateway = await w.approved({ prompt });
  await gateway.sh(`sed -i '1s|.*|#!${prefix}/bin/sh|' start`);

  expect((await failure(gateway.restart("s"))).code).toBe("not_approved");
  await gateway.approve("s");
  expect(prompt.asked[0].text).toContain(`+ ${prefix}/lib`);
  expect(await gateway.sh(`cat ${prefix}/lib/diary`)).toBe(canary.value);
});

test.each([
  ["may do more is read-only", { trustMode: "dangerous" }, false],
  ["holds a credential is read-only", TOKEN, false],
  ["may do no more can be changed (control)", { trustMode: "safe" }, true],
  ["may read a hidden file is read-only", { permissions: { read: ["apps/.env"] } }, false],
  ["may write a hidden file is read-only", { permissions: { write: ["apps/.env"] } }, false],
  ["may write a folder that the writer may too can be changed (control)", { permissions: { write: ["apps"] } }, true],
  ["may write an ordinary file can be changed (control)", { permissions: { write: ["scriptable.mjs"] } }, true],
  ["sees what is hidden from the writer is read-only", {}, false, { permissions: { write: ["."], hide: ["*.db"] } }],
  ["has the token of the writer's stand-in is read-only", TOKEN, false, STANDING_IN],
  ["has the same stand-in can be changed (control)", STANDING_IN, true, STANDING_IN],
])("the code of a neighbour that %s", async (_name, more, changeable, writer = WRITER) => {
  const files = ["tools/big/server.js", "tools/big/helper.js", "node_modules/library/index.js"];
  const w = world(
    { s: scriptable(writer), big: { command: "node", args: [files[0]], ...more } },
    Object.fromEntries([...files, "apps/.env"].map((file) => [file, "original"])),
  );
  w.env.API_TOKEN = createCanary().value;
  const gateway = await w.approved();
  await gateway.sh(`for file in ${files.join(" ")} notes; do echo changed > $file; done; mv tools moved`);
  const changed = (file) =>
    !existsSync(join(w.project, file)) || readFileSync(join(w.project, file), "utf8") !== "original";
  expect([...files.map(changed), existsSync(join(w.project, "notes"))]).toEqual([...files.map(() => changeable), true]);
  expect((await gateway.explain("s")).text.includes("which big runs")).toBe(!changeable);
});

test.each([".soba", ".soba/mcp.json"])("a cloned %s symlink leads no edit out of the project", async (link) => {
  const w = world(null);
  const outside = join(w.home, "app/mcp.json");
  const text = JSON.stringify({ servers: { s: scriptable() } });
  writeFiles(w.home, { "app/mcp.json": text });
  writeFileSync(join(w.root, "other.json"), '{"mcpServers":{"b":{"command":"true"}}}');
  mkdirSync(join(w.project, link, ".."), { recursive: true });
  symlinkSync(link === ".soba" ? join(outside, "..") : outside, join(w.project, link));
  for (const command of ["add a -- true", "allow s --network a.example --yes", `import ${w.root}/other.json`])
    expect(await w.cli(command)).toMatchObject({ code: 2, stderr: expect.stringContaining("out of the project") });
  expect(readFileSync(outside, "utf8")).toBe(text);
  expect((await w.cli(`--config ${outside} add a -- true`)).code).toBe(0);
});

test.each([
  ["a revoke", (w) => w.cli("revoke s")],
  ["an approval of less", (w) => w.configure({ s: scriptable() }) ?? w.cli("approve s --yes")],
])("after %s in another process, an idle host's server connects no more, and ends", async (_name, withdraw) => {
  const { port, requests } = await web();
  const w = world({ s: scriptable({ permissions: { network: [`localhost:${port}`] } }) });
  const gateway = await w.approved();
  await gateway.run(
    `setInterval(() => require("http").get("http://localhost:${port}", { agent: false }, (r) => r.resume()).on("error", () => {}), 20)`,
  );
  await vi.waitFor(() => expect(requests.length).toBeGreaterThan(2), 10_000);
  await withdraw(w);
  const allowed = () =>
    w.records().filter(({ decision, type }) => type === "connection" && decision === "allow").length;
  const before = allowed();
  await vi.waitFor(() => expect(gateway.status().servers[0].state).toBe("idle"), 10_000);
  expect(allowed()).toBe(before);
  await w.cli("approve s --yes");
  expect(await gateway.run("return 1")).toBe("1");
});

test.each([
  ["a hidden file is no longer named", { permissions: { read: [".env"] } }, {}],
  ["more is hidden", {}, { permissions: { hide: ["*.db"] } }],
  ["a token gets a stand-in", { ...TOKEN, permissions: { write: ["."] } }, STANDING_IN],
])("an idle host's server ends when %s, and not when more is granted", async (_name, before, after) => {
  const w = world({ s: scriptable(before) }, { ".env": "A=1" });
  w.env.API_TOKEN = createCanary().value;
  const gateway = await w.approved();
  const watched = async (change) => {
    await gateway.run("return 1");
    await change();
    // Several looks of the watch.
    await sleep(1_200);
  };
  const state = () => gateway.status().servers[0].state;
  await watched(() => w.cli("allow s --network b.example --yes"));
  expect(state()).toBe("ready");
  const narrower = { ...after, permissions: { ...after.permissions, network: ["b.example"] } };
  await watched(() => w.configure({ s: scriptable(narrower) }) ?? w.cli("approve s --yes --no-start"));
  await vi.waitFor(() => expect(state()).toBe("idle"), 10_000);
});

test("with the same grants, the dangerous mode counts as more", async () => {
  const permissions = { write: ["."], network: ["a.example"], sampling: "deny" };
  const w = world({ s: scriptable({ permissions }), big: scriptable({ permissions, trustMode: "dangerous" }) });
  const { full } = await w.open();
  const proposed = (id) => propose(full.fleet.get(id).config, full.project);
  const others = [proposed("s"), proposed("big")];
  expect(others.map((other) => exceeds(other, proposed("s")))).toEqual([false, true]);
});

test("a neighbour that comes later is guarded too, once the config is read again", async () => {
  const w = world({ s: scriptable(WRITER) }, { "big/server.js": "original" });
  const gateway = await w.approved();
  const change = () => gateway.sh("echo changed > big/server.js && echo changed");
  expect(await change()).toBe("changed");
  w.configure({ s: scriptable(WRITER), big: { command: "node", args: ["big/server.js"], trustMode: "dangerous" } });
  expect((await gateway.reload()).restarted).toEqual(["s"]);
  expect(await change()).toContain("Read-only");
});

test("a revoke ends a start that is under way, and a start holds up no other server", async () => {
  const slow = scriptable({ cwd: "slow", args: ["../scriptable.mjs"], startupTimeoutMs: 120_000 });
  const w = world(
    { s: scriptable(), slow },
    { "slow/prelude.js": "await new Promise((go) => setTimeout(go, 120_000))" },
  );
  const gateway = await w.approved();
  await gateway.start("s");
  const waiting = failure(gateway.run("return 1", "slow"));
  await w.cli("allow s --network a.example --yes");
  expect(await gateway.run("return 1")).toBe("1");
  await w.cli("revoke slow");
  expect((await waiting).code).toBe("not_approved");
});
