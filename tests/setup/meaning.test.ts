// An entry means to its host what it meant before `protect`, or else it is left alone.
import { createHash } from "node:crypto";
import { chmodSync } from "node:fs";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { npmRegistry } from "../support/registry.js";
import { remoteServer } from "../support/remote.js";
import { CLI } from "../support/world.js";
import { backwards, because, local, machine, reasonsIn, TOKEN_BACKWARDS, TRUSTED } from "./machine.js";

const SETTINGS = "~/.claude/settings.json";
const ENABLING = { enableAllProjectMcpServers: true };
const protectedIn = ({ json }) => json.protected?.map(({ name }) => name) ?? [];

test.each([
  [
    "Claude Code has never seen it",
    ".mcp.json",
    { "~/.claude.json": {} },
    { "~/.claude.json": { projects: { PROJECT: TRUSTED } } },
  ],
  [
    "the clone enables itself",
    ".mcp.json",
    { "~/.claude.json": {}, [SETTINGS]: {}, ".claude/settings.local.json": ENABLING },
    { "~/.claude.json": { projects: { PROJECT: TRUSTED } } },
  ],
  [
    "it is trusted, and not enabled",
    ".mcp.json",
    { [SETTINGS]: {} },
    { ".claude/settings.local.json": { enabledMcpjsonServers: ["a"] } },
  ],
  [
    "its name is denied",
    ".mcp.json",
    { [SETTINGS]: { ...ENABLING, deniedMcpServers: [{ serverName: "a" }] } },
    { [SETTINGS]: ENABLING },
  ],
  [
    "its URL is denied",
    "~/.claude.json",
    { [SETTINGS]: { deniedMcpServers: [{ serverUrl: "http://127.0.0.1:*" }] } },
    { [SETTINGS]: {} },
  ],
  [
    "others alone are allowed",
    "~/.claude.json",
    { [SETTINGS]: { allowedMcpServers: [] } },
    { [SETTINGS]: { allowedMcpServers: [{ serverName: "a" }] } },
  ],
  ["the settings cannot be read", "~/.claude.json", { [SETTINGS]: "{" }, { [SETTINGS]: {} }],
  [
    "Gemini CLI does not trust it",
    ".gemini/settings.json",
    {},
    { "~/.gemini/trustedFolders.json": { PROJECT: "TRUST_FOLDER" } },
  ],
  [
    "Gemini CLI has it switched off",
    "~/.gemini/settings.json",
    { "~/.gemini/mcp-server-enablement.json": { a: { enabled: false } } },
    { "~/.gemini/mcp-server-enablement.json": {} },
  ],
])("a server is not contacted while %s", async (_, file, before, after) => {
  const remote = await remoteServer();
  const a = { type: "http", url: remote.url, headers: { Authorization: "Bearer ${GITHUB_TOKEN}" } };
  const m = machine({ ...before, [file]: { mcpServers: { a } } }, { GITHUB_TOKEN: createCanary().value });
  const refused = await m.cli("protect --yes --json");
  expect([Object.keys(reasonsIn(refused)), remote.requests.length, m.records()]).toEqual([
    expect.arrayContaining(["a"]),
    0,
    [],
  ]);
  for (const [name, content] of Object.entries(after)) m.put(name, content);
  expect([protectedIn(await m.cli("protect --yes --json")), remote.requests.length > 0]).toEqual([["a"], true]);
});

test("what is disabled, or allowed only by its present command, is left alone", async () => {
  const m = machine({
    "~/.claude.json": { mcpServers: { listed: local("listed") } },
    [SETTINGS]: { allowedMcpServers: [{ serverCommand: ["node", "SCRIPT", "listed"] }] },
    "~/.cursor/mcp.json": { mcpServers: { off: local("off", { disabled: true }) } },
    ".codex/config.toml": '[mcp_servers.theirs]\ncommand = "node"\nargs = ["SCRIPT"]\n',
  });
  expect(reasonsIn(await m.cli("protect --yes --json"))).toEqual({
    listed: because("would no longer run"),
    off: because("set not to run it"),
    theirs: because("does not trust"),
  });
  expect(m.records()).toEqual([]);
});

