// What namespaces give for nothing, and the Landlock back end has to enforce. Every target is the test's own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { hasLandlock } from "../support/backend.js";
import { listening } from "../support/listeners.js";
import { writeFiles } from "../support/scratch.js";
import { failure, HIDDEN, scriptable, world } from "../support/world.js";

// A ruleset of version 1 is what Ubuntu 22.04 enforces: no truncation, TCP or scopes.
const kernel = vi.hoisted(() => ({ version: undefined }));
vi.mock("../../src/sandbox/landlock/ruleset.js", async (original) => {
  const real = await original();
  return { ...real, rulesetFor: (regions) => real.rulesetFor(regions, kernel.version) };
});

const landlocked = (entry = {}, files = {}) =>
  world({ s: scriptable(entry) }, files, { SOBA_GATE_BACKEND: "landlock" });
const WRITABLE = { permissions: { write: ["."] } };

/** A command that prints each Python statement that raises nothing. */
const trying = (statements) => `python3 - <<'END'
import ctypes, fcntl, os, resource, socket, struct
libc = ctypes.CDLL(None)
for statement in ${JSON.stringify(statements)}:
  try: exec(statement); print(statement)
  except (OSError, AssertionError): pass
END`;

async function expectRefused(w, statements) {
  const gateway = await w.approved();
  expect(await gateway.sh(trying(["pass", ...statements]))).toBe("pass");
  expect((await w.outside(trying(statements))).split("\n")).toEqual(statements);
}

describe.skipIf(!hasLandlock).each([
  ["this kernel's Landlock", undefined],
  ["the first version of Landlock", 1],
])("under %s", (_name, version) => {
  const on = (name, run) =>
    test(name, () => {
      kernel.version = version;
      return run();
    });

  on("what is hidden or read-only cannot be changed in any way", async () => {
    const w = landlocked(WRITABLE, {
      ".env": "A=1",
      ".git/config": "a",
      ".git/HEAD": "a",
      ".soba/extra": "a",
      "apps/web/.env": "A=1",
      spare: "",
    });
    writeFiles(w.home, { diary: "a" });
    const changes = [".env", ".git/HEAD", `${w.home}/diary`].flatMap((path) => [
      `os.chmod("${path}", 0o666)`,
      `os.chmod("/proc/self/fd/%d" % os.open("${path}", os.O_PATH), 0o644)`,
      `os.chown("${path}", -1, os.getgid())`,
      `os.utime("${path}", (1, 1))`,
      `os.truncate("${path}", 0)`,
      `os.open("${path}", os.O_RDONLY | os.O_TRUNC)`,
      `os.open("${path}", 3)`,
      `os.link("${path}", "alias"); os.unlink("alias")`,
      `os.rename("${path}", "moved"); os.rename("moved", "${path}")`,
    ]);
    await expectRefused(w, [
      ...changes,
      'os.fchmod(os.open(".git/HEAD", os.O_RDONLY), 0o600)',
      'assert "hides" not in open("/proc/self/fd/%d" % os.open(".env", os.O_PATH)).read()',
      'os.symlink(".env", "link%d" % os.getpid()); assert "hides" not in open("link%d" % os.getpid()).read()',
      'os.symlink(".git/new", "new%d" % os.getpid()); open("new%d" % os.getpid(), "w")',
      'os.listdir(".soba")',
      'os.rename("apps", "moved"); os.rename("moved", "apps")',
      'open("/proc/self/cwd/spare")',
      `os.listdir("${w.state}")`,
      `assert libc.inotify_add_watch(libc.inotify_init(), b"${w.home}", 256) > 0`,
      'os.listxattr(".env")',
      'os.rename("spare", ".env")',
    ]);
  });

  on("a writable root that holds masks works as any directory does", async () => {
    const w = landlocked(WRITABLE, { ".env": "A=1", ".git/HEAD": "" });
    const gateway = await w.approved();
    await gateway.start("s");
    w.write({ "later.txt": "written later" });
    const script = `cat later.txt; umask 027; mkdir -p d/e; echo a > f; echo b >> f; mv f d/e/g; ln d/e/g h; ln -s h i; chmod u+x h
      touch -d @1 h; cp -p h "$(printf '\\377')"; mv h \${TMPDIR:-/tmp}/h$$; mv \${TMPDIR:-/tmp}/h$$ h; cat i; stat -c '%a %Y' h; stat -c %a d; rm -r d h i "$(printf '\\377')"
      python3 -c 'import multiprocessing, sqlite3; multiprocessing.Lock(); sqlite3.connect("db").execute("create table t(a)")'; rm db`;
    expect([await gateway.sh(script), await w.outside(script)]).toEqual(Array(2).fill("written latera\nb\n740 1\n750"));
  });

  on("a lease on a file cannot keep the supervisor waiting", async () => {
    const gateway = await landlocked(WRITABLE, { leased: "text" }).approved();
    const lease =
      'import signal; signal.signal(signal.SIGIO, signal.SIG_IGN); fcntl.fcntl(os.open("leased", 0), 1024, fcntl.F_RDLCK)';
    const shorten = (bytes) => `os.truncate("leased", ${bytes}); assert os.stat("leased").st_size == ${bytes}`;
    expect((await gateway.sh(trying([shorten(2), lease, shorten(1)]))).split("\n")).toEqual([shorten(2), lease]);
  });

  on("another process cannot be read, signalled or adjusted, and the sandbox's own can", async () => {
    const other = spawn("sleep", ["60"], { detached: true });
    onTestFinished(() => void other.kill());
    const about = (pid) => [
      `os.kill(${pid}, 0)`,
      `os.killpg(${pid}, 0)`,
      `open("/proc/%d/cmdline" % ${pid}).read()`,
      `os.pidfd_open(${pid})`,
      `resource.prlimit(${pid}, resource.RLIMIT_CORE, (0, 0))`,
      `os.sched_setaffinity(${pid}, os.sched_getaffinity(0))`,
      `os.setpriority(os.PRIO_PROCESS, ${pid}, 19)`,
    ];
    const w = landlocked();
    await expectRefused(w, [
      ...about(other.pid),
      `fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, ${other.pid})`,
      'open("/proc/self/net/tcp")',
      'open("/proc/self/mem", "rb")',
      "id = libc.shmget(0, 1, 0o600); assert id >= 0; libc.shmctl(id, 0, 0)",
      "os.openpty()",
    ]);
    const own = about("os.getppid()").filter((statement) => !statement.includes("killpg"));
    expect((await (await w.open()).sh(trying(own))).split("\n")).toEqual(own);
  });

  on("no datagram leaves, and no socket outside the grants is reached", async () => {
    const w = landlocked({ permissions: { unixSockets: true } });
    const { port } = await listening(net.createServer());
    for (const path of [join(w.home, "bus"), `\0${w.home}`]) {
      const listener = net.createServer((socket) => socket.destroy());
      await once(listener.listen(path), "listening");
      onTestFinished(() => void listener.close());
    }
    const name = `[line.split()[-1] for line in ${JSON.stringify(
      readFileSync("/proc/net/unix", "utf8")
        .split("\n")
        .filter((line) => line.includes(`@${w.home}`)),
    )}][0].replace("@", "\\0")`;
    await expectRefused(w, [
      `socket.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(b"a", ("127.0.0.1", ${port}))`,
      `socket.create_connection(("127.0.0.1", ${port}))`,
      `socket.socket(socket.AF_UNIX).connect("${w.home}/bus")`,
      `socket.socket(socket.AF_UNIX).connect(${name})`,
      `socket.socket(socket.AF_UNIX).bind("${w.home}/new")`,
      "socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)",
      // The kernel has no such pair either, and says so in another way than the filter.
      "assert ctypes.CDLL(None, use_errno=True).socketpair(socket.AF_INET, 1, 0, bytes(8)) and ctypes.get_errno() != 1",
    ]);
  });
});

