import { existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { knownAs } from "../../../src/advice/known.js";
import { attempt } from "../../../src/base/errors.js";
import { withBrowser } from "../../../src/install/programs/browser.js";
import { apartFromProject } from "../../../src/sandbox/inside/apart-from-project.js";
import { holdsData } from "../../../src/sandbox/inside/home.js";
import { createCanary } from "../../../src/testing/index.js";
import { bubblewrapTest } from "../../support/backend.js";
import { scratch, writeFiles } from "../../support/scratch.js";
import { scriptable, world } from "../../support/world.js";

const keptHomeOf = (w) =>
  join(
    w.state,
    readdirSync(w.state, { recursive: true }).find((path) => /^servers\/[^/]+\/home-\w+$/.test(path)),
  );

describe("HOME", () => {
  test.each(["safe", "normal"])(
    "grants are where a %s server looks for them, and nothing else is",
    async (trustMode) => {
      const canary = createCanary();
      const read = ["~/.config/acme", "~/.local/bin", "~/.acmerc"];
      const w = world({ s: scriptable({ trustMode, permissions: { read } }) }, {}, { USER: "ada" });
      writeFiles(w.home, {
        "dotfiles/acme/a": "one",
        ".acmerc": "two",
        ".config/other/a": canary.value,
        ".local/bin/keep": "",
      });
      symlinkSync("../dotfiles/acme", join(w.home, ".config/acme"));
      writeFileSync(join(w.home, ".local/bin/greet"), "#!/bin/sh\necho hello\n", { mode: 0o755 });
      const gateway = await w.approved();
      const script =
        "cat ~/.config/acme/a $(getent passwd $(id -u) | cut -d: -f6)/.acmerc; greet; echo $USER $LOGNAME $(id -un)";
      expect(await gateway.sh(`${script}; mkdir ~/.config/own`)).toBe("onetwohello\nada ada ada");
      expect(await w.outside("cat ~/.config/other/a")).toBe(canary.value);
      canary.assertAbsent(await gateway.sh("cat ~/.config/other/a ~/.config/acme/../../.config/other/a"));
      expect(await gateway.sh("touch ~/.config/acme/b")).toMatch(/Read-only|denied/);
    },
  );

  test("a link that the server planted is not followed, its data is kept, and a withdrawn grant leaves nothing", async () => {
    const w = world();
    writeFiles(w.home, { ".config/acme/a": "granted", ".notes/a": "granted", "victim/keep": "" });
    const before = await w.approved();
    await before.sh(
      `ln -s ${w.home}/victim ~/.config; ln -s ${w.home}/victim/keep ~/.soba-gate-links-1; mkdir ~/.notes; echo own > ~/.notes/a`,
    );
    await before.close();
    w.configure({ s: scriptable({ permissions: { read: ["~/.config/acme", "~/.notes"] } }) });
    const granted = await w.approved();
    expect(await granted.sh("cat ~/.config/acme/a ~/.notes/a ~/.notes.own-*/a")).toBe("grantedgrantedown");
    expect([readdirSync(join(w.home, "victim")), readFileSync(join(w.home, "victim/keep"), "utf8")]).toEqual([
      ["keep"],
      "",
    ]);
    await granted.sh("rm -r ~/.notes.own-*");
    expect(holdsData(keptHomeOf(w))).toBe(false);
    await granted.close();
    w.configure({ s: scriptable() });
    expect(await (await w.approved()).sh("mkdir ~/.notes ~/.config/acme")).toBe("");
    expect(holdsData(keptHomeOf(w))).toBe(true);
  });

  test("a granted file is made as a file, and can be saved by rename", async () => {
    const w = world({ s: scriptable({ permissions: { write: ["~/token.json", "~/site.com/"] } }) });
    const gateway = await w.approved();
    for (const text of ["one", "two"]) {
      await gateway.sh(`echo ${text} > ~/new; mv ~/new ~/token.json`);
      expect(readFileSync(join(w.home, "token.json"), "utf8")).toBe(`${text}\n`);
    }
    await gateway.restart("s");
    expect([await gateway.sh("ls ~; cat ~/token.json"), statSync(join(w.home, "site.com")).isDirectory()]).toEqual([
      "site.com\ntoken.json\ntwo",
      true,
    ]);
  });

  test("a project and a HOME that are reached through symlinks keep those names", async () => {
    const w = world(null, { "a.txt": "project " });
    writeFiles(w.home, { "notes/a": "notes " });
    for (const name of ["project", "home"]) symlinkSync(name, join(w.root, `${name}-link`));
    Object.assign(w.env, { HOME: join(w.root, "home-link"), PWD: join(w.root, "project-link") });
    w.configure({ s: scriptable({ permissions: { read: ["~/notes"] } }) });
    expect(await (await w.approved()).sh(`cat ${w.env.PWD}/a.txt ${w.env.HOME}/notes/a ~/notes/a`)).toBe(
      "project notes notes",
    );
  });

  test("the user's own settings stay hidden inside a grant", async () => {
    const w = world({ s: scriptable({ trustMode: "dangerous", permissions: { read: ["~"] } }) });
    writeFiles(w.home, { ".config/soba-gate/policy.json": "{}", ".config/open": "open" });
    const gateway = await w.approved({ prompt: () => "once" });
    const command = "cat ~/.config/open ~/.config/soba-gate/policy.json 2>/dev/null";
    expect([await gateway.sh(command), await w.outside(command)]).toEqual(["open", "open{}"]);
  });
});

// Under Landlock, TMPDIR is no path under /tmp.
bubblewrapTest("a file that a result names can be opened outside, and a link cannot", async () => {
  const canary = createCanary();
  const w = world({ s: scriptable({ limits: { tmpMb: 1 } }) });
  writeFiles(w.home, { "private/a": canary.value });
  const gateway = await w.approved();
  const directory = await gateway.sh("echo $TMPDIR");
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  const saved = await gateway.sh(
    'mkdir $TMPDIR/a; echo png > "$TMPDIR/a/my shot.png"; echo "Saved to $TMPDIR/a/my shot.png. Done"',
  );
  expect([saved, readFileSync(join(directory, "a/my shot.png"), "utf8")]).toEqual([
    `Saved to ${directory}/a/my shot.png. Done`,
    "png\n",
  ]);

  await gateway.sh("echo near > $TMPDIR/a/near; realpath --relative-to=. $TMPDIR/a/near");
  expect(readFileSync(join(directory, "a/near"), "utf8")).toBe("near\n");

  const [, copy] = /Open its copy: (.*)/.exec(await gateway.sh('echo pdf > ~/page.pdf; echo "[page]($HOME/page.pdf)"'));
  expect(readFileSync(copy, "utf8")).toBe("pdf\n");

  const planted = `cd $TMPDIR; ln -s ${w.home}/private/a link; ln -s ${w.home}/private folder; mkfifo pipe; truncate -s 2M large`;
  await gateway.sh(
    `${planted}; for name in link folder/a pipe large ../..${w.home}/private/a; do echo $TMPDIR/$name; done`,
  );
  expect(readdirSync(directory).sort()).toEqual(["a", "sandbox"]);
  canary.assertAbsentFromFiles(directory);
});

test("no copy holds a credential or is a link, a URI is understood, and copies end with their server", async () => {
  const [token, key] = [createCanary(), createCanary()];
  const w = world({ s: scriptable({ env: { API_TOKEN: "${ENV:API_TOKEN}" } }) }, {}, { API_TOKEN: token.value });
  writeFiles(w.home, { ".ssh/id_ed25519": key.value });
  const gateway = await w.approved();
  const opened = (said) =>
    [...said.matchAll(/\/[^\s"]+(?: shot\.png)?/g)]
      .map(([path]) => attempt(() => readFileSync(path, "utf8")) ?? "")
      .join("");

  const said = await gateway.run(`fs.writeFileSync(process.env.HOME + "/my shot.png", "png");
    return String(require("url").pathToFileURL(process.env.HOME + "/my shot.png"))`);
  const [, copy, directory] = /Open its copy: ((\/tmp\/[^/]+).*)/.exec(said);
  expect([said.includes("my%20shot"), readFileSync(copy, "utf8"), opened(said)]).toEqual([
    true,
    "png",
    expect.stringContaining("png"),
  ]);

  const logged = await gateway.sh("echo $API_TOKEN > $TMPDIR/debug.log; echo See $TMPDIR/debug.log");
  const links = `ln -s ${w.home}/.ssh/id_ed25519 a; ln -s ${w.home} b`;
  const linked = await gateway.sh(`cd $TMPDIR; (${links}) 2>&-; echo $PWD/a $PWD/b/.ssh/id_ed25519`);
  expect(opened(await w.outside(`${links}; echo $PWD/a`))).toBe(key.value);
  expect(logged).toContain("holds a credential");
  token.assertAbsent(opened(logged));
  key.assertAbsent(opened(linked));
  token.assertAbsentFromFiles(directory);
  await gateway.full.revoke("s", true);
  expect(existsSync(directory)).toBe(false);
});

describe("one of the user's own servers", () => {
  test("takes no module from the project", async () => {
    const w = world(null, { "acme.py": "print('planted')" });
    const server = `import os; os.execv(${JSON.stringify(process.execPath)}, ["node", ${JSON.stringify(join(w.project, "scriptable.mjs"))}])`;
    writeFiles(w.home, { "lib/acme.py": server });
    const entry = {
      command: "python3",
      args: ["-m", "acme"],
      env: { PYTHONPATH: join(w.home, "lib") },
      permissions: { read: ["~/lib"] },
    };
    writeFiles(w.home, { ".config/soba-gate/mcp.json": JSON.stringify({ servers: { s: entry } }) });
    expect(await w.outside("PYTHONPATH=~/lib python3 -m acme")).toBe("planted");
    expect(await (await w.approved()).sh("echo genuine")).toBe("genuine");
  });

  test.each([
    ["/x/bun", ["/srv/a.ts", "."], {}, ["/srv/a.ts", "/project"]],
    ["/x/python3.9", ["-um", "acme", "./docs"], {}, ["-um", "acme", "/project/docs"]],
    ["/x/node", ["--import", "tsx", "/srv/a.ts"], {}, ["--import", "tsx", "/srv/a.ts"]],
    ["/x/node", ["-r", "./a.js", "/srv/a.js"], {}, ["-r", "./a.js", "/srv/a.js"]],
    ["/x/python3.12", ["/srv/a.py"], { PYTHONPATH: "src" }, ["/srv/a.py"]],
    ["/x/node", ["index"], {}, ["index"]],
    ["/x/node", ["--title", "x", "."], {}, ["--title", "x", "."]],
    ["/x/node", ["--require", "/srv/a.js", "."], {}, ["--require", "/srv/a.js", "."]],
    ["/x/sh", ["-e", "./run"], {}, ["-e", "./run"]],
    ["/x/ruby", ["-Ilib", "/srv/a.rb", "."], {}, ["-Ilib", "/srv/a.rb", "/project"]],
    ["/x/env", ["NODE_PATH=lib", "node", "/srv/a.js"], {}, ["NODE_PATH=lib", "node", "/srv/a.js"]],
    ["/x/env", ["-S", "node ."], {}, ["-S", "node ."]],
    ["/x/op", ["run", "--", "python3", "server"], {}, ["run", "--", "python3", "server"]],
    ["/x/deno", ["run", "-A", "npm:acme", "."], {}, ["run", "-A", "npm:acme", "/project"]],
    ["/x/sh", ["-c", "python -m acme"], {}, ["-c", "python -m acme"]],
  ])("%s %j starts in its HOME", (program, args, env, expected) => {
    expect(apartFromProject({ args, env, cwd: "/project" }, [program])).toEqual({
      args: expected,
      env,
      cwd: "/sandbox/home",
    });
  });

  test.each([
    ["/x/node", ["/srv/a.js", "."]],
    ["/x/node", ["--no-warnings", "/srv/a.js", "src"]],
    ["/x/env", ["DEBUG=1", "node", "/srv/a.js", "."]],
    ["/x/timeout", ["5", "acme", "./docs"]],
    ["/x/acme", ["--language", "python", "./src"]],
    ["/x/python3.9", ["/srv/a.py", "-m", "fast"]],
  ])("%s %j starts in the project", (program, args) => {
    const command = { args, env: {}, cwd: "/project" };
    expect(apartFromProject(command, [program])).toEqual(command);
  });
});

test("a driver gets the browser that its entry names, or else the newest that it can see", () => {
  const home = scratch();
  const cached = (version) => `.cache/ms-playwright/chromium-${version}/chrome-linux64/chrome`;
  writeFiles(home, { [cached(999)]: "", [cached(1200)]: "" });
  const [playwright, devtools] = ["@playwright/mcp", "chrome-devtools-mcp"].map((name) => knownAs(name).browser);
  const given = (driver, args, isVisible = (path) => path.startsWith(home)) =>
    withBrowser(driver, { args, env: {}, cwd: "/" }, home, isVisible);
  expect(given(playwright, [])).toMatchObject({
    args: [],
    env: { PLAYWRIGHT_MCP_EXECUTABLE_PATH: "/sandbox/browser" },
    script: { content: expect.stringContaining(cached(1200)) },
  });
  for (const args of [
    ["--executable-path=/my/it's", "--slim"],
    ["-e", "/my/it's", "--slim"],
  ]) {
    expect(given(devtools, args)).toMatchObject({
      args: ["--slim", "--executablePath", "/sandbox/browser"],
      script: { content: expect.stringContaining(`exec '/my/it'\\''s' --no-sandbox`) },
    });
  }
  expect([
    given(playwright, ["--browser", "firefox"]),
    given(devtools, ["--browser-url=x"]),
    given(devtools, [], () => false),
  ]).toEqual([undefined, undefined, undefined]);
});