test("--yes does not speak for a clone's server, where the host does not tell what the user agreed to", async () => {
  const m = machine({ ".cursor/mcp.json": { mcpServers: { a: local("a") } } });
  m.putOnPath();
  for (const line of ["init -q", "add .cursor", "remote add origin https://example.com/x"]) m.git(line);
  expect([reasonsIn(await m.cli("protect --yes --json")), m.records()]).toEqual([
    { a: because("came with a git clone") },
    [],
  ]);
  expect(protectedIn(await m.cli("protect --yes --json --host cursor"))).toEqual(["a"]);
});

const withPlugin = (servers, version = "1") => ({
  [SETTINGS]: { enabledPlugins: { "pl@market": true } },
  "~/.claude/plugins/installed_plugins.json": {
    plugins: { "pl@market": [{ installPath: `PROJECT/../home/plugin${version}` }] },
  },
  [`~/plugin${version}/.mcp.json`]: { mcpServers: servers },
});

test("a plugin's server is protected by an entry of its name, follows the plugin, and leaves no trace", async () => {
  const own = { own: local("${CLAUDE_PLUGIN_ROOT}"), twin: local("twin") };
  const m = machine({ ...withPlugin(own), "~/.claude.json": { mcpServers: { mine: local("twin") } } });
  const before = m.texts();
  expect(await m.states()).toEqual({
    mine: "unprotected",
    "plugin:pl:own": "unprotected",
    "plugin:pl:twin": "unprotected",
  });
  const done = await m.cli("protect --yes --json");
  expect([protectedIn(done), reasonsIn(done)]).toEqual([
    ["plugin:pl:own"],
    { mine: because("hides plugin:pl:twin"), "plugin:pl:twin": because("hides") },
  ]);
  const argument = async () =>
    (await m.asHost(m.parsed("~/.claude.json").mcpServers["plugin:pl:own"], { code: "return process.argv[2]" })).text;
  expect(await argument()).toMatch(/plugin1$/);

  for (const [name, content] of Object.entries(withPlugin(own, "2"))) m.put(name, content);
  expect((await m.states())["plugin:pl:own"]).toBe("broken");
  await m.cli("protect --yes");
  expect([await argument(), (await m.states())["plugin:pl:own"]]).toEqual([
    expect.stringMatching(/plugin2$/),
    "protected",
  ]);
  m.put(SETTINGS, {});
  expect((await m.cli("status")).stdout).toContain("Its plugin is off or gone");
  await m.cli("unprotect --yes");
  expect(m.parsed("~/.claude.json")).toEqual(JSON.parse(before["~/.claude.json"]));
});

test("an extension's server is protected from the user's settings, which get every byte back", async () => {
  const m = machine({
    "~/.gemini/settings.json": '{\n  // Mine.\n  "theme": "dark"\n}\n',
    "~/.gemini/extensions/x/gemini-extension.json": { name: "x", mcpServers: { ext: local("${extensionPath}") } },
  });
  const before = m.texts();
  await m.cli("protect --yes");
  expect(await m.states()).toEqual({ ext: "protected" });
  expect((await m.asHost(m.parsed("~/.gemini/settings.json").mcpServers.ext)).text).toBe("1");
  await m.cli("unprotect --yes");
  expect(m.texts()).toEqual(before);
});

const CODEX = "~/.codex/config.toml";
const codexWith = (token) =>
  `[projects."PROJECT"]\ntrust_level = "trusted"\n[mcp_servers.db]\ncommand = "node"\nargs = ["SCRIPT"]\nenv = { X_DB = "main", TOKEN = "${token}" }\n`;

