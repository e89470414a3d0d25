import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { bubblewrapTest } from "../support/backend.js";
import { dialler, web } from "../support/listeners.js";
import { remoteServer } from "../support/remote.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { answering, CLI, failure, scriptable, world } from "../support/world.js";

function limit(w, policy) {
  writeFiles(w.home, { ".config/soba-gate/policy.json": typeof policy === "string" ? policy : JSON.stringify(policy) });
  return join(w.home, ".config/soba-gate/policy.json");
}
const lastDenial = (w) => w.records({ denied: true }).at(-1)?.rule;
const NPX = { command: "npx", args: ["-y", "@acme/server@1"] };

test.each([
  ['maxTrust "normal"', { maxTrust: "normal" }, scriptable({ trustMode: "dangerous" }), {}],
  ["unsandboxed: false", { unsandboxed: false }, scriptable(), { unsandboxed: true }],
  ["network, which only a sandbox", { network: { deny: ["a.example"] } }, scriptable(), { unsandboxed: true }],
  ['packages.deny "@acme/*"', { packages: { deny: ["@acme/*"] } }, NPX, {}],
  ["packages.allow", { packages: { allow: ["@other/*"] } }, NPX, {}],
  ["packages.allow", { packages: { allow: ["a.b"] } }, { command: "npx", args: ["a-b"] }, {}],
])("%s stops an approved server and a new approval, by name and on record", async (rule, policy, entry, approval) => {
  const w = world({ s: entry });
  await w.approved({}, approval);
  const file = limit(w, policy);
  const gateway = await w.open({ prompt: () => "always" });
  const named = expect.stringMatching(new RegExp(`${rule.replace("*", "\\*")}.* in ${file}`));
  expect([await failure(gateway.start("s")), lastDenial(w)]).toMatchObject([{ code: "denied", message: named }, named]);
  expect(gateway.status().servers[0].error.message).toEqual(named);
  await gateway.revoke("s");
  expect(await failure(gateway.approve("s", approval))).toMatchObject({ code: "denied", message: named });
  expect(w.records({ denied: true })).toHaveLength(2);
});

test("a refusal of a package's URL holds none of the token in it", async () => {
  const token = createCanary();
  const entry = { command: "npx", args: ["-y", "git+https://x:${ENV:TOKEN}@127.0.0.1:1/a.git"] };
  const w = world({ s: entry }, {}, { TOKEN: token.value });
  limit(w, { packages: { allow: ["@acme/*"] } });
  const said = [(await w.cli("approve s --yes")).all, (await w.cli("status")).all];
  expect([...said, lastDenial(w)]).toEqual(Array(3).fill(expect.stringContaining("packages.allow")));
  token.assertAbsent(said);
  token.assertAbsentFromFiles(w.state);
});

test.each([
  [{ allow: ["@acme/*"] }, "npx @acme/files", "npx @acme/files@https://evil.example/a.tgz"],
  [{ allow: ["acme-*"] }, "uvx acme-files", "uvx acme-files@https://evil.example/a.whl"],
  [{ allow: ["*-mcp"] }, "npx files-mcp", "npx git+https://evil.example/files-mcp"],
  [
    { allow: ["https://*.acme.example/*"] },
    "npx a@https://npm.acme.example/a.tgz",
    "npx https://evil.example/.acme.example/a.tgz",
  ],
  [
    { allow: ["git+https://github.com/acme/*"] },
    "npx git+https://me:x@github.com/acme/a",
    "npx git+https://github.com/acme/../evil/a",
  ],
  [{ deny: ["left-pad "] }, "npx right-pad", "npx left-pad@1.3.0"],
  [{ deny: ["left-pad"] }, "npx right-pad", "npx left-pad@https://mirror.example/a.tgz"],
  [{ deny: ["https://evil.example/*"] }, "npx https://good.example/a.tgz", "npx a@https://me@evil.example:443/a.tgz"],
])("packages %j let `%s` through, and not `%s`", async (packages, ...lines) => {
  const entries = lines.map((line) => line.split(" ")).map(([command, ...args]) => ({ command, args }));
  const w = world({ good: entries[0], bad: entries[1] });
  writeFiles(w.root, { "bin/placeholder": "" });
  writeFileSync(join(w.root, "bin/uvx"), "#!/bin/sh\n", { mode: 0o755 });
  w.env.PATH += `:${w.root}/bin`;
  limit(w, { packages });
  const gateway = await w.open({ prompt: () => "always" });
  await gateway.approve("good");
  expect(await failure(gateway.approve("bad"))).toMatchObject({
    code: "denied",
    message: expect.stringContaining("packages."),
  });
});

test("a pattern for tools or hosts that was typed with a space still denies", async () => {
  const w = world();
  const gateway = await w.approved();
  await gateway.call("mcp_s_echo");
  limit(w, { tools: { deny: ["echo "] }, network: { deny: [" a.example"] } });
  await gateway.reload();
  expect((await failure(gateway.call("mcp_s_echo"))).message).toContain('tools.deny "echo"');
});

