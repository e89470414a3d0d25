// What a server's sockets do directly, they do in the sandbox. Every peer is a listener of the test's own.
import { once } from "node:events";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { bubblewrapTest } from "../support/backend.js";
import { dialler, listening, web } from "../support/listeners.js";
import { answering, scriptable, world } from "../support/world.js";

const python = (code) => `python3 - <<'END'\nimport socket, errno, os\n${code}\nEND`;
const granting = (...ports) =>
  world({ s: scriptable({ permissions: { network: ports.map((port) => `localhost:${port}`) } }) });

/** It counts what it is sent, answers "PING" at once, and reports the count after the client's end. */
async function counter() {
  const counts = [];
  const server = net.createServer({ allowHalfOpen: true }, (socket) => {
    let count = 0;
    socket.on("data", (bytes) => {
      count += bytes.length;
      if (`${bytes}` === "PING") socket.write("PONG");
    });
    socket.on("end", () => counts.push(count) && socket.end(String(count)));
  });
  return { ...(await listening(server)), counts };
}

test("sockets behave as they do outside", async () => {
  const [{ port, counts }, dead] = [await counter(), await listening(net.createServer())];
  const w = granting(port, dead.port);
  const gateway = await w.approved();
  dead.server.close();
  const script = python(`
dial = lambda: socket.create_connection(("127.0.0.1", ${port}), 10)
s = socket.socket(); s.setsockopt(6, socket.TCP_KEEPIDLE, 77); s.connect(("127.0.0.1", ${port}))
print(s.getpeername(), s.getsockopt(6, socket.TCP_KEEPIDLE), os.get_blocking(s.fileno()))
s.sendall(b"PING"); print(s.recv(9)); s.shutdown(socket.SHUT_WR); print(s.recv(9))
s = dial(); s.sendall(b"a" * 8_000_000); s.shutdown(socket.SHUT_WR); print(s.recv(9))
s = socket.socket(socket.AF_INET6); s.connect(("::ffff:127.0.0.1", ${port})); print(s.getpeername()[:2]); s.close()
print(errno.errorcode[socket.socket().connect_ex(("127.0.0.1", ${dead.port}))])
own = socket.create_server(("127.0.0.1", 0)); socket.create_connection(own.getsockname()).send(b"own"); print(own.accept()[0].recv(9))
for text in b"no line end", b"a whole line\\n", b"\\0": s = dial(); s.sendall(text); s.close()`);
  const results = [];
  for (const run of [w.outside, gateway.sh]) {
    const output = await run(script);
    await vi.waitFor(() => expect(counts).toHaveLength(6), 5_000);
    results.push([output, counts.splice(0).sort()]);
  }
  expect(results[0][0]).toMatch(/PONG.*8000000.*ECONNREFUSED.*own/s);
  expect(results[1]).toEqual(results[0]);
});

test("what a server wrote just before it exited arrives", async () => {
  const { port, counts } = await counter();
  const gateway = await granting(port).approved();
  await gateway
    .run(
      `require("net").connect(${port}, "127.0.0.1").end(Buffer.alloc(500000), () => process.exit()); await new Promise(() => {})`,
    )
    .catch(() => {});
  await vi.waitFor(() => expect(counts).toEqual([500_000]), 5_000);
});

test("any port and address is seen: refused and recorded, or asked about", async () => {
  const unlisted = await web();
  const w = world();
  const prompt = answering("once");
  const gateway = await w.approved({ dial: dialler(unlisted.port), prompt });
  const attempt = python(
    `print(errno.errorcode.get(socket.socket().connect_ex(("127.0.0.1", ${unlisted.port})), "connected"))`,
  );
  expect([await w.outside(attempt), await gateway.sh(attempt)]).toEqual(["connected", "ECONNREFUSED"]);
  expect(w.records({ denied: true })).toMatchObject([{ "server.address": "127.0.0.1", "server.port": unlisted.port }]);
  expect([await gateway.sh("curl -s http://api.example.com:9999"), prompt.asked.length]).toEqual(["reached", 1]);
  expect(
    await gateway.sh(
      python('own = socket.create_server(("", 80)); socket.create_connection(("localhost", 80)); print("own")'),
    ),
  ).toBe("own");
});

test("a server's own guard against private addresses passes public names only, and a result that shows one says so", async () => {
  const { port } = await web();
  const w = world({ s: scriptable({ permissions: { network: ["api.example.com"] } }) }).withoutFlows();
  const gateway = await w.approved({ dial: dialler(port) });
  const guarded = python(`import ipaddress
print([ipaddress.ip_address(socket.gethostbyname(name)).is_global for name in ("api.example.com", "db.internal", "localhost")])
s = socket.create_connection((socket.gethostbyname("api.example.com"), 80))
s.sendall(b"GET / HTTP/1.1\\r\\nHost: api.example.com\\r\\n\\r\\n"); print(s.recv(12))`);
  expect(await gateway.sh(guarded)).toBe("[True, False, False]\nb'HTTP/1.1 200'");
  expect(await gateway.run('return require("dns").promises.resolve4("api.example.com")')).toMatch(
    /^\["([\d.]+)"\]\nsoba-gate: .*not real: \1 for api.example.com/,
  );
});

test("a safe server's processes reach each other over unix sockets", async () => {
  const pool = `import multiprocessing as m
if __name__ == "__main__":
    context = m.get_context("forkserver")
    with context.Pool(2) as pool, context.Manager() as manager: print(pool.map(abs, [-1, -2]), list(manager.list([3])))`;
  const w = world({ s: scriptable({ trustMode: "safe" }) }, { "pool.py": pool });
  const results = [await w.outside("python3 pool.py"), await (await w.approved()).sh("python3 pool.py")];
  expect(results).toEqual(["[1, 2] [3]", "[1, 2] [3]"]);
});