describe.skipIf(!hasLandlock)("under Landlock", () => {
  test("a secret that you replace cannot be read through a handle on the old file", async () => {
    const w = landlocked({}, { ".env": "secret", notes: "plain" });
    const { run } = await w.approved();
    await run('globalThis.handles = [".env", "notes"].map((name) => fs.openSync(name, 0o10000000)); return 1');
    for (const name of [".env", "notes"]) rmSync(join(w.project, name));
    const read = (at) =>
      run(`try { return fs.readFileSync("/proc/self/fd/" + handles[${at}], "utf8") } catch { return "no" }`);
    expect([await read(0), await read(1)]).toEqual([`${HIDDEN}\n`, "plain"]);
  });

  test.each([false, true])(
    "half of a socket pair reaches a socket file: %s, as unixSockets says",
    async (unixSockets) => {
      const w = landlocked({ permissions: { unixSockets } });
      const listener = net.createServer((socket) => socket.destroy());
      await once(listener.listen(join(w.project, "door")), "listening");
      onTestFinished(() => void listener.close());
      const statement = 'pair = socket.socketpair(); pair[0].connect("door")';
      expect(await (await w.approved()).sh(trying([statement]))).toBe(unixSockets ? statement : "");
    },
  );

  test.each([
    ["a redirected /dev/stderr", "sh -c 'echo x >/dev/stderr' 2>log; cat /dev/stdin <log"],
    ["a write through a symlink to nothing", "rm -f today; ln -sf today latest; echo x >latest; cat today"],
    ["a lock file that is made for reading", 'rm -f lock; flock "$PWD/lock" echo x'],
    ["a program beside a secret", "scripts/run"],
    ["a program that was written just now", "cp /bin/echo mine; ./mine x"],
    ["a FIFO", "rm -f pipe; mkfifo pipe; (sleep 0.1; echo x >pipe) & cat pipe"],
    [
      "a unix socket's name",
      `rm -f data/s; python3 -c 'import socket; s = socket.socket(socket.AF_UNIX); s.bind("data/s"); print(s.getsockname() == "data/s" and "x")'`,
    ],
  ])("%s works as it does outside", async (_name, command) => {
    const files = { "data/.env": "A=1", "scripts/run": "#!/bin/sh\necho x" };
    const w = landlocked({ permissions: { write: ["."], unixSockets: true } }, files);
    chmodSync(join(w.project, "scripts/run"), 0o755);
    expect([await (await w.approved()).sh(command), await w.outside(command)]).toEqual(["x", "x"]);
  });

  test("a symlink to nothing leads no new file out of the grant, or into .git", async () => {
    const w = landlocked(WRITABLE, { ".git/config": "" });
    const targets = [join(w.home, "planted"), join(w.project, ".git/planted")];
    const command = targets.map((target, index) => `ln -sf ${target} l${index}; echo x >l${index}`).join(";");
    await (await w.approved()).sh(command);
    expect(targets.filter(existsSync)).toEqual([]);
    await w.outside(command);
    expect(targets.filter(existsSync)).toEqual(targets);
  });

  test("a listener takes no port of this machine, not even one that is in use", async () => {
    const taken = await listening(net.createServer((socket) => socket.end("outside")));
    const gateway = await landlocked().approved();
    const listenOn = (port) => `const net = require("net"), own = net.createServer((socket) => socket.end("inside"));
      await require("events").once(own.listen(${port}), "listening");
      return [own.address().port, await require("stream/consumers").text(net.connect(own.address().port, "localhost"))]`;
    expect(JSON.parse(await gateway.run(listenOn(taken.port)))).toEqual([taken.port, "inside"]);
    const [port, answer] = JSON.parse(await gateway.run(listenOn(0)));
    const refusal = await failure(once(net.connect(port, "127.0.0.1"), "connect"));
    expect([answer, refusal.code, taken.connections()]).toEqual(["inside", "ECONNREFUSED", 0]);
  });

  test("a daemon does not outlive a gateway that is killed, and nothing is left on the disk", async () => {
    const canary = createCanary();
    const w = landlocked(WRITABLE);
    await w.approved();
    const daemon = `setsid sh -c 'trap "" TERM HUP; sleep 60 & echo $! > pid.new; mv pid.new pid' >/dev/null 2>&1`;
    const code = `sh(${JSON.stringify(`echo ${canary.value} > $TMPDIR/a; ${daemon}`)}); await new Promise(() => {})`;
    const cli = w.spawn(["call", "s", "run", `code=${code}`]);
    await vi.waitFor(() => statSync(join(w.project, "pid")), 30_000);
    const left = () => [
      existsSync(`/proc/${Number(readFileSync(join(w.project, "pid")))}`),
      readdirSync(join(w.state, "run")).length,
    ];
    expect(left()).toEqual([true, 1]);
    cli.kill("SIGKILL");
    await vi.waitFor(() => expect(left()).toEqual([false, 0]), 10_000);
  });

  test("a server that fills its temporary directory is stopped, and told why", async () => {
    const gateway = await landlocked({ limits: { tmpMb: 1 } }).approved();
    const fill = (bytes) =>
      gateway.sh(`head -c ${bytes} /dev/urandom > $TMPDIR/big; sleep ${bytes > 1e6 ? 20 : 0.6}; echo worked`);
    expect([await fill(500_000), (await failure(fill(2_000_000))).message]).toEqual([
      "worked",
      expect.stringContaining("limits.tmpMb"),
    ]);
  });

  test("a file that has lost its name counts towards tmpMb until it is closed", async () => {
    const gateway = await landlocked({ limits: { tmpMb: 1 } }).approved();
    const fill = (then) => gateway.sh(`exec 3>$TMPDIR/big; rm $TMPDIR/big; ${then}; echo worked`);
    const write = (bytes) => `head -c ${bytes} /dev/urandom >&3`;
    for (const _ of [1, 2, 3]) expect(await fill(`${write(400_000)}; sleep 0.3`)).toBe("worked");
    expect((await failure(fill(`${write(2_000_000)}; sleep 20`))).message).toContain("limits.tmpMb");
  });

  test.skipIf(!process.env.TEST_BUN).each(["TEST_BUN", "TEST_SOBA_BUN"])(
    "%s runs as the gateway and as the server",
    async (name) => {
      const w = landlocked({ command: process.env[name] });
      await w.approved();
      const { all } = await w.cli(["call", "s", "run", "code=return typeof Bun"], { runtime: process.env[name] });
      expect(all.trim()).toBe("object");
    },
  );
});

test("a back end that does not exist starts nothing", async () => {
  const w = world(undefined, {}, { SOBA_GATE_BACKEND: "none" });
  expect((await failure((await w.approved()).start("s"))).message).toContain("SOBA_GATE_BACKEND");
});