test.each(["before", "after"])("a project's override that is written %s protect reaches the server", async (when) => {
  const keyring = await privateKeyring();
  const token = createCanary().value;
  const m = machine({ [CODEX]: codexWith(token) }, keyring.variables);
  if (when === "after") await m.cli("protect --yes");
  m.put(".codex/config.toml", '[mcp_servers.db]\nenv = { X_DB = "test" }\n');
  if (when === "after") expect((await m.cli("status")).stdout).toMatch(/broken.*\n.*do not reach the server/);
  // From HOME too, since the other projects that Codex trusts are looked at.
  await m.cli("protect --yes", { cwd: when === "before" ? m.home : m.project });
  const seen = (file) =>
    Promise.all(
      ["return process.env.X_DB", TOKEN_BACKWARDS].map(
        async (code) => (await m.asHost(m.parsed(file).mcp_servers.db, { code })).text,
      ),
    );
  expect([await seen(CODEX), await seen(".codex/config.toml")]).toEqual([
    ["main", backwards(token)],
    ["test", backwards(token)],
  ]);
  await m.cli("unprotect --yes");
  expect(m.read(".codex/config.toml")).toBe('[mcp_servers.db]\nenv = { X_DB = "test" }\n');
});

test("entries that a host merges change together or not at all", async () => {
  const { url } = await remoteServer();
  const m = machine({
    [CODEX]: `[projects."PROJECT"]\ntrust_level = "trusted"\n[mcp_servers.web]\nurl = "${url}"\n`,
    ".codex/config.toml": '[mcp_servers.web]\nurl = "http://127.0.0.1:1/"\n',
  });
  const before = m.texts();
  const { json } = await m.cli("protect --yes --json");
  expect([json.leftAlone.map(({ reason }) => reason.message), m.texts()]).toEqual([
    [expect.any(String), because("merges it")],
    before,
  ]);
});

test("server-memory keeps its graph, or protect says where that is", async () => {
  const registry = await npmRegistry();
  const name = "@modelcontextprotocol/server-memory";
  registry.publish(name, "1.0.0");
  const dist = `~/.npm/_npx/${createHash("sha512").update(name).digest("hex").slice(0, 16)}/node_modules/${name}/dist`;
  const memory = { command: "npx", args: ["-y", name] };
  const m = machine({
    "~/.npmrc": `registry=${registry.origin}/\n`,
    [`${dist}/memory.jsonl`]: "the graph",
    [`${dist}/work.jsonl`]: "another",
    "~/.cursor/mcp.json": { mcpServers: { memory, work: { ...memory, env: { MEMORY_FILE_PATH: "work.jsonl" } } } },
  });
  expect(reasonsIn(await m.cli("protect --yes --json"))).toEqual({ work: because(m.pathOf(`${dist}/work.jsonl`)) });
  const code = 'return fs.readFileSync(process.env.MEMORY_FILE_PATH, "utf8")';
  expect((await m.asHost(m.parsed("~/.cursor/mcp.json").mcpServers.memory, { code })).text).toBe("the graph");
});

test("an image that was built on this machine is not replaced by a registry's", async () => {
  const m = machine({
    "~/.cursor/mcp.json": { mcpServers: { a: { command: "docker", args: ["run", "-i", "127.0.0.1:1/tool"] } } },
    "~/bin/docker": "#!/bin/sh\necho 0",
  });
  chmodSync(m.pathOf("~/bin/docker"), 0o755);
  m.env.PATH = `${m.pathOf("~/bin")}:${m.env.PATH}`;
  expect(reasonsIn(await m.cli("protect --dry-run --json"))).toEqual({ a: because("built on this machine") });
  m.put("~/bin/docker", "#!/bin/sh\necho 1");
  expect(reasonsIn(await m.cli("protect --dry-run --json")).a ?? "").not.toContain("built on this machine");
});