test("a server can bind no abstract name and none in the project, and cannot reach another's socket in its HOME", async () => {
  const w = world();
  const gateway = await w.approved();
  await gateway.start("s");
  const { homes, supervisor } = gateway.full.fleet.get("s");
  // By a descriptor, since the whole path is too long for a socket's name.
  const home = openSync(homes.pathOf(supervisor.session.proposal.commandDigest));
  const listener = net.createServer((socket) => socket.destroy());
  await once(listener.listen(`/proc/self/fd/${home}/other.sock`), "listening");
  onTestFinished(() => void listener.close(() => closeSync(home)));
  const script =
    python(`for step, name in ("bind", "\\0test-${process.pid}"), ("bind", "new.sock"), ("connect", "other.sock"):
    if step == "connect": os.chdir(os.environ["HOME"])
    try: getattr(socket.socket(socket.AF_UNIX), step)(name); print("done")
    except OSError as error: print(errno.errorcode[error.errno])`);
  expect(await gateway.sh(script)).toBe("EPERM\nEPERM\nECONNREFUSED");
  expect(await w.outside(`HOME=/proc/${process.pid}/fd/${home} ${script}`)).toBe("done\ndone\ndone");
});

bubblewrapTest("no socket tells of the machine's interfaces", async () => {
  const script = python(`import array, fcntl, struct
for family in socket.AF_INET, socket.AF_UNIX:
    s, names = socket.socket(family), array.array("B", bytes(400))
    length, = struct.unpack_from("i", fcntl.ioctl(s, 0x8912, struct.pack("iP", 400, names.buffer_info()[0])))
    print(length, bytes(names[:2]), socket.if_nametoindex("lo"))
    try: fcntl.ioctl(s, 0x8910, struct.pack("16si20x", b"", 2))
    except OSError as error: print(errno.errorcode[error.errno])`);
  expect(await (await world().approved()).sh(script)).toBe("40 b'lo' 1\nENODEV\n40 b'lo' 1\nENODEV");
});

test("a request that is split by a pause or framed in two ways does not get past the check of its host", async () => {
  const { port, requests } = await web();
  const gateway = await granting(port).approved();
  const send = (...parts) =>
    gateway.sh(
      python(`import time
s = socket.create_connection(("127.0.0.1", ${port}))
for part in ${JSON.stringify(parts)}: s.sendall(part.encode()); time.sleep(.3)
print(s.recv(12))`),
    );
  expect(await send("GE", "T / HTTP/1.1\r\nHost: other.example.com\r\n\r\n")).toBe("b'HTTP/1.1 403'");
  for (const header of [
    "Content-Length: 5\r\nTransfer-Encoding: chunked",
    "Host : other.example.com",
    "A: b\rHost: other.example.com",
  ])
    expect(await send(`POST / HTTP/1.1\r\nHost: localhost\r\n${header}\r\n\r\n0\r\n\r\n`)).toBe("b'HTTP/1.1 400'");
  expect(requests).toEqual([]);
  expect(
    await send("PO", "ST / HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na", "\r\n0\r\n\r\n"),
  ).toBe("b'HTTP/1.1 200'");
});

test("text that was sent ahead at a pause cannot go on to become an unchecked request", async () => {
  const { port, counts } = await counter();
  const w = granting(port);
  const script = python(`s = socket.create_connection(("127.0.0.1", ${port})); s.sendall(b"PING"); s.recv(4)
s.sendall(b"X / HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n"); s.shutdown(socket.SHUT_WR); s.recv(9)`);
  await w.outside(script);
  await (await w.approved()).sh(script);
  await vi.waitFor(() => expect(counts).toEqual([37, 4]), 5_000);
});

bubblewrapTest("a socket never lingers, since the gateway could be the one to wait", async () => {
  const w = world();
  const script = python(`import struct
s = socket.socket()
for seconds in 0, 9: s.setsockopt(1, socket.SO_LINGER, struct.pack("ii", 1, seconds)); print(s.getsockopt(1, socket.SO_LINGER, 8)[0])`);
  expect([await w.outside(script), await (await w.approved()).sh(script)]).toEqual(["1\n1", "1\n0"]);
});

test("a gateway that is killed during a start leaves no process behind", async () => {
  const w = world(undefined, { "prelude.js": "setInterval(() => {}, 1000)" });
  await w.approved();
  const read = (path) => {
    try {
      return readFileSync(path, "utf8");
    } catch {
      return "";
    }
  };
  const isRunning = (pid) => /\) [^Z]/.test(read(`/proc/${pid}/stat`));
  const childrenOf = (pid) => read(`/proc/${pid}/task/${pid}/children`).split(" ").filter(Boolean);
  for (const delay of [0, 0, 1, 5, 40, 150]) {
    const cli = w.spawn(["call", "s", "echo"]);
    const exited = once(cli, "exit");
    while (childrenOf(cli.pid).length === 0 && cli.exitCode === null) await sleep(1);
    const [outermost] = childrenOf(cli.pid);
    const output = read(`/proc/${outermost}/stat`);
    if (delay) await sleep(delay);
    const before = childrenOf(outermost);
    cli.kill("SIGKILL");
    await exited;
    // Until it has a session of its own, bubblewrap's child is in its parent's.
    const left = () =>
      readdirSync("/proc").filter(
        (pid) => isRunning(pid) && (before.includes(pid) || read(`/proc/${pid}/stat`).split(" ")[5] === outermost),
      );
    expect(output).not.toBe("");
    await vi.waitFor(() => expect(left()).toEqual([]), 5_000);
  }
});
