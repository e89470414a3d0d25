// What happens to a machine after `protect`. Each thing goes on working, or `status` names the command that mends it.
import { copyFileSync, mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { backwards, because, local, machine, reasonsIn, TOKEN_BACKWARDS, TRUSTED } from "./machine.js";

const CURSOR = "~/.cursor/mcp.json";

async function protectedWithToken(file = ".mcp.json", prepare = () => {}) {
  const keyring = await privateKeyring();
  const token = createCanary().value;
  const entry = { command: "node", args: [file === CURSOR ? "SCRIPT" : "scriptable.mjs"], env: { TOKEN: token } };
  const m = machine({ [file]: { mcpServers: { postgres: entry } } }, keyring.variables);
  prepare(m);
  const original = m.read(file);
  await m.cli("protect --yes");
  expect((await m.cli("status --check")).code).toBe(0);
  const call = async (code, root = m.project) => {
    const { postgres } = m.parsed(file === CURSOR ? file : join("..", root.slice(m.root.length), file)).mcpServers;
    return (await m.asHost(postgres, { code, cwd: root, inherited: postgres.command === "soba-gate" ? m.env : {} }))
      .text;
  };
  return { m, token, original, call, tokenOf: async (root) => backwards(await call(TOKEN_BACKWARDS, root)) };
}

async function mends(m, reason, options = {}) {
  const { code, json } = await m.cli("status --check --json", options);
  expect([code, json.hostEntries]).toEqual([
    1,
    [expect.objectContaining({ state: "broken", reason: because(reason), cure: "Run soba-gate protect" })],
  ]);
  expect(reasonsIn(await m.cli("protect --yes --json", options))).toEqual({});
  expect((await m.cli("status --check", options)).code).toBe(0);
}

function tracking(m) {
  m.putOnPath();
  for (const line of ["init -q", "add -A"]) m.git(line);
}

test("status follows an entry from unprotected to protected and back, and sees a new one", async () => {
  const m = machine({ ".mcp.json": { mcpServers: { a: local("a") } } });
  const bare = await m.cli([]);
  expect([bare.code, bare.stdout]).toEqual([
    0,
    expect.stringMatching(/a +Claude Code +unprotected +.mcp.json.*soba-gate protect/s),
  ]);
  await m.cli("protect --yes");
  m.put(CURSOR, { mcpServers: { b: local("b") } });
  expect([await m.states(), (await m.cli("status --check")).code]).toEqual([{ a: "protected", b: "unprotected" }, 1]);
  await m.cli("unprotect --yes");
  expect(await m.states()).toEqual({ a: "unprotected", b: "unprotected" });
  expect((await m.cli("status")).stdout).not.toMatch(/sandboxed|approved/);
});

test("on a machine with no server, the bare command says where to begin", async () => {
  expect(await machine({}).cli([])).toMatchObject({ code: 0, stdout: because("soba-gate protect") });
});

test("Homebrew upgrades Node, and the entry goes on working; any other Node that is deleted is mended", async () => {
  const m = machine({ [CURSOR]: { mcpServers: { a: local("a") } } });
  const brew = join(m.root, "brew");
  const install = (version) => {
    rmSync(brew, { recursive: true, force: true });
    for (const folder of ["opt", `Cellar/node/${version}/bin`]) mkdirSync(join(brew, folder), { recursive: true });
    copyFileSync(process.execPath, join(brew, `Cellar/node/${version}/bin/node`));
    symlinkSync(`../Cellar/node/${version}`, join(brew, "opt/node"));
  };
  install("20");
  await m.cli("protect --yes", { runtime: join(brew, "opt/node/bin/node") });
  install("22");
  expect([(await m.asHost(m.parsed(CURSOR).mcpServers.a)).text, await m.states()]).toEqual(["1", { a: "protected" }]);
  rmSync(brew, { recursive: true });
  await mends(m, "node is gone");
  expect((await m.asHost(m.parsed(CURSOR).mcpServers.a)).text).toBe("1");
});

test.each([
  ["an untracked", undefined],
  ["a tracked", tracking],
])("a project with %s file moves, and keeps its token, its data and its original", async (_, prepare) => {
  const { m, token, original, call, tokenOf } = await protectedWithToken(".mcp.json", prepare);
  await call('fs.writeFileSync(process.env.HOME + "/data", "kept")');
  const cwd = join(m.root, "renamed");
  renameSync(m.project, cwd);
  m.put("~/.claude.json", { projects: { [cwd]: TRUSTED } });
  await mends(m, "Its project was at", { cwd });
  expect([await tokenOf(cwd), await call('return fs.readFileSync(process.env.HOME + "/data", "utf8")', cwd)]).toEqual([
    token,
    "kept",
  ]);
  await m.cli("unprotect --yes", { cwd });
  expect(m.read("../renamed/.mcp.json")).toBe(original);
});

test("a moved project's entry that shares the user's server goes on sharing it", async () => {
  const shared = { mcpServers: { a: local("a") } };
  const m = machine({ [CURSOR]: shared, ".cursor/mcp.json": shared });
  await m.cli("protect --yes");
  const cwd = join(m.root, "renamed");
  renameSync(m.project, cwd);
  await m.cli("protect --yes", { cwd });
  const { a } = m.parsed("../renamed/.cursor/mcp.json").mcpServers;
  expect([a.args.slice(1, 4), (await m.cli("status --check", { cwd })).code]).toEqual([
    ["--project", cwd, "--user"],
    0,
  ]);
});

test("a clone does not get the tokens of a project that was deleted", async () => {
  const { m } = await protectedWithToken(".mcp.json", tracking);
  for (const line of ["add -A", "commit -qm x", `clone -q . ${m.root}/clone`]) m.git(line);
  rmSync(m.project, { recursive: true });
  const cwd = join(m.root, "clone");
  m.put("~/.claude.json", { projects: { [cwd]: TRUSTED } });
  expect(reasonsIn(await m.cli("protect --yes --json", { cwd }))).toEqual({
    postgres: because("STORED_TOKEN is not set"),
  });
});

test.each([".mcp.json", CURSOR])(
  "the state folder is deleted, and the server of %s gets its token again",
  async (file) => {
    const { m, token, tokenOf } = await protectedWithToken(file);
    rmSync(m.state, { recursive: true });
    await mends(m, "not approved");
    expect(await tokenOf()).toBe(token);
    expect((await m.cli("unprotect --yes")).stdout).toContain("not stored on this machine");
  },
);

test(".soba is deleted, and the user's server of that name does not take its place", async () => {
  const { m, token, tokenOf } = await protectedWithToken();
  m.put("~/.config/soba-gate/mcp.json", { servers: { postgres: local("mine") } });
  await m.cli("--user approve --yes");
  rmSync(m.pathOf(".soba"), { recursive: true });
  await expect(tokenOf()).rejects.toThrow();
  await mends(m, 'no server "postgres"');
  expect(await tokenOf()).toBe(token);
});

test("protect does not approve again what was revoked, or has changed", async () => {
  const { m } = await protectedWithToken();
  await m.cli("revoke postgres");
  expect(reasonsIn(await m.cli("protect --yes --json"))).toEqual({ postgres: because("not approved as it is now") });
  expect((await m.cli("status --json")).json.hostEntries).toMatchObject([
    { state: "broken", cure: "Run soba-gate approve postgres" },
  ]);
});

test("a tracked entry names nothing of this machine, and a colleague's protect uses the same server", async () => {
  const { m, token, original } = await protectedWithToken(".mcp.json", tracking);
  const shared = { ".mcp.json": m.read(".mcp.json"), ".soba/mcp.json": m.read(".soba/mcp.json") };
  expect(Object.values(shared).join()).not.toMatch(/"\/|unix:/);

  const theirs = createCanary().value;
  for (const hostFile of [shared[".mcp.json"], original.replace(token, theirs)]) {
    const keyring = await privateKeyring();
    const other = machine({ ...shared, ".mcp.json": hostFile }, keyring.variables);
    tracking(other);
    await other.cli("protect --yes");
    if (hostFile === shared[".mcp.json"]) {
      expect((await other.cli("status")).stdout).toContain("secret set STORED_TOKEN");
      await other.cli("secret set TOKEN", { input: theirs });
    }
    expect([other.texts(), await other.states()]).toEqual([shared, { postgres: "protected" }]);
    const { text } = await other.asHost(other.parsed(".mcp.json").mcpServers.postgres, {
      code: TOKEN_BACKWARDS,
      inherited: other.env,
    });
    expect(backwards(text)).toBe(theirs);
  }
});

test("a tracked entry is left alone where soba-gate is not on PATH", async () => {
  const m = machine({ ".mcp.json": { mcpServers: { a: local("a") } } });
  for (const line of ["init -q", "add -A"]) m.git(line);
  expect(reasonsIn(await m.cli("protect --yes --json"))).toEqual({ a: because("on PATH") });
});

test.each([".mcp.json", CURSOR])(
  "a token of %s is rotated by its own name or by pasting, and unprotect writes the newest",
  async (file) => {
    const { m, token, original, tokenOf } = await protectedWithToken(file);
    const [second, third, fourth] = [createCanary(), createCanary(), createCanary()];
    expect((await m.cli("secret set TOKEN", { input: second.value })).stderr).toBe("");
    expect(await tokenOf()).toBe(second.value);
    expect((await m.cli("secret set TOKNE", { input: "x" })).stderr).toContain("no server uses TOKNE");

    const { postgres } = m.parsed(file).mcpServers;
    m.put(file, { mcpServers: { postgres: { ...postgres, env: { ...postgres.env, TOKEN: third.value } } } });
    await mends(m, "in clear text");
    third.assertAbsentFromFiles(m.root);
    expect(await tokenOf()).toBe(third.value);

    await m.cli("secret set TOKEN", { input: fourth.value });
    await m.cli("unprotect --yes");
    expect(m.parsed(file)).toEqual(JSON.parse(original.replace(token, fourth.value)));
  },
);

test("a name that two servers each have a token of is not guessed at, and overlapping runs keep those apart", async () => {
  const keyring = await privateKeyring();
  const tokens = [createCanary().value, createCanary().value];
  const files = [CURSOR, "~/.gemini/settings.json"];
  const m = machine(
    Object.fromEntries(
      files.map((file, at) => [file, { mcpServers: { [`s${at}`]: local(`s${at}`, { env: { TOKEN: tokens[at] } }) } }]),
    ),
    keyring.variables,
  );
  await Promise.all(["cursor", "gemini"].map((host) => m.cli(`protect --yes --host ${host}`)));
  const seen = await Promise.all(
    files.map((file, at) => m.asHost(m.parsed(file).mcpServers[`s${at}`], { code: TOKEN_BACKWARDS })),
  );
  expect(seen.map(({ text }) => backwards(text))).toEqual(tokens);
  expect(await m.cli("secret set TOKEN", { input: "x" })).toMatchObject({
    code: 2,
    stderr: because("--user secret set STORED_TOKEN"),
  });
});

test("a variable that is added to a protected entry is reported, since it does not reach the server", async () => {
  const m = machine({ [CURSOR]: { mcpServers: { a: local("a") } } });
  await m.cli("protect --yes");
  const { a } = m.parsed(CURSOR).mcpServers;
  m.put(CURSOR, { mcpServers: { a: { ...a, env: { ...a.env, READ_ONLY: "1" } } } });
  expect((await m.cli("status --json")).json.hostEntries).toMatchObject([
    { state: "broken", reason: because("READ_ONLY does not reach") },
  ]);
});

test("unprotect keeps the original of a file that is away, and leaves other projects to --all", async () => {
  const m = machine({
    ".mcp.json": { mcpServers: { a: local("a") } },
    "../other/.cursor/mcp.json": { mcpServers: { b: local("b") } },
  });
  const before = m.texts();
  for (const cwd of [m.project, join(m.root, "other")]) await m.cli("protect --yes", { cwd });
  const during = m.texts();
  for (const away of [undefined, "", before[".mcp.json"]]) {
    if (away === undefined) rmSync(m.pathOf(".mcp.json"));
    else m.put(".mcp.json", away);
    expect((await m.cli("unprotect --yes --json")).json).toMatchObject({ restored: [], gone: [{ name: "a" }] });
  }
  m.put(".mcp.json", during[".mcp.json"]);
  expect((await m.cli("unprotect --yes")).stdout).toContain("--all");
  expect(m.texts()).toEqual({ ...during, ".mcp.json": before[".mcp.json"] });
  await m.cli("unprotect --yes --all");
  expect(m.texts()).toEqual(before);
});
