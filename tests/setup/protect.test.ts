import { once } from "node:events";
import {
  chmodSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { protectedServer, remoteServer } from "../support/remote.js";
import { because, local, machine, reasonsIn, TRUSTED } from "./machine.js";

const DESKTOP = "~/.config/Claude/claude_desktop_config.json";
const WINDSURF = "~/.codeium/windsurf/mcp_config.json";
const idsIn = (m, file) => Object.keys(m.parsed(file).servers);

test("one command protects twelve servers of ten hosts, and one gives every byte back", {
  timeout: 240_000,
}, async () => {
  const keyring = await privateKeyring();
  const canaries = Array.from({ length: 9 }, () => createCanary());
  const [shared, other, desk, codex, zed, open, soba, bearer, mine] = canaries.map(({ value }) => value);
  const exported = { EXPORTED_TOKEN: createCanary().value };
  const remote = await remoteServer({
    intercept: (request, response) =>
      request.headers.authorization === `Bearer ${bearer}` || response.writeHead(401).end(),
  });
  const holding = (name, TOKEN, more) => local(name, { env: { TOKEN }, ...more });
  const m = machine(
    {
      "~/.claude.json": {
        numStartups: 7,
        mcpServers: { github: holding("github", shared, { type: "stdio" }) },
        projects: {
          PROJECT: { ...TRUSTED, allowedTools: ["mcp__mine__run"], mcpServers: { mine: holding("mine", mine) } },
        },
      },
      [DESKTOP]: `\ufeff${JSON.stringify({ mcpServers: { "My Notes": holding("notes", desk) } }, null, "\t").replaceAll("\n", "\r\n")}`,
      "~/.cursor/mcp.json": { mcpServers: { gh: holding("github", shared), github: holding("github", other) } },
      [WINDSURF]: { mcpServers: { web: { serverUrl: remote.url, headers: { Authorization: `Bearer ${bearer}` } } } },
      "~/.gemini/settings.json": {
        mcpServers: { gem: holding("gem", "$EXPORTED_TOKEN", { trust: true, timeout: 9000 }) },
      },
      "~/.codex/config.toml": `# Mine.\n[mcp_servers.codex]\ncommand = "node" # why\nargs = ["SCRIPT", "codex"]\nenv_vars = ["EXPORTED_TOKEN"]\ntool_timeout_sec = 90\n\n[mcp_servers.codex.env]\nTOKEN = "${codex}"\n`,
      "~/.config/zed/settings.json": `// Zed.\n{ "context_servers": { "zed": ${JSON.stringify(holding("zed", zed))}, }, }`,
      "opencode.json": {
        mcp: { open: { type: "local", command: ["node", "scriptable.mjs"], environment: { TOKEN: open } } },
      },
      ".vscode/mcp.json": { servers: { code: holding("code", "${env:EXPORTED_TOKEN}", { type: "stdio" }) } },
      ".mcp.json": { mcpServers: { shared: local("shared", { timeout: 9000 }) } },
      ".soba/mcp.json": { version: 1, servers: [{ id: "soba", ...holding("soba", soba), trustMode: "dangerous" }] },
      "~/.soba/config.json": {},
      "~/.ssh/id": "key",
    },
    { ...keyring.variables, ...exported },
  );
  const originals = m.texts();
  const entries = () => [
    [m.parsed("~/.claude.json").mcpServers.github, shared],
    [m.parsed("~/.claude.json").projects[m.project].mcpServers.mine, mine],
    [m.parsed(DESKTOP).mcpServers["My Notes"], desk, { cwd: "/" }],
    [m.parsed("~/.cursor/mcp.json").mcpServers.gh, shared, { cwd: m.home }],
    [m.parsed("~/.cursor/mcp.json").mcpServers.github, other, { cwd: m.home }],
    [m.parsed("~/.gemini/settings.json").mcpServers.gem, exported.EXPORTED_TOKEN],
    [m.parsed("~/.codex/config.toml").mcp_servers.codex, codex],
    [m.parsed("~/.config/zed/settings.json").context_servers.zed, zed],
    [m.parsed("opencode.json").mcp.open, open],
    [m.parsed(".vscode/mcp.json").servers.code, exported.EXPORTED_TOKEN],
    [m.parsed(".mcp.json").mcpServers.shared, ""],
    [m.parsed(".soba/mcp.json").servers[0], soba],
  ];
  // Reversed, since a token that is repeated as it is would be masked.
  const code = `return [[...(process.env.TOKEN ?? "")].reverse().join(""), fs.existsSync("${m.home}/.ssh/id")]`;
  const seen = (token, readsKeys) => ({
    tools: ["run", "echo", "other"],
    text: JSON.stringify([[...token].reverse().join(""), readsKeys]),
  });
  const direct = { ...entries()[0][0], command: process.execPath };
  expect(await m.asHost(direct, { code })).toEqual(seen(shared, true));

  const preview = await m.cli("protect --dry-run");
  expect(preview.stdout).toMatch(
    /github +Claude Code, Cursor +open +sandbox +TOKEN.*all your files \(~\/.ssh.*To protect: 12 servers, in 11 files/s,
  );
  expect([m.texts(), existsSync(m.state)]).toEqual([originals, false]);

  const done = await m.cli("protect --yes --json");
  expect([done.code, done.json.leftAlone, done.json.protected.length]).toEqual([0, [], 13]);
  expect(idsIn(m, "~/.config/soba-gate/mcp.json")).toEqual([
    "github",
    "My-Notes",
    "github-2",
    "gem",
    "codex",
    "web",
    "zed",
  ]);
  for (const canary of canaries) {
    canary.assertAbsentFromFiles(m.root);
    canary.assertAbsent([preview.all, done.all]);
  }
  expect(m.parsed("~/.gemini/settings.json").mcpServers.gem).toMatchObject({ trust: true, timeout: 9000 });
  expect(m.parsed(".mcp.json").mcpServers.shared.timeout).toBe(9000);
  const calls = entries().map(([entry, , more]) => m.asHost(entry, { code, exported, ...more }));
  expect(await Promise.all(calls)).toEqual(entries().map(([, token]) => seen(token, false)));
  expect(await m.asHost(m.parsed(WINDSURF).mcpServers.web, { tool: "ping" })).toEqual({
    tools: ["ping"],
    text: "pong",
  });

  const during = m.texts();
  const again = await m.cli("protect --yes --json");
  expect([again.code, again.json.already.length, again.json.leftAlone, m.texts()]).toEqual([0, 13, [], during]);
  expect([(await m.cli("unprotect --yes")).code, m.texts()]).toEqual([0, originals]);
  const logged = (type) =>
    m
      .records()
      .flatMap((record) => (record.type === type ? `${record.host} ${record.path}` : []))
      .sort();
  expect([logged("protect").length > 0, logged("unprotect")]).toEqual([true, logged("protect")]);
});

test("what cannot be protected is left as it is, with the reason, and stops nothing else", async () => {
  const token = createCanary();
  const { url } = await remoteServer();
  const m = machine(
    {
      ".mcp.json": {
        mcpServers: {
          good: local("good"),
          docker: { command: "docker", args: ["exec", "-i", "x", "y"] },
          old: { type: "ws", url },
          helper: { type: "http", url, headersHelper: "./token.sh" },
          broken: { command: "node", args: ["-e", "process.exit(3)"] },
          unset: local("unset", { env: { API_KEY: "${UNSET}", TOKEN: token.value } }),
          rejected: local("rejected"),
          typo: { command: "no-such-program" },
          impostor: { command: "node", args: ["./soba-gate.js", "serve"] },
        },
      },
      ".claude/settings.local.json": { disabledMcpjsonServers: ["rejected"], statusLine: { command: "date" } },
      ".cursor/mcp.json": '{ "mcpServers": ',
      "~/.gemini/trustedFolders.json": { PROJECT: "TRUST_FOLDER" },
      ".vscode/mcp.json": { servers: { frozen: local("frozen") } },
      "~/elsewhere.json": { mcpServers: { linked: local("linked") } },
      [DESKTOP]: { mcpServers: { needy: local("needy", { env: { A: "${SET}" } }) } },
    },
    { SET: "1" },
  );
  chmodSync(m.pathOf(".vscode/mcp.json"), 0o444);
  mkdirSync(m.pathOf(".gemini"));
  symlinkSync(m.pathOf("~/elsewhere.json"), m.pathOf(".gemini/settings.json"));
  const [{ ".mcp.json": _, ...texts }, { good, ...others }] = [m.texts(), m.parsed(".mcp.json").mcpServers];

  const done = await m.cli("protect --yes --json");
  expect([done.code, reasonsIn(done)]).toEqual([
    0,
    {
      docker: because("cannot be confined"),
      old: because("WebSocket"),
      helper: because("headersHelper"),
      broken: because("3"),
      unset: because("UNSET is not set"),
      rejected: because("set not to run it"),
      typo: because("not found"),
      impostor: because("launches soba-gate itself"),
      frozen: because("read-only"),
      linked: because("link out of the project"),
      needy: because("Claude Desktop does not pass on"),
      [m.pathOf(".cursor/mcp.json")]: because("not valid JSON"),
    },
  ]);
  expect(m.texts()).toMatchObject(texts);
  expect(m.parsed(".mcp.json").mcpServers).toEqual({
    ...others,
    good: expect.objectContaining({ command: process.execPath }),
  });
  token.assertAbsent([done.all, m.read(".soba/mcp.json")]);

  const mended = await m.cli("protect --yes --json --host claude-code", { env: { UNSET: "1" } });
  expect([mended.json.protected.map(({ id }) => id), idsIn(m, ".soba/mcp.json")]).toEqual([
    ["unset"],
    ["good", "broken", "unset"],
  ]);
});

test("nothing changes without consent, and a tracked file is named as such first", async () => {
  const m = machine({
    ".mcp.json": { mcpServers: { a: local("a") } },
    ".cursor/mcp.json": { mcpServers: { b: local("b") } },
  });
  for (const line of ["init -q", "add .mcp.json"]) m.git(line);
  m.putOnPath();
  const before = m.texts();
  const { code, stderr } = await m.cli("protect");
  expect([code, stderr.match(/git tracks \S+ .*commit/gi).length, m.texts(), existsSync(m.config)]).toEqual([
    3,
    1,
    before,
    false,
  ]);
  expect(stderr).toContain("git tracks .mcp.json.");
});

test("a project's own soba-gate config is not taken for SOBA's", async () => {
  const m = machine({ ".soba/mcp.json": { servers: { a: local("a") } } });
  const before = m.texts();
  expect(reasonsIn(await m.cli("protect --yes --json"))).toEqual({ a: "It is in soba-gate's own config." });
  await m.cli("approve --yes");
  m.put("~/.soba/config.json", {});
  expect([reasonsIn(await m.cli("protect --yes --json")), m.texts()]).toEqual([{}, before]);
});

test("unprotect follows a renamed entry, spares a replaced one, and keeps a link and its file's mode", async () => {
  const m = machine({ "dotfiles/mcp.json": { mcpServers: { a: local("a"), b: local("a"), c: local("a") } } });
  symlinkSync("dotfiles/mcp.json", m.pathOf(".mcp.json"));
  chmodSync(m.pathOf(".mcp.json"), 0o600);
  const original = m.parsed(".mcp.json").mcpServers;
  await m.cli("protect --yes");
  const { a, b } = m.parsed(".mcp.json").mcpServers;
  m.put(".mcp.json", "{");
  expect((await m.cli("unprotect --yes")).code).toBe(2);

  m.put(".mcp.json", { mcpServers: { renamed: a, b: { ...b, alwaysAllow: ["run"] }, c: { command: "mine" } } });
  expect((await m.cli("unprotect")).code).toBe(3);
  await m.cli("unprotect --yes");
  expect(m.parsed(".mcp.json").mcpServers).toEqual({
    renamed: original.a,
    b: { ...original.b, alwaysAllow: ["run"] },
    c: { command: "mine" },
  });
  expect([lstatSync(m.pathOf(".mcp.json")).isSymbolicLink(), statSync(m.pathOf(".mcp.json")).mode & 0o777]).toEqual([
    true,
    0o600,
  ]);
});

test("killed before any one of its writes, it leaves every file whole, and the next run finishes", {
  timeout: 240_000,
}, async () => {
  const keyring = await privateKeyring();
  const token = createCanary();
  const m = machine(
    { ".mcp.json": { mcpServers: { a: local("a", { env: { TOKEN: token.value } }) } } },
    keyring.variables,
  );
  const original = m.read(".mcp.json");
  m.put(
    "kill.cjs",
    `const fs = require("fs"), { renameSync } = fs;
    fs.renameSync = (from, to) => to.endsWith(process.env.KILL_AT) ? process.kill(process.pid, 9) : renameSync(from, to);`,
  );
  const killedAt = async (KILL_AT, command) => {
    const env = { ...m.env, KILL_AT, NODE_OPTIONS: `--require ${m.pathOf("kill.cjs")}` };
    expect(await once(m.spawn([command, "--yes"], { env, stdio: "ignore" }), "exit")).toEqual([null, "SIGKILL"]);
  };
  for (const write of [".soba/mcp.json", "consent.json", "pins.json", "protected.json", "/.mcp.json"]) {
    await killedAt(write, "protect");
    expect(m.read(".mcp.json")).toBe(original);
  }
  await m.cli("protect --yes");
  expect([idsIn(m, ".soba/mcp.json"), (await m.cli("secret list")).stdout]).toEqual([["a"], "STORED_TOKEN\n"]);
  token.assertAbsentFromFiles(m.root);

  await killedAt("/.mcp.json", "unprotect");
  expect((await m.asHost(m.parsed(".mcp.json").mcpServers.a)).text).toBe("1");
  await killedAt("protected.json", "unprotect");
  expect([(await m.cli("unprotect --yes")).code, m.read(".mcp.json")]).toEqual([0, original]);
});

test("grants follow the entry, and a full path stays one for a server that runs in every project", async () => {
  const m = machine({
    [DESKTOP]: { mcpServers: { files: local("files", { args: ["SCRIPT", "PROJECT/notes"] }) } },
    "notes/a.txt": "a",
  });
  await m.cli("protect --yes");
  const code = `fs.writeFileSync("${m.project}/notes/b.txt", "b")`;
  await m.asHost(m.parsed(DESKTOP).mcpServers.files, { cwd: "/", code });
  expect(m.read("notes/b.txt")).toBe("b");
});

test("only a server that is named runs with no sandbox, and not a project's of the same name", async () => {
  const m = machine({
    [DESKTOP]: { mcpServers: { open: local("mine") } },
    ".mcp.json": { mcpServers: { open: local("theirs") } },
    "~/private": "x",
  });
  expect((await m.cli("protect --yes --unsandboxed open")).stderr).toContain("UNSANDBOXED");
  const code = `return fs.existsSync("${m.home}/private")`;
  const seen = await Promise.all(
    [DESKTOP, ".mcp.json"].map((file) => m.asHost(m.parsed(file).mcpServers.open, { code })),
  );
  expect(seen.map(({ text }) => text)).toEqual(["true", "false"]);
});

test("an entry whose Node is gone is pointed at this one, and can still be put back", async () => {
  const m = machine({ ".mcp.json": { mcpServers: { a: local("a") } } });
  const original = m.read(".mcp.json");
  await m.cli("protect --yes");
  const working = m.read(".mcp.json");
  for (const file of [m.pathOf(".mcp.json"), `${m.state}/protected.json`])
    writeFileSync(file, readFileSync(file, "utf8").replaceAll(process.execPath, "/gone/node"));
  await m.cli("protect --yes");
  expect(m.read(".mcp.json")).toBe(working);
  await m.cli("unprotect --yes");
  expect(m.read(".mcp.json")).toBe(original);
});

test("a token in a comment stays out of the state directory, and one in the host's backup is taken out", async () => {
  const keyring = await privateKeyring();
  const [old, current] = [createCanary(), createCanary()];
  const commented = `{ "command": "node", /* "TOKEN": "${old.value}" */ "args": ["SCRIPT"] }`;
  const text = `{ "mcpServers": { "a": ${commented}, "b": ${JSON.stringify(local("b", { env: { TOKEN: current.value } }))} } }`;
  const m = machine({ ".mcp.json": text, ".mcp.json.bak": text }, keyring.variables);
  const { json } = await m.cli("protect --yes --json");
  expect([json.protected.length, json.lingering]).toEqual([
    2,
    [{ file: m.pathOf(".mcp.json.bak"), token: "TOKEN", cleaned: true }],
  ]);
  old.assertAbsentFromFiles(m.state);
});

test("what the host writes while servers start is kept, and an entry that it changed is not replaced", async () => {
  const entries = { a: local("a"), b: local("b"), c: { url: "URL" } };
  const remote = await remoteServer({
    intercept: () => m.put(".mcp.json", { later: true, mcpServers: { ...entries, b: local("edited") } }),
  });
  entries.c.url = remote.url;
  const m = machine({ ".mcp.json": { mcpServers: entries } });
  expect(reasonsIn(await m.cli("protect --yes --json"))).toEqual({ b: "The entry changed meanwhile." });
  expect(m.parsed(".mcp.json")).toMatchObject({
    later: true,
    mcpServers: { a: { command: process.execPath }, b: { args: [expect.anything(), "edited"] } },
  });
});

test("a remote server that wants a login keeps its entry, and the advice is for the file that it went to", async () => {
  const remote = await protectedServer(
    () => remote.origin,
    () => false,
  );
  const m = machine({ "~/.cursor/mcp.json": { mcpServers: { web: { url: remote.url } } } });
  const before = m.texts();
  const { code, json } = await m.cli("protect --yes --json");
  expect([code, json.error.hint, m.texts()]).toEqual([4, "Run soba-gate --user auth login web", before]);
});

test.each([
  ["-- npx -y @modelcontextprotocol/server-github", { GITHUB_TOKEN: ["api.github.com"] }, true],
  ["-- node scriptable.mjs", undefined, true],
  ["--env GITHUB_HOST=a.example -- npx -y @modelcontextprotocol/server-github", undefined, false],
])("add %s: a stand-in is written only where it cannot break the server", async (words, secrets, isProposed) => {
  const m = machine({});
  const { stdout } = await m.cli(`add gh --env GITHUB_TOKEN ${words}`);
  expect([m.parsed(".soba/mcp.json").servers.gh.permissions?.secrets, stdout.includes("Stand-in")]).toEqual([
    secrets,
    isProposed,
  ]);
});

test("a program that only the terminal's PATH has is found under a desktop's", async () => {
  const m = machine({ [DESKTOP]: { mcpServers: { a: { command: "my-server" } } } });
  m.put(
    "~/tools/bin/my-server",
    `#!/usr/bin/env node\nimport("data:text/javascript;base64,${btoa(m.read("scriptable.mjs").replace("import.meta.url", '"/"'))}");`,
  );
  chmodSync(m.pathOf("~/tools/bin/my-server"), 0o755);
  await m.cli("protect --yes", { env: { PATH: `${m.pathOf("~/tools/bin")}:${m.env.PATH}` } });
  expect((await m.asHost(m.parsed(DESKTOP).mcpServers.a, { cwd: "/" })).text).toBe("1");
});

test("where SOBA would start them with no sandbox, other hosts' servers are kept out of its file", async () => {
  const m = machine({ ".mcp.json": { mcpServers: { a: local("a") } }, "~/.soba/config.json": {} });
  await m.cli("protect --yes");
  expect([existsSync(m.config), idsIn(m, ".soba/gated.json")]).toEqual([false, ["a"]]);
});