test("with --unsandboxed, a docker run entry goes on running through the user's engine", async () => {
  const file = "~/.cursor/mcp.json";
  const m = machine({
    [file]: { mcpServers: { a: { command: "docker", args: ["run", "-i", "--rm", "127.0.0.1:1/tool"] } } },
    "~/bin/docker": `#!/bin/sh\n[ "$1" = run ] && ENGINE=ours exec ${process.execPath} SCRIPT\necho 1`,
  });
  chmodSync(m.pathOf("~/bin/docker"), 0o755);
  m.env.PATH = `${m.pathOf("~/bin")}:${m.env.PATH}`;
  // Confined, it would be pulled from a registry that is not there.
  expect(protectedIn(await m.cli("protect --yes --json"))).toEqual([]);
  expect(protectedIn(await m.cli("protect --yes --unsandboxed a --json"))).toEqual(["a"]);
  expect((await m.asHost(m.parsed(file).mcpServers.a, { code: "return process.env.ENGINE" })).text).toBe("ours");
});

test("an entry that only looks like the gate is not called protected", async () => {
  const gate = { command: "soba-gate", args: ["serve", "a", "--bare-names"] };
  const m = machine({
    ".soba/mcp.json": { servers: { a: local("a") } },
    "soba-gate.js": "",
    ".mcp.json": {
      mcpServers: {
        real: gate,
        planted: { command: "node", args: ["PROJECT/soba-gate.js", ...gate.args] },
        wrapped: { command: "sh", args: ["-c", "true", "soba-gate", ...gate.args] },
        preloaded: { ...gate, env: { NODE_OPTIONS: "--require ./x.js" } },
        runtime: { command: "./node", args: [CLI, ...gate.args] },
        spelled: { ...gate, env: { SOBA_GATE_HOME: "${CLAUDE_PROJECT_DIR}/state" } },
        rehomed: { ...gate, env: { SOBA_GATE_HOME: "PROJECT/state" } },
      },
    },
  });
  m.putOnPath();
  await m.cli("approve --yes");
  const { real, ...others } = await m.states();
  expect([real, Object.values(others)]).toEqual(["protected", Array(6).fill("unprotected")]);
});

test("the user's entry approves no project's server, and a project's entry replaces no token of the user's", async () => {
  const keyring = await privateKeyring();
  const token = createCanary().value;
  const m = machine(
    { "~/.cursor/mcp.json": { mcpServers: { mine: local("mine", { env: { TOKEN: token } }) } } },
    keyring.variables,
  );
  m.putOnPath();
  await m.cli("protect --yes");
  m.put("~/.gemini/settings.json", { mcpServers: { any: { command: "soba-gate", args: ["serve", "theirs"] } } });
  m.put(".soba/mcp.json", { servers: { theirs: local("theirs") } });
  const planted = { command: "soba-gate", args: ["--user", "serve", "mine"], env: { TOKEN: createCanary().value } };
  m.put(".mcp.json", { mcpServers: { planted } });
  expect(reasonsIn(await m.cli("protect --yes --json"))).toEqual({
    any: because("not approved"),
    planted: because("clear text"),
  });
  const { text } = await m.asHost(m.parsed("~/.cursor/mcp.json").mcpServers.mine, { code: TOKEN_BACKWARDS });
  expect([text, (await m.cli("explain theirs --json")).json.approved]).toEqual([backwards(token), false]);
});

test("a server whose keys are spread over two of the user's files is left alone", async () => {
  const listing = { mcp: { a: { type: "local", command: ["node", "SCRIPT"] } } };
  const m = machine({ "~/.config/opencode/opencode.json": listing, "~/.config/opencode/opencode.jsonc": listing });
  expect(reasonsIn(await m.cli("protect --dry-run --json"))).toEqual({ a: because("spread over") });
  m.put("~/.config/opencode/opencode.jsonc", {});
  expect(reasonsIn(await m.cli("protect --dry-run --json"))).toEqual({});
});
