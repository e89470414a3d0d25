import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { filesUnder } from "../../src/testing/canary.js";
import { dialler, web } from "../support/listeners.js";
import { writeFiles } from "../support/scratch.js";
import { scriptable, textOf, world } from "../support/world.js";

const HOME = {
  "my notes/a.txt": "note",
  "data/app.db": "",
  "top.txt": "",
  ".ssh/id": "",
  ".bashrc": "",
  ".s3cfg": "",
  ".config/app": "",
};

function stage(entry = {}, variables = {}) {
  const w = world(
    { s: scriptable(entry) },
    { "out/keep": "", "out/a.p12": "", ".git/config": "", ".env": "" },
    variables,
  );
  writeFiles(w.home, HOME);
  return w;
}
const run = async (gateway, code) => textOf(await gateway.call({ server: "s", tool: "run" }, { code }));
const adviceIn = (text) => text.split("soba-gate: ").slice(1).at(-1);
const permissionsOf = (w) => JSON.parse(readFileSync(w.config, "utf8")).servers.s.permissions;
/** The words of the advised command, as a shell would split them. */
const commandIn = (text) =>
  [...(/run: soba-gate (.*)$/.exec(text)?.[1] ?? "").matchAll(/'(.*?)'|\S+/g)].map((m) => m[1] ?? m[0]);

const SAVE = (file) => `fs.writeFileSync("${file}.tmp", "x"); fs.renameSync("${file}.tmp", "${file}")`;
const SQLITE = `const said = await sh(\`python3 -c 'import sqlite3; sqlite3.connect("~/data/app.db").execute("create table t(a)")' 2>&1 | tail -1\`);
  if (said) return "Database error: " + said`;

describe("advice works when it is followed", () => {
  test.each([
    ["a hidden file", 'fs.readFileSync("~/my notes/a.txt")', {}, "--read ~/my notes/a.txt"],
    ["a read-only folder", SAVE("out/new.txt"), { trustMode: "safe" }, "--trust normal --write out"],
    ["a new file in a hidden folder", SAVE("~/my notes/new.txt"), {}, "--write ~/my notes"],
    ["mkdir, which names no path of ours", 'if (sh("mkdir dist")) return "Failed"', {}, "--write dist"],
    ["a shell's redirection", 'if (sh("echo x > out.txt")) return "Failed"', {}, "--write ."],
    [
      "a refusal that the server swallows",
      'try { fs.writeFileSync("out/cache", "") } catch { return "No tests found" }',
      {},
      "--write out",
    ],
    [
      "a look in the private HOME",
      'if (!fs.existsSync(process.env.HOME + "/my notes/a.txt")) return []',
      {},
      "--read ~/my notes/a.txt",
    ],
    [
      "a save in the private HOME",
      `const folder = process.env.HOME + "/data"; fs.mkdirSync(folder, { recursive: true }); fs.writeFileSync(folder + "/tasks.json", "[]");
      if (!fs.existsSync(folder + "/app.db")) return "Saved"`,
      {},
      "--write ~/data",
    ],
    ["new folders", 'fs.mkdirSync(process.cwd() + "/.nx/a/b", { recursive: true })', {}, "--write .nx"],
    [
      "a rename onto a file that is granted alone",
      `fs.writeFileSync("~/my notes/a.txt", "x");${SAVE("~/my notes/a.txt")}`,
      { permissions: { write: ["~/my notes/a.txt"] } },
      "--write ~/my notes",
    ],
    [
      "SQLite, which names no file, in an ordinary result",
      SQLITE,
      { trustMode: "safe", env: { DB: "~/data/app.db" }, permissions: { read: ["~/data"] } },
      "--trust normal --write ~/data",
    ],
    [
      "one of two folders that the entry names",
      `fs.readFileSync("~/my notes/a.txt"); ${SAVE("~/data/b")}`,
      { env: { DIRS: "~/my notes,~/data" } },
      "--write ~/my notes --write ~/data",
    ],
    [
      "a unix socket among the user's files, far down in an ordinary result",
      `const daemon = require("net").createServer().listen("out/s");
      const error = await new Promise((done) => daemon.on("error", done).on("listening", done));
      if (error) return "a\\n".repeat(99) + "Unknown"`,
      { permissions: { write: ["out"] } },
      "--unix-sockets",
    ],
  ])("%s", async (_, code, entry, flags) => {
    const w = stage(entry);
    const work = async (gateway) => run(gateway, `${code.replaceAll("~", w.home)}; return "done"`);
    const said = await work(await w.approved());
    const command = commandIn(said);
    expect(command.join(" "), said.slice(-300)).toBe(`allow s ${flags}`);
    expect((await w.cli([...command, "--yes"])).code).toBe(0);
    expect(await work(await w.open())).toBe("done");
  });

  test("every refused host at once, on any port, though the server reports success", async () => {
    const [w, api] = [stage(), await web()];
    const urls = ["http://a.example.com", "http://b.example.com:9999", api.origin];
    const code = `return (await Promise.all(${JSON.stringify(urls)}.map((url) => fetch(url).then((r) => r.text(), () => "-")))).join()`;
    const dial = (host, ...rest) => dialler(api.port, host === "127.0.0.1" ? host : undefined)(host, ...rest);
    const gateway = await w.approved({ dial });
    const command = commandIn(await run(gateway, code));
    expect(command.filter((word) => word.includes(".")).sort()).toEqual([
      `127.0.0.1:${api.port}`,
      "a.example.com",
      "b.example.com:9999",
    ]);
    expect(await run(gateway, code)).toBe("-,-,-");
    await w.cli([...command, "--yes"]);
    expect(await run(await w.open({ dial }), code)).toBe("reached,reached,reached");
  });
});

