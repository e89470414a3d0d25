import { copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { realDisk, strictDisk } from "../../src/base/disk.js";
import { Broker } from "../../src/net/sandbox/broker.js";
import { DEFAULT_LIMITS } from "../../src/policy/derive.js";
import { runJob } from "../../src/sandbox/job.js";
import { currentUser } from "../../src/sandbox/machine.js";
import { ownRuntime } from "../../src/sandbox/own-code.js";
import { planSandbox } from "../../src/sandbox/plan.js";
import { spawnConfined } from "../../src/sandbox/spawn.js";
import { proxyTo, web } from "../support/listeners.js";
import { writeFiles } from "../support/scratch.js";
import { failure, HIDDEN, scriptable, world } from "../support/world.js";

function planOf(w, argv, read = []) {
  const places = { projectRoot: w.project, home: w.home, stateRoot: w.state };
  const permissions = { read, write: [], unixSockets: false, limits: DEFAULT_LIMITS };
  return planSandbox(
    {
      permissions,
      places,
      toolchain: ownRuntime(places),
      aliases: [],
      hide: [],
      guard: [],
      own: [],
      argv,
      env: { PATH: "/usr/bin" },
      cwd: "/",
      user: currentUser(),
    },
    realDisk,
    strictDisk,
  );
}

const start = (plan) =>
  spawnConfined(plan, new Broker({ open: async () => {}, lookedUp() {}, refused() {} }), {
    env: process.env,
    places: { stateRoot: process.env.SOBA_GATE_HOME },
  });

test("a NUL cannot add an option to bubblewrap, or cut an argument short", async () => {
  const plan = planOf(world(), ["true"]);
  const mounts = [...plan.mounts, { kind: "scratch", path: "/a\0--bind\0/\0/" }];
  for (const change of [{ mounts }, { argv: ["true", "a\0b"] }, { env: { A: "a\0b" } }])
    expect((await failure(start({ ...plan, ...change }))).message).toContain("NUL");
});

test("a granted directory that is swapped for a symlink after planning is not mounted", async () => {
  const w = world();
  const plan = planOf(w, ["true"], [w.project]);
  expect((await (await start(plan)).exited).code).toBe(0);
  await w.outside(`mv ${w.project} ${w.root}/moved; ln -s ${w.home} ${w.project}`);
  expect((await failure(start(plan))).message).toContain("replaced by a symlink");
});

test("a sandbox's connections go through the user's upstream proxy", async () => {
  const proxy = await proxyTo((await web()).port);
  const w = world(
    { s: scriptable({ permissions: { network: ["api.example.com"] } }) },
    {},
    { HTTP_PROXY: `127.0.0.1:${proxy.port}` },
  );
  expect([await (await w.approved()).sh("curl -s http://api.example.com"), proxy.tunnels[0].target]).toEqual([
    "reached",
    "api.example.com:80",
  ]);
});

test("a WebSocket upgrade, a request body and a kept connection all pass the HTTP relay", async () => {
  const { port, server, connections } = await web((request, response) => request.pipe(response));
  server.on(
    "upgrade",
    (_request, socket) =>
      socket.write("HTTP/1.1 101 OK\r\nupgrade: websocket\r\nconnection: upgrade\r\n\r\n") && socket.pipe(socket),
  );
  const gateway = await world({ s: scriptable({ permissions: { network: [`localhost:${port}`] } }) }).approved();
  expect([
    await gateway.sh(`curl -s -d one localhost:${port} --next -s -d two localhost:${port}`),
    connections(),
  ]).toEqual(["onetwo", 1]);
  expect(await gateway.sh(`head -c 3000000 /dev/zero | curl -s --data-binary @- localhost:${port} | wc -c`)).toBe(
    "3000000",
  );
  const upgrade = `const { once } = require("events");
    const [, socket] = await once(require("http").get({ port: ${port}, headers: { connection: "upgrade", upgrade: "websocket" } }), "upgrade");
    socket.write("frame"); return String(await once(socket, "data"))`;
  expect(await gateway.run(upgrade)).toBe("frame");
});

describe("toolchains", () => {
  const nodeAt = (prefix) => {
    writeFiles(prefix, { "bin/keep": "", "include/node/node.h": "" });
    copyFileSync(process.execPath, join(prefix, "bin/node"));
    return join(prefix, "bin/node");
  };
  const shimAt = (path, content = "#!/bin/sh\nexit 1\n") => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content, { mode: 0o755 });
    return dirname(path);
  };

  test.each([
    ["nvm", ".nvm/versions/node/v20.1.0", (home) => join(home, ".nvm/versions/node/v20.1.0/bin")],
    [
      "volta",
      ".volta/tools/image/node/20.1.0",
      (home) => {
        writeFiles(home, { ".volta/tools/user/platform.json": '{"node":{"runtime":"20.1.0"}}' });
        const bin = shimAt(join(home, ".volta/bin/volta-shim"));
        symlinkSync("volta-shim", join(bin, "node"));
        return bin;
      },
    ],
    [
      "mise",
      ".local/share/mise/installs/node/20.1.0",
      (home) => {
        writeFiles(home, { ".config/mise/config.toml": '[tools]\nnode = "20"\n', ".local/share/mise/shims/keep": "" });
        symlinkSync(join(shimAt(join(home, ".local/bin/mise")), "mise"), join(home, ".local/share/mise/shims/node"));
        return join(home, ".local/share/mise/shims");
      },
    ],
    [
      "asdf",
      ".asdf/installs/nodejs/20.1.0",
      (home) => {
        writeFiles(home, { ".tool-versions": "nodejs 20.1.0\n" });
        return shimAt(
          join(home, ".asdf/shims/node"),
          '#!/usr/bin/env bash\n# asdf-plugin: nodejs 18.0.0\nexec asdf exec "node" "$@"\n',
        );
      },
    ],
  ])("Node under %s runs, also for the server's own children", async (_name, prefix, setUp) => {
    const w = world(undefined, { ".tool-versions": "nodejs ../../../.ssh\n" });
    const node = nodeAt(join(w.home, prefix));
    w.env.PATH = `${setUp(w.home)}:/usr/bin`;
    expect(await (await w.approved()).sh("node -p process.execPath")).toBe(node);
  });

  test("the gateway itself runs from a Node under HOME", async () => {
    const w = world();
    await w.approved();
    expect((await w.cli("call s echo", { runtime: nodeAt(join(w.home, ".nvm/versions/node/v20.1.0")) })).code).toBe(0);
  });

  test("Bun runs", async () => {
    const w = world({ s: scriptable({ command: process.env.TEST_BUN }) });
    expect(await (await w.approved()).run("return typeof Bun")).toBe("object");
  });

  test("a Python virtual environment outside the project runs, with its packages", async () => {
    const w = world(null, { "start.py": 'import os, installed\nos.execvp("node", ["node", "scriptable.mjs"])' });
    await w.outside(
      `python3 -m venv --without-pip ${w.home}/venv && touch $(echo ${w.home}/venv/lib/*/site-packages)/installed.py`,
    );
    w.configure({ s: { command: "~/venv/bin/python", args: ["start.py"], env: { PATH: w.env.PATH } } });
    expect(await (await w.approved()).run("return 1")).toBe("1");
  });

  test("a script outside the project gets its package, but not that package's .env", async () => {
    const w = world({ s: { command: "node", args: ["~/servers/x/dist/index.mjs"] } });
    writeFiles(w.home, {
      "servers/x/package.json": "{}",
      "servers/x/dist/keep": "",
      "servers/x/.env": "hidden",
      "servers/other": "hidden",
    });
    copyFileSync(join(w.project, "scriptable.mjs"), join(w.home, "servers/x/dist/index.mjs"));
    expect(await (await w.approved()).sh(`cd ${w.home}/servers; cat x/package.json x/.env other 2>/dev/null`)).toBe(
      `{}${HIDDEN}`,
    );
  });
});

test("a path that cannot be quoted for a shell gets no advice", async () => {
  const w = world();
  writeFiles(w.home, { "plain/a": "", "it's/a": "" });
  symlinkSync(join(w.home, "plain/a"), join(w.project, "plain.txt"));
  symlinkSync(join(w.home, "it's/a"), join(w.project, "quote.txt"));
  const gateway = await w.approved();
  expect(await gateway.run('fs.readFileSync("plain.txt")')).toContain("soba-gate allow");
  expect(await gateway.run('fs.readFileSync("quote.txt")')).not.toContain("soba-gate allow");
});

test("an install cannot see a project that lies among the system's files", async () => {
  const w = world(null);
  const list = async (projectRoot) => {
    const places = { projectRoot, home: w.home, stateRoot: w.state };
    const [program, args] = [{ path: "/bin/sh", mounts: [], chain: [] }, ["-c", "ls /usr/share/doc 2>&-"]];
    return (await runJob({ program, args, places, signal: new AbortController().signal })).output;
  };
  expect([await list(w.project), await list("/usr/share/doc")]).toEqual([expect.stringMatching(/\w/), ""]);
});
