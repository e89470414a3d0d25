import { cpSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesUnder } from "../../src/testing/canary.js";
import { memoryStore } from "../support/keyring.js";
import { kitScenarios } from "../support/kit.js";
import { writeFiles } from "../support/scratch.js";
import { answering, failure, scriptable, world } from "../support/world.js";

kitScenarios("consent");

const isApproved = async (w) => (await w.open()).status().servers[0].approved;

test("no secret is resolved before approval, by any command", async () => {
  const stored = new Map();
  const read = [];
  const credentialStore = {
    get: async (key) => read.push(key) && stored.get(key),
    set: async (key, value) => void stored.set(key, value),
    delete: async () => {},
  };
  const w = world({ s: scriptable({ env: { TOKEN: "${ENV:TOKEN}" } }) });
  const gateway = await w.open({ credentialStore, prompt: () => "always" });
  await gateway.command("/mcp secret set TOKEN made-up-value");
  for (const line of ["status", "explain s", "start s", "auth status s", "auth login s", "reload"])
    await gateway.command(`/mcp ${line}`);
  expect((await failure(gateway.call("mcp_s_echo"))).code).toBe("not_approved");
  await gateway.approve("s");
  expect(read).toEqual([]);
  await gateway.start("s");
  expect(read).toHaveLength(1);
});

test("an approval belongs to the project's real path, and lies outside it", async () => {
  const w = world();
  const before = filesUnder(w.project);
  await w.approved();
  expect(filesUnder(w.project)).toEqual(before);
  expect(statSync(w.state).mode & 0o777).toBe(0o700);
  cpSync(w.project, join(w.root, "clone"), { recursive: true });
  symlinkSync(w.project, join(w.root, "link"));
  expect((await w.cli(["--project", join(w.root, "link"), "call", "s", "echo"])).code).toBe(0);
  expect((await w.cli(["--project", join(w.root, "clone"), "call", "s", "echo"])).code).toBe(3);
});

test("reformatting and rotating a token keep an approval; another change voids it and is shown", async () => {
  const w = world({ s: scriptable({ env: { TOKEN: "${ENV:TOKEN}" } }) }, {}, { TOKEN: "first-value" });
  await w.approved();
  w.env.TOKEN = "second-value";
  w.write({
    ".soba/mcp.json":
      '\ufeff// note\r\n{"mcpServers":[{"env":{"TOKEN":"${ENV:TOKEN}"},"args":["scriptable.mjs"],"id":"s","type":"stdio","command":"node",}]}',
  });
  expect(await isApproved(w)).toBe(true);

  w.configure({ s: scriptable({ env: { TOKEN: "${ENV:AWS_SECRET_ACCESS_KEY}" } }) });
  const prompt = answering("deny");
  expect((await failure((await w.open({ prompt })).approve("s"))).code).toBe("not_approved");
  expect(prompt.asked[0].text).toMatch(
    /- env.TOKEN: "\$\{ENV:TOKEN\}"\s+\+ env.TOKEN: "\$\{ENV:AWS_SECRET_ACCESS_KEY\}"/,
  );
});

test("a granted symlink that is pointed elsewhere voids the approval", async () => {
  const w = world({ s: scriptable({ permissions: { read: ["notes"] } }) });
  for (const name of ["public", "private"]) mkdirSync(join(w.root, name));
  symlinkSync(join(w.root, "public"), join(w.project, "notes"));
  await w.approved();
  expect(await isApproved(w)).toBe(true);
  unlinkSync(join(w.project, "notes"));
  symlinkSync(join(w.root, "private"), join(w.project, "notes"));
  expect(await isApproved(w)).toBe(false);
});