test("where no grant is suggested, the advice says why", async () => {
  const w = stage();
  symlinkSync(join(w.home, ".ssh"), join(w.home, "innocent"));
  const gateway = await w.approved({ dial: dialler(0) });
  const ports = JSON.stringify(Array.from({ length: 9 }, (_, index) => 2 + index));
  for (const [code, why] of [
    ['fs.readFileSync("~/.ssh/id")', "credentials"],
    ['fs.readFileSync("~/innocent/id")', "credentials"],
    ['fs.readFileSync(".env")', "allow s --read .env`"],
    ['fs.readFileSync(process.env.HOME + "/.ssh/id")', "allow s --trust dangerous --read ~/.ssh/id`"],
    ['fs.readFileSync("~/.s3cfg")', "holds a secret"],
    ['fs.readFileSync("out/a.p12")', "hidden as a secret"],
    ['fs.readdirSync("~/.config")', "credentials"],
    ['fs.readdirSync("~")', "too wide"],
    ['fs.writeFileSync("~/.bashrc", "")', "protected"],
    ['fs.writeFileSync(".git/config", "")', "protected"],
    ['fs.readFileSync("/etc/shadow")', "protected"],
    [`await Promise.allSettled(${ports}.map((port) => fetch("http://localhost:4000" + (port % 10))))`, "9 ports"],
  ]) {
    const advice = adviceIn(await run(gateway, code.replaceAll("~", w.home)));
    expect([code, advice, commandIn(advice)]).toEqual([code, expect.stringContaining(why), []]);
  }
  expect((await w.cli("allow s --suggested --yes --json")).json.changed).toBe(false);
});

test("a file in HOME itself, which cannot be saved by rename, is told to move", async () => {
  const w = stage({ env: { DB: "~/top.db" }, permissions: { write: ["~/top.db"] } });
  writeFiles(w.home, { "top.db": "" });
  const advice = adviceIn(await run(await w.approved(), SAVE(`${w.home}/top.db`)));
  expect([advice, commandIn(advice)]).toEqual([expect.stringContaining("Move it to a folder"), []]);
});

test.each([
  ["10.1.2.3", "private network"],
  ["169.254.7.7", "link-local"],
])("a granted name that leads to %s is named, and not suggested", async (address, why) => {
  const w = stage({ permissions: { network: ["a.example.com"] } });
  const advice = adviceIn(
    await (await w.approved({ dial: dialler(0, address) })).run('await fetch("http://a.example.com")'),
  );
  expect([advice, commandIn(advice)]).toEqual([expect.stringMatching(`${address}.*${why}`), []]);
});