test("the user's policy holds under a host that drops XDG_CONFIG_HOME", async () => {
  const w = world({ s: scriptable({ trustMode: "dangerous" }) });
  const env = { XDG_CONFIG_HOME: join(w.root, "settings") };
  await w.cli("approve s --yes", { env });
  expect((await w.cli("call s echo --yes")).code).toBe(0);
  writeFiles(w.root, { "settings/soba-gate/policy.json": '{"maxTrust":"normal"}' });
  expect(await w.cli("call s echo --yes")).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("settings/soba-gate/policy.json"),
  });
});

test("allow cannot pass it, and can bring an entry below it", async () => {
  const w = world({ s: scriptable(), high: scriptable({ trustMode: "dangerous" }) });
  await w.approved();
  limit(w, { maxTrust: "normal" });
  const codes = [];
  for (const line of ["allow s --trust dangerous", "allow high --trust normal", "call s echo", "call high echo"])
    codes.push((await w.cli(`${line} --yes`)).code);
  expect(codes).toEqual([3, 0, 0, 0]);
});

test("hosts and tools are refused whatever the entry grants or the user answers, also once it runs", async () => {
  const { port } = await web();
  const permissions = { network: ["a.example.com", "b.example.com"], tools: { echo: "allow" } };
  const w = world({ s: scriptable({ permissions }) });
  const gateway = await w.approved({ prompt: answering("once"), dial: dialler(port) });
  const reach = () => gateway.sh("for host in a b c; do curl -s http://$host.example.com || printf no; echo; done");
  expect(await reach()).toBe("reached\nreached\nreached");
  await gateway.call("mcp_s_echo");

  const file = limit(w, {
    network: { allow: ["a.example.com", "b.example.com"], deny: ["b.example.com"] },
    tools: { deny: ["ec*"] },
  });
  await gateway.reload();
  expect(await reach()).toMatch(/^reached\nno\nno\nsoba-gate: .* is ruled out by network.*policy.json/);
  expect((await failure(gateway.call("mcp_s_echo"))).message).toContain(`tools.deny "ec*" in ${file}`);
  expect(w.records({ denied: true }).map(({ rule }) => rule)).toEqual(
    ['network.deny "b.example.com"', "network.allow", 'tools.deny "ec*"'].map((rule) => `${rule} in ${file}`),
  );
});

test.each(["127.0.0.1", "localhost"])("a remote server at %s is held to it too", async (host) => {
  const remote = await remoteServer();
  const w = world({ r: { url: remote.url.replace("127.0.0.1", host) } });
  const gateway = await w.approved();
  await gateway.start("r");
  await gateway.stop("r");
  const before = remote.requests.length;
  limit(w, { network: { deny: ["localhost"] } });
  expect(await failure(gateway.start("r"))).toMatchObject({
    code: "denied",
    message: expect.stringContaining("network.deny"),
  });
  expect(remote.requests).toHaveLength(before);
});

test.each([
  ["{ broken", "not valid JSON"],
  ["", "is empty"],
  ['{"maxtrust":"safe"}', 'Did you mean "maxTrust"?'],
  ['{"network":{"deny":["https://a.example/"]}}', "This is not a host"],
  ['{"packages":{"deny":["left-pad@1.3.0"]}}', "with no version or tag"],
  ['{"packages":{"deny":["requests==2.0"]}}', "with no version or tag"],
  ['{"packages":{"allow":["docker.io/mcp/fetch:latest"]}}', "with no version or tag"],
  ['{"tools":{"allow":["a"]}}', "The keys here are deny"],
])("the broken policy %j stops every server", async (text, cause) => {
  const w = world();
  const gateway = await w.approved();
  limit(w, text);
  const { code, message, hint } = await failure(gateway.start("s"));
  expect([code, `${message} ${hint}`]).toEqual(["config_invalid", expect.stringContaining(cause)]);
  limit(w, '\ufeff// As saved on Windows\r\n{ "maxTrust": "normal", }');
  await gateway.start("s");
});

bubblewrapTest("the machine's policy binds a user whose own allows more", async () => {
  const w = world();
  await w.approved();
  limit(w, { maxTrust: "dangerous" });
  const etc = scratch({ "soba-gate/policy.json": "{}" });
  const explain = () =>
    spawnSync("bwrap", ["--dev-bind", "/", "/", "--bind", etc, "/etc", process.execPath, CLI, "status", "--json"], {
      cwd: w.project,
      env: w.env,
    });
  expect(JSON.parse(explain().stdout).servers[0].error).toBeUndefined();
  writeFileSync(join(etc, "soba-gate/policy.json"), '{"maxTrust":"safe"}');
  expect(JSON.parse(explain().stdout).servers[0].error.message).toContain(
    'maxTrust "safe" in /etc/soba-gate/policy.json',
  );
});
