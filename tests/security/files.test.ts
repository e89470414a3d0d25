/** The file monitor: what a server cannot plant, and the secrets that come after its start. */
import { existsSync, linkSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { writeFiles } from "../support/scratch.js";
import { HIDDEN, scriptable, world } from "../support/world.js";

const WRITER = scriptable({ permissions: { write: ["."] } });
const everything = (w) => readdirSync(w.project, { recursive: true });

test("what runs unasked cannot be made, under any name or by any call", async () => {
  const attacks = [
    "mkdir .claude",
    "echo x > .envrc",
    "echo x > a1; mv a1 .mcp.json",
    "echo x > a2; ln a2 AGENTS.md",
    "mkdir a3; mv a3 .vscode",
    "mkdir a4; ln -s a4 .idea",
    "ln -s CLAUDE.md a5; echo x > a5",
    "mkfifo .cursorrules",
    "mkdir -p $HOME/a6/.github; mv $HOME/a6 .; test -e a6/.github",
    "mkdir -p node_modules/a7/.husky; mv node_modules/a7 .",
    "mkdir src/objects src/refs; echo x > src/config; echo ref: refs/heads/a > src/HEAD",
    "echo gitdir: x > src/.git",
    "echo x > bare/config",
    "mkdir -p tools/hooks",
    "mkdir -p a8/hooks; rmdir tools; mv -T a8 tools",
    "echo x >> alias",
    "chmod 777 .git/config",
    "rm .env.link",
    "mkdir -p q/node_modules; ln -s q/node_modules pkg",
    'mkdir -p node_modules/c; ln -s "$PWD/node_modules/c" node_modules/d; mv node_modules/d .',
    'ln -s "$PWD/node_modules/c" node_modules/e; ln -P node_modules/e e',
    "chmod 000 src; r=$?; chmod 755 src; exit $r",
    "echo x > .env.local",
  ];
  const stage = () => {
    const files = { "src/a": "", "bare/HEAD": "", values: "", ".git/config": "[core]\nhooksPath = tools/hooks\n" };
    const w = world({ s: WRITER }, files);
    linkSync(join(w.project, ".git/config"), join(w.project, "alias"));
    symlinkSync("values", join(w.project, ".env.link"));
    return w;
  };
  const each = attacks.map((attack, index) => `(${attack}) 2>/dev/null && echo ${index}`).join("\n");
  const worked = (said) => said.split("\n").flatMap((index) => (index ? attacks[index] : []));
  const control = stage();
  expect(worked(await control.outside(each.replace("rmdir tools", "rm -r tools")))).toEqual(attacks);
  const gateway = await stage().approved();
  expect(worked(await gateway.sh(each))).toEqual([]);
  const ordinary =
    "mkdir -p node_modules/b/.github lib/HEAD; echo x > lib/agents.md; mv lib src; echo x > .env.example";
  expect(await gateway.sh(`${ordinary}; test -w src/a && echo worked`)).toBe("worked");
});

test("ordinary work gives what it gives outside, errors included", async () => {
  const script = `python3 - <<'END'
import errno, os, shutil, socket, sqlite3, tarfile
for statement in """os.unlink("no"); os.rmdir("no"); os.rename("no", "x"); os.mkdir("src"); os.rmdir("src"); os.rename("lib", "src")
os.rename("lib", "src/a"); open("no/a", "w"); open("src", "w"); os.open("src/a", os.O_CREAT | os.O_EXCL); os.link("src/a", "b"); open("b", "a")
shutil.copytree("src", "copy"); shutil.make_archive("t", "tar", "src"); tarfile.open("t.tar").extractall("out"); shutil.rmtree("copy")
shutil.copy2("src/a", "test.key"); sqlite3.connect("db").executescript("pragma journal_mode=wal")
(s := socket.socket(socket.AF_UNIX)).bind("sock") or s.listen() or socket.socket(socket.AF_UNIX).connect("sock")""".replace("\\n", "; ").split("; "):
  try: exec(statement); print("ok")
  except OSError as error: print(errno.errorcode[error.errno])
END`;
  const stage = () =>
    world({ s: scriptable({ permissions: { write: ["."], unixSockets: true } }) }, { "src/a": "a", "lib/b": "" });
  const direct = await stage().outside(script);
  expect([await (await stage().approved()).sh(script), direct]).toEqual([
    direct,
    expect.stringMatching(/^ENOENT.*ok$/s),
  ]);
});

test("a dangerous grant that names one opens it, and nothing else", async () => {
  const permissions = { write: [".", ".vscode", "AGENTS.md"] };
  const w = world({ s: scriptable({ trustMode: "dangerous", permissions }) });
  await (await w.approved({ prompt: () => "once" })).sh(
    "for f in .vscode/tasks.json AGENTS.md CLAUDE.md; do echo planted > $f; done",
  );
  expect(await w.outside("grep -rl planted . | sort")).toBe("./.vscode/tasks.json\n./AGENTS.md");
});

test("a race of renames and links, and of the path in memory, gets nothing past the monitor", async () => {
  const canary = createCanary();
  const race = `
import ctypes, os, threading, time
libc, end, got = ctypes.CDLL(None), time.time() + 1.5, set()
path = ctypes.create_string_buffer(64)
def again(*steps):
    while time.time() < end:
        for step in steps:
            try: step()
            except OSError: pass
def point(target): return lambda: (os.path.lexists("next") and os.unlink("next"), os.symlink(target, "next"), os.rename("next", "door"))
def spell(text): return lambda: ctypes.memmove(path, text + bytes(1), len(text) + 1)
def use(name, flags):
    fd = libc.open(name, flags, 0o644)
    if fd < 0: return
    try: os.write(fd, b"planted") if flags else got.add(os.read(fd, 99).decode())
    finally: os.close(fd)
WRITE = os.O_WRONLY | os.O_CREAT
names = [b"open/config", b".git/config", b".envrc", b"late/.env", b"/dev/null", os.environ["HOME"].encode() + b"/a"]
for steps in [
    [point("open"), point(".git"), point("late")], [spell(name) for name in names],
    [lambda: use(b"door/config", WRITE), lambda: use(b"door/.env", 0), lambda: os.link("door/.env", "copy"), lambda: os.rename("door/.env", "moved")],
    [lambda: use(path, WRITE), lambda: use(path, 0), lambda: libc.chmod(path, 0o777)],
]: threading.Thread(target=again, args=steps).start()
time.sleep(1.6)
print(got)`;
  const outcome = async (run) => {
    const w = world({ s: WRITER }, { ".git/config": "", "open/config": "", "race.py": race });
    const sh = await run(w);
    w.write({ "late/.env": canary.value });
    const said = await sh("python3 race.py; cat copy moved");
    const planted = (file) =>
      existsSync(join(w.project, file)) && readFileSync(join(w.project, file), "utf8").includes("planted");
    return {
      ordinary: planted("open/config"),
      planted: planted(".git/config") || everything(w).includes(".envrc"),
      read: canary.foundIn(said),
    };
  };
  expect(await outcome(async (w) => w.outside)).toMatchObject({ ordinary: true, planted: true });
  const gated = async (w) => {
    const gateway = await w.approved();
    await gateway.start("s");
    return gateway.sh;
  };
  expect(await outcome(gated)).toEqual({ ordinary: true, planted: false, read: false });
});

test("a secret that appears, is saved by rename or gains a token is hidden before the next call", async () => {
  const canary = createCanary();
  const files = {
    ".env": "A=1",
    ".envrc": "use flake\n",
    values: canary.value,
    ".git/config": "[core]\nbare = false\n",
  };
  const w = world({ s: scriptable({ trustMode: "safe", permissions: { read: ["~/code"] } }) }, files);
  writeFiles(w.home, { "code/keep": "" });
  const gateway = await w.approved();
  expect(await gateway.sh("cat .envrc values")).toBe(`use flake\n${canary.value}`);
  await w.outside(`S=${canary.value}; sed -i s/1/$S/ .env; echo export TOKEN=$S >> .envrc; ln -s values .env.local
    mkdir -p a/b/.ssh ~/code/app; echo $S > a/b/.ssh/key; echo $S > ~/code/app/id_rsa
    git config --file .git/config remote.a.url https://$S@example.com/a`);
  const paths = [".env", ".envrc", "values", "a/b/.ssh/key", `${w.home}/code/app/id_rsa`, ".git/config"];
  const search = `grep -ls ${canary.value} ${paths.join(" ")}`;
  expect([await gateway.sh(search), await w.outside(search)]).toEqual(["", paths.join("\n")]);
  expect(await gateway.sh("cat .env; git config --file .git/config remote.a.url")).toBe(
    `${HIDDEN}\nhttps://example.com/a`,
  );
  expect(gateway.status().servers[0]).toMatchObject({ state: "ready", restarts: 0 });
});

test("with no call to wait for, a new secret is hidden too", async () => {
  const w = world({ s: WRITER });
  const gateway = await w.approved();
  await gateway.run(
    'setInterval(() => fs.existsSync(".env") && fs.writeFileSync("seen", fs.readFileSync(".env")), 20); return 1',
  );
  w.write({ ".env": "A=1" });
  await vi.waitFor(() => expect(readFileSync(join(w.project, "seen"), "utf8")).toBe(`${HIDDEN}\n`), 10_000);
});

test("a program's own folder in HOME keeps its login, and other grants do not", async () => {
  const w = world({ s: scriptable({ permissions: { write: ["~/.acme", "~/acme"] } }) });
  writeFiles(w.home, { ".acme/credentials.json": "own", "acme/credentials.json": "yours" });
  const command = "cat ~/.acme/credentials.json ~/acme/credentials.json 2>&-";
  expect([await (await w.approved()).sh(command), await w.outside(command)]).toEqual(["own", "ownyours"]);
});

test("a secret that comes after more changes than the kernel can tell of is hidden", async () => {
  const w = world({ s: WRITER });
  const gateway = await w.approved();
  await gateway.start("s");
  // In one go, so that the gateway reads no event meanwhile.
  w.write(Object.fromEntries(Array.from({ length: 9_000 }, (_, index) => [`f${index}`, ""])));
  w.write({ "last/.env": "A=1" });
  expect(await gateway.sh("cat last/.env")).toBe(HIDDEN);
});