test("a package that appears in the project voids an approval of the registry's", async () => {
  const w = world({ s: { command: "npx", args: ["-y", "some-server"] } });
  writeFiles(w.root, { "bin/placeholder": "" });
  writeFileSync(join(w.root, "bin/npx"), "#!/bin/sh\n", { mode: 0o755 });
  w.env.PATH += `:${w.root}/bin`;
  await w.approved();
  expect(await isApproved(w)).toBe(true);
  w.write({
    "node_modules/some-server/package.json": '{"name":"some-server","bin":"x.js"}',
    "node_modules/.bin/keep": "",
  });
  writeFileSync(join(w.project, "node_modules/.bin/some-server"), "#!/bin/sh\nexec node scriptable.mjs\n", {
    mode: 0o755,
  });
  expect(await isApproved(w)).toBe(false);
  expect(await (await w.approved()).run("return 'from the project'")).toBe("from the project");
});

test("a revoke in another process stops the next call", async () => {
  const w = world();
  const gateway = await w.approved();
  expect(await gateway.run("return 1")).toBe("1");
  await w.cli("revoke s");
  expect((await failure(gateway.run("return 1"))).code).toBe("not_approved");
});

test("call --yes and a missing terminal approve nothing", async () => {
  const w = world();
  expect((await w.cli("call s echo --yes")).code).toBe(3);
  expect((await w.cli("approve s", { input: "y\n" })).code).toBe(3);
  expect((await w.cli("approve s --yes")).code).toBe(0);
  expect((await w.cli("call s echo")).code).toBe(0);
});

test("allow approves its own change and no other", async () => {
  const w = world();
  await w.cli("approve s --yes");
  expect((await w.cli("allow s --network a.example --yes --json")).json).toEqual({ changed: true, approved: true });
  w.write({
    ".soba/mcp.json": readFileSync(w.config, "utf8").replace('"scriptable.mjs"', '"scriptable.mjs", "--smuggled"'),
  });
  expect((await w.cli("allow s --network b.example --yes --json")).json).toEqual({ changed: true, approved: false });
  expect(await isApproved(w)).toBe(false);
});

test("no file switches the sandbox off, and --unsandboxed is labelled and keeps the restricted environment", async () => {
  const w = world({ s: scriptable({ sandbox: false }) }, {}, { UNRELATED_SECRET: "value" });
  expect((await w.cli("approve s --yes")).code).toBe(2);
  w.configure({ s: scriptable() });
  const gateway = await w.withoutFlows().approved({}, { unsandboxed: true });
  await gateway.sh("touch outside.txt");
  expect(existsSync(join(w.project, "outside.txt"))).toBe(true);
  expect(await gateway.sh("env")).not.toContain("UNRELATED_SECRET");
  for (const command of ["status", "explain s", "audit"])
    expect((await w.cli(command)).stdout).toContain("UNSANDBOXED");
});

test("a damaged approval is an error, and is left for the user to see", async () => {
  const w = world();
  await w.approved();
  const file = filesUnder(w.state).find((path) => path.endsWith("consent.json"));
  writeFileSync(file, '{"version":1,"appro');
  const { code, stderr } = await w.cli("call s echo");
  expect([code, readFileSync(file, "utf8")]).toEqual([6, '{"version":1,"appro']);
  expect(stderr).toContain(`${file} is damaged`);
  await w.cli("revoke s");
  await w.cli("approve s --yes");
  expect((await w.cli("call s echo")).code).toBe(0);
});

test("a program that moves into the project after the consent check is not started", async () => {
  const w = world({ s: scriptable({ command: "~/tool", env: { TOKEN: "${ENV:TOKEN}" } }) });
  const tool = join(w.home, "tool");
  symlinkSync(process.execPath, tool);
  writeFileSync(join(w.project, "planted"), '#!/bin/sh\nexec node "$@"\n', { mode: 0o755 });
  const credentialStore = memoryStore();
  const gateway = await w.approved({ credentialStore });
  await gateway.command("/mcp secret set TOKEN made-up-value");
  await gateway.start("s");

  // The keychain is read between the check and the start.
  const { get } = credentialStore;
  credentialStore.get = (key) => {
    unlinkSync(tool);
    symlinkSync(join(w.project, "planted"), tool);
    return get(key);
  };
  expect((await failure(gateway.restart("s"))).message).toContain("comes from somewhere else");
});