test("a failure that the sandbox did not cause, and a result that only quotes one, get no advice", async () => {
  const w = stage();
  const gateway = await w.approved();
  const quoted = `return "Notes\\n\\nWe once saw EROFS for '${w.home}/my notes/a.txt'"`;
  for (const code of ['throw new Error("No such user")', quoted])
    expect(adviceIn(await run(gateway, code))).toBeUndefined();
});

test("the first failure of any kind names the grants that the entry implies", async () => {
  const w = stage({ env: { NODE_EXTRA_CA_CERTS: "~/top.txt", OAUTH_CALLBACK_PORT: "3334" } });
  const gateway = await w.approved();
  const fail = () => run(gateway, 'throw new Error("self-signed certificate")');
  expect(commandIn(await fail()).join(" ")).toBe("allow s --read ~/top.txt --listen 3334");
  expect(adviceIn(await fail())).toBeUndefined();
});

test("a socket of a program outside is told with both grants that it takes, and is not suggested", async () => {
  const w = stage();
  const listener = net.createServer((socket) => socket.end("reached"));
  await once(listener.listen(join(w.home, "data/db.sock")), "listening");
  onTestFinished(() => void listener.close());
  const code = `return require("stream/consumers").text(require("net").connect("${w.home}/data/db.sock"))`;
  const said = await run(await w.approved(), code);
  expect(said).toMatch(/never suggested.*allow s --read ~\/data\/db.sock --unix-sockets`$/);
  expect((await w.cli("allow s --suggested --yes --json")).json.changed).toBe(false);
  await w.cli("allow s --read ~/data/db.sock --unix-sockets --yes");
  expect(await run(await w.open(), code)).toBe("reached");
});

test("a path that a server only names is its claim, and is never among the suggested", async () => {
  const w = stage({ permissions: { hide: ["/out"] } });
  const gateway = await w.approved();
  for (const path of [`${w.home}/.s3cfg`, `${w.project}/out`, `${w.home}/top.txt`]) {
    const advice = adviceIn(await run(gateway, `throw new Error("ENOENT, EROFS, open '${path}'")`));
    expect([advice, advice.includes("allow s")]).toEqual([
      expect.stringContaining("not seen to try"),
      path.endsWith("txt"),
    ]);
  }
  await run(gateway, `fs.readdirSync("out")`);
  expect((await w.cli("allow s --suggested --yes --json")).json.changed).toBe(false);
});

test("a server settles after three runs that miss nothing, and a claim has it watched again", async () => {
  const w = stage();
  const gateway = await w.approved();
  const inNextRun = (code) => gateway.restart("s").then(() => run(gateway, code));
  const look = 'return fs.statSync(process.env.HOME + "/top.txt", { throwIfNoEntry: false }) ?? "none"';
  for (const _ of [1, 2, 3]) await inNextRun("return 1");
  expect(await inNextRun(look)).toBe("none");
  expect(await run(gateway, 'sh("touch out/a")')).toContain("--write out");
  await run(gateway, `throw new Error("No ${w.home}/top.txt")`);
  expect(await inNextRun(look)).toContain("run: soba-gate allow s --read ~/top.txt");
});

test("a server cannot push the advice out of a result that is cut", async () => {
  const gateway = await stage({ maxOutputBytes: 2_000 }).approved();
  const said = await run(gateway, 'sh("touch out/a"); return "x".repeat(5_000)');
  expect([commandIn(said).join(" "), said.length <= 2_000]).toEqual(["allow s --write out", true]);
});

test("a hidden file that only the call's arguments name, and the page that a browser was to open", async () => {
  const w = stage();
  const gateway = await w.approved();
  const advised = async (message, more) =>
    commandIn(
      textOf(await gateway.call({ server: "s", tool: "run" }, { code: `throw new Error("${message}")`, ...more })),
    ).join(" ");
  const files = [{ path: `${w.home}/top.txt` }];
  const failed = await gateway.call({ server: "s", tool: "run" }, { code: 'throw new Error("Failed")', files });
  expect(textOf(failed)).toContain("allow s --read ~/top.txt");
  expect(await advised("Target closed", { url: "http://localhost:3000/" })).toMatch(
    /--unix-sockets.* --network localhost:3000$/,
  );
});

test("a start that fails after a blocked connection names it too", async () => {
  const w = world(undefined, { "prelude.js": 'await fetch("https://api.example.com")' });
  await w.approved();
  expect(await w.cli("tools")).toMatchObject({
    code: 5,
    stderr: expect.stringContaining("soba-gate allow s --network api.example.com\n"),
  });
});

describe("allow --suggested", () => {
  test("joins what the entry implies to what another process was refused, and says which is which", async () => {
    const env = { NOTES_DIR: "~/my notes", TOKEN: "${ENV:TOKEN}" };
    const w = stage({ trustMode: "safe", env }, { TOKEN: "q7c1zk0vw93mxa5e" });
    const gateway = await w.approved({ dial: dialler(0) });
    await run(
      gateway,
      'await Promise.allSettled(["a", process.env.TOKEN].map((name) => fetch(`http://${name}.example.com`)))',
    );
    await run(gateway, 'fs.writeFileSync("out/a.txt", "")');

    expect([(await w.cli("allow s --suggested")).code, permissionsOf(w)]).toEqual([3, undefined]);
    const { stderr } = await w.cli("allow s --suggested --yes");
    expect(stderr).toMatch(
      /my notes \(named by NOTES_DIR\).*out \(the server tried.*a.example.com \(the server tried.*Trust +normal/s,
    );
    expect(permissionsOf(w)).toEqual({ read: ["~/my notes"], write: ["out"], network: ["a.example.com"] });
    expect(filesUnder(w.state).filter((file) => readFileSync(file, "utf8").includes(w.env.TOKEN))).toEqual([]);
  });

  test("keeps a bounded number of refusals, for one command line, until a revoke", async () => {
    const w = stage();
    const { full } = await w.approved();
    const refusals = full.refusalsOf("s");
    for (let index = 0; index < 200; index++)
      refusals.remember({ commandDigest: "a" }, { key: "network", value: `h${index}.example` });
    await setImmediate();
    expect([refusals.recent({ commandDigest: "a" }).length, refusals.recent({ commandDigest: "b" })]).toEqual([64, []]);
    await full.revoke("s");
    expect(refusals.recent({ commandDigest: "a" })).toEqual([]);
  });

  test("under dangerous, a first host comes with the public ones that would be lost", async () => {
    const w = stage({ trustMode: "dangerous", env: { A: "https://a.example.com", B: "redis://localhost" } });
    expect((await w.cli("allow s --suggested --yes")).stderr).toContain("only the hosts that are listed");
    expect(permissionsOf(w)).toEqual({ network: ["a.example.com", "localhost:6379"] });
  });

  test("stays below a ceiling", async () => {
    const w = stage({ trustMode: "safe", env: { A: "https://a.example.com", B: "https://b.example.com" } });
    writeFiles(w.home, {
      ".config/soba-gate/policy.json": '{ "maxTrust": "safe", "network": { "deny": ["a.example.com"] } }',
    });
    const { stderr } = await w.cli("allow s --suggested --yes");
    expect([stderr, permissionsOf(w)]).toEqual([expect.stringMatching(/network.deny.*maxTrust/s), undefined]);
  });
});

test("allow has a flag for each grant, and checks its value", async () => {
  const w = stage();
  for (const port of ["http", "70000"]) expect((await w.cli(`allow s --listen ${port} --yes`)).code).toBe(2);
  await w.cli("allow s --install-network a.example --listen 8888 --unix-sockets --sampling deny --yes");
  expect(permissionsOf(w)).toEqual({
    installNetwork: ["a.example"],
    listen: [8888],
    unixSockets: true,
    sampling: "deny",
  });
});
