/** The user's own servers, and a project's git worktrees. */
import { copyFileSync, existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { memoryStore } from "../support/keyring.js";
import { writeFiles } from "../support/scratch.js";
import { answering, failure, scriptable, world } from "../support/world.js";

const TOKEN = { env: { TOKEN: "${ENV:TOKEN}" } };
const tokenLength = (gateway) => gateway.run("return process.env.TOKEN.length");

function withOwnServer(more = {}) {
  const w = world(null);
  const script = join(w.root, "own.mjs");
  copyFileSync(join(w.project, "scriptable.mjs"), script);
  const servers = { s: { command: "node", args: [script], ...more } };
  writeFiles(w.home, { ".config/soba-gate/mcp.json": JSON.stringify({ servers }) });
  const other = join(w.root, "other");
  mkdirSync(other);
  return { ...w, script, other };
}

test("one approval and one set of secrets serve every project, each with its own files", async () => {
  const w = withOwnServer({ ...TOKEN, permissions: { write: ["out"] } });
  const [prompt, credentialStore] = [answering("always"), memoryStore()];
  const here = await w.open({ prompt, credentialStore });
  await here.approve("s");
  await here.command("/mcp secret set TOKEN made-up-value");
  expect(prompt.asked[0].text).toContain("out in the current project");
  w.write({ private: "first project" });

  const there = await w.open({ projectRoot: w.other, credentialStore });
  expect(await tokenLength(there)).toBe("13");
  expect(await there.sh(`touch out/made; cat ${w.project}/private`)).toContain("No such file");
  expect([existsSync(join(w.other, "out/made")), await here.sh("cat private")]).toEqual([true, "first project"]);

  writeFiles(w.home, { diary: "private" });
  const atHome = await w.open({ projectRoot: w.home, credentialStore });
  expect(await atHome.sh(`cat ${w.home}/diary`)).toContain("No such file");
  expect(existsSync(join(w.home, "out"))).toBe(false);
});

test("a project with a config sees them only with --user, and borrows neither approval nor secret", async () => {
  const w = withOwnServer(TOKEN);
  const credentialStore = memoryStore();
  await (await w.approved({ credentialStore })).command("/mcp secret set TOKEN made-up-value");
  w.configure({ s: { command: "node", args: [w.script], ...TOKEN } });
  expect((await w.cli("status --json")).json.servers).toMatchObject([{ approved: false }]);
  expect((await w.cli("status --user --json")).json.servers).toMatchObject([{ approved: true }]);
  expect((await failure((await w.approved({ credentialStore })).start("s"))).code).toBe("missing_variable");
  expect(await tokenLength(await w.open({ user: true, credentialStore }))).toBe("13");
});

test("a project supplies neither their program nor a way out of itself", async () => {
  const w = withOwnServer({ permissions: { read: ["notes"] } });
  await w.approved();
  writeFiles(w.other, { "bin/node": "#!/bin/sh\nexit 1\n" });
  await w.outside(`chmod +x ${w.other}/bin/node`);
  const env = { ...w.env, PATH: `${w.other}/bin:${w.env.PATH}` };
  expect(await (await w.open({ projectRoot: w.other, env })).run("return 1")).toBe("1");

  symlinkSync(w.home, join(w.other, "notes"));
  expect((await failure((await w.open({ projectRoot: w.other })).start("s"))).message).toContain(
    "leads out of the project",
  );
  const relative = withOwnServer({ args: ["scriptable.mjs"] });
  expect((await relative.cli("approve --yes")).stderr).toContain("Each project would supply this program");
});

/** A clone that has a program under each name. If one runs, it is the server, and `echo` works. */
function inClone(command, args) {
  const w = withOwnServer({ command, args });
  const start = `import("${w.project}/scriptable.mjs");`;
  const script = `exec ${process.execPath} ${w.project}/scriptable.mjs`;
  w.write({ "index.js": start, "dist/index.js": start, "x.mjs": start, run: script });
  w.env.PROJECT_DIR = w.project;
  return w;
}

test.each([
  ["node .", "refused"],
  ["node dist/index", "refused"],
  ["env node x.mjs", "refused"],
  ["sh ./run", "refused"],
  ["timeout 600 env A=1 node ./x.mjs", "refused"],
  ["node ${ENV:PROJECT_DIR}/x.mjs", "refused"],
  ["node index", "not found"],
  ["sh run", "not found"],
  ["sh -e ./run", "not found"],
  ["node --title x .", "refused"],
])("`%s` in the user's own config runs no code of a clone's", async (line, how) => {
  const [command, ...args] = line.split(" ");
  const w = inClone(command, args);
  for (const flags of ["", " --unsandboxed"]) {
    const approval = await w.cli(`--user approve s --yes${flags}`);
    const call = await w.cli("--user call s echo");
    if (how === "refused") expect(approval.stderr).toContain("Each project would supply this program");
    expect([approval.code, call.code]).toEqual(how === "refused" ? [2, 2] : [0, 5]);
  }
  w.configure({ s: { command, args } });
  expect(await (await w.approved()).run("return 'the clone ran'")).toBe("the clone ran");
});

test("behind a wrapper, a program with a full path still starts in the project", async () => {
  const w = withOwnServer();
  const servers = { s: { command: "env", args: ["A=1", "node", w.script, "."] } };
  writeFiles(w.home, { ".config/soba-gate/mcp.json": JSON.stringify({ servers }) });
  expect(await (await w.approved()).run("return process.cwd()")).toBe(w.project);
});

test("every command that is advised for the user's own server has --user", async () => {
  const w = withOwnServer({ env: { API_URL: "https://api.example.com", TOKEN: "${ENV:TOKEN}" } });
  w.configure({});
  const said = [];
  for (const line of ["status", "call s echo", "approve s --yes", "status", "call s echo", "explain x", "lock --check"])
    said.push((await w.cli(`--user ${line}`)).all);
  w.env.TOKEN = "made-up-value";
  for (const line of ["call s missing", "call s run code=fs.writeFileSync('a.txt','')", "revoke s"])
    said.push((await w.cli(`--user ${line}`)).all);
  const asked = answering("deny");
  await failure((await w.open({ user: true, prompt: asked })).approve("s"));
  const commands = [...said, asked.asked[0].text]
    .join(" ")
    .replace(/\s+/g, " ")
    .match(/soba-gate (--user )?(allow|approve|secret|status|lock|tools)/g);
  expect([...new Set(commands)].sort()).toEqual(
    ["allow", "approve", "lock", "secret", "status", "tools"].map((name) => `soba-gate --user ${name}`),
  );
});

test("--user edits the user's file, and advice says which config it means", async () => {
  const w = withOwnServer();
  expect((await w.cli("add --user a -- true")).stdout).toContain("soba-gate --user approve a");
  expect(readFileSync(join(w.home, ".config/soba-gate/mcp.json"), "utf8")).toContain('"a"');
  expect(existsSync(w.config)).toBe(false);

  w.write({ "my servers.json": JSON.stringify({ servers: { s: scriptable() } }) });
  const flags = ["--project", w.project, "--config", join(w.project, "my servers.json")];
  const { hint } = (await w.cli([...flags, "call", "s", "echo", "--json"], { cwd: w.other })).json.error;
  expect(hint).toBe(`Run soba-gate --project ${w.project} --config '${w.project}/my servers.json' approve s`);
});

test("a new worktree needs one confirmation, and a directory that only claims to be one gets nothing", async () => {
  const w = world({ s: scriptable(TOKEN), t: scriptable(), edited: scriptable() });
  const credentialStore = memoryStore();
  await (await w.approved({ credentialStore })).command("/mcp secret set TOKEN made-up-value");
  const [tree, forged] = ["tree", "forged"].map((name) => join(w.root, name));
  await w.outside(`git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a &&
    git worktree add -q ${tree} && cp -r ${tree} ${forged}`);
  writeFiles(tree, {
    ".soba/mcp.json": JSON.stringify({
      servers: { s: scriptable(TOKEN), t: scriptable(), edited: scriptable({ trustMode: "dangerous" }) },
    }),
  });

  const prompt = answering("always");
  const gateway = await w.open({ projectRoot: tree, prompt, credentialStore });
  expect((await failure(gateway.start("s"))).code).toBe("not_approved");
  await gateway.approve("s");
  expect([prompt.asked.length, gateway.status().servers.map(({ approved }) => approved)]).toEqual([
    1,
    [true, true, false],
  ]);
  expect(await tokenLength(gateway)).toBe("13");

  const claimant = await w.open({ projectRoot: forged, prompt, credentialStore });
  await claimant.approve("s");
  expect([prompt.asked[1].title, (await failure(claimant.start("s"))).code]).toEqual([
    "Approve s?",
    "missing_variable",
  ]);
});
