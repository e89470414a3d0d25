import { renameSync } from "node:fs";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { remoteServer } from "../support/remote.js";
import { backwards, because, local, machine, TOKEN_BACKWARDS } from "./machine.js";

const CODEX = "~/.codex/config.toml";
const CURSOR = "~/.cursor/mcp.json";

test("with no keychain a server is confined, and its token stays in the host's file until it can be moved", async () => {
  const [token, key, old] = [createCanary(), createCanary(), createCanary()];
  const remote = await remoteServer({
    intercept: (request, response) => request.headers["x-api-key"] === key.value || response.writeHead(401).end(),
  });
  const m = machine({
    ".mcp.json": {
      mcpServers: {
        db: local("postgres", { env: { TOKEN: "Host=db;Password=postgres" } }),
      },
    },
    [CURSOR]: { mcpServers: { web: { url: remote.url, headers: { "X-Api-Key": key.value } } } },
    [CODEX]: `[mcp_servers.a]\ncommand = "node"\n# TOKEN = "${old.value}"\nargs = ["SCRIPT"]\nenv = { TOKEN = "${token.value}" }\n`,
  });
  const originals = m.texts();
  const codex = () => m.parsed(CODEX).mcp_servers.a;
  const before = codex();
  const isOnlyInHostsFiles = () => {
    for (const canary of [token, key, old])
      canary.assertAbsentFromFiles(m.state, m.project, m.pathOf("~/.config/soba-gate"));
  };

  const done = await m.cli("protect --yes");
  expect(done.all).toMatch(/Protected 3 servers.*Still in clear text.*Each token stays in its agent's config file/s);
  isOnlyInHostsFiles();
  const code = `return [[...process.env.TOKEN].reverse().join(""), process.env.TOKEN, fs.existsSync("${m.pathOf(CODEX)}")]`;
  const [confined, web, status, again] = await Promise.all([
    m.asHost(codex(), { code }),
    m.asHost(m.parsed(CURSOR).mcpServers.web, { tool: "ping" }),
    m.cli("status --json"),
    m.cli("protect --yes --json"),
  ]);
  expect([JSON.parse(confined.text), web.text]).toEqual([[backwards(token.value), "[REDACTED]", false], "pong"]);
  const exposed = { state: "protected", reason: because("clear text"), cure: because("credentialHelper") };
  expect([status.json.hostEntries, again.json.written]).toMatchObject([[exposed, exposed, exposed], false]);
  token.assertAbsent([done.all, status.all, again.all]);

  await m.cli("unprotect --yes");
  expect([{ ...m.texts(), [CODEX]: codex() }]).toEqual([{ ...originals, [CODEX]: before }]);
  expect(m.read(CODEX)).toContain(old.value);

  await m.cli("protect --yes --host codex");
  const { variables: env } = await privateKeyring();
  expect((await m.cli("protect --yes --host codex", { env })).all).toContain("Moved 1 token to the keychain");
  isOnlyInHostsFiles();
  token.assertAbsent(m.read(CODEX));
  expect((await m.asHost(codex(), { code: TOKEN_BACKWARDS })).text).toBe(backwards(token.value));
  await m.cli("unprotect --yes", { env });
  expect(codex()).toEqual(before);
});

test("a token that is left is hidden from servers, copied nowhere, and never mixed up with another host's", async () => {
  const [mine, other] = [createCanary(), createCanary()];
  const m = machine({
    ".mcp.json": { mcpServers: { db: local("db", { env: { DSN: "Host=db;Password=hunter" } }) } },
    [CURSOR]: { mcpServers: { a: local("a", { env: { TOKEN: mine.value } }) } },
    "~/.config/opencode/opencode.json": {
      mcp: { a: { type: "local", command: ["node", "SCRIPT", "a"], environment: { TOKEN: other.value } } },
    },
    "opencode.json": { mcp: { a: { type: "local", environment: { MORE: "1" } } } },
  });
  const first = await m.cli("protect --yes --json");
  expect(JSON.stringify(first.json.leftAlone)).toContain("would have to be copied");
  other.assertAbsentFromFiles(m.project, m.state);
  const code = `return ["scriptable.mjs", ".mcp.json"].map((file) => { try { return fs.readFileSync(file).length > 0 } catch { return false } })`;
  expect((await m.asHost(m.parsed(".mcp.json").mcpServers.db, { code })).text).toBe("[true,false]");

  renameSync(m.pathOf("opencode.json"), m.pathOf("opencode.old"));
  expect((await m.cli("protect --yes --json --host opencode")).json.protected).toMatchObject([{ id: "a-2" }]);

  // A new token is pasted under the server's own name for it.
  const newer = createCanary();
  const { a } = m.parsed(CURSOR).mcpServers;
  m.put(CURSOR, { mcpServers: { a: { ...a, env: { ...a.env, TOKEN: newer.value } } } });
  await m.cli("protect --yes --host cursor");
  expect((await m.asHost(m.parsed(CURSOR).mcpServers.a, { code: TOKEN_BACKWARDS })).text).toBe(backwards(newer.value));
  for (const canary of [mine, newer]) canary.assertAbsentFromFiles(m.state);
  await m.cli("unprotect --yes --host cursor");
  expect(m.parsed(CURSOR).mcpServers.a.env).toEqual({ TOKEN: newer.value });
});

test("a token that only the original would keep leaves that one entry alone", async () => {
  const unused = createCanary();
  const mcpServers = { plain: local("plain"), r: local("r", { env: { MY_TOKEN: `\${MY_TOKEN:-${unused.value}}` } }) };
  const m = machine({ "~/.claude.json": { mcpServers } }, { MY_TOKEN: "exported" });
  const { json } = await m.cli("protect --yes --json");
  expect([json.protected, json.leftAlone]).toMatchObject([[{ id: "plain" }], [{ name: "r" }]]);
  unused.assertAbsentFromFiles(m.state);
});

test("a tracked file is not to be committed while it keeps a token", async () => {
  const planFor = async (env) => {
    const m = machine({ ".mcp.json": { mcpServers: { a: local("a", { env }) } } });
    for (const line of ["init -q", "add .mcp.json"]) m.git(line);
    m.putOnPath();
    return (await m.cli("protect")).stderr;
  };
  const [withToken, without] = await Promise.all([planFor({ TOKEN: createCanary().value }), planFor({})]);
  expect(withToken).toContain("git tracks .mcp.json. Do not commit that yet");
  expect(without).toContain("git tracks .mcp.json. Commit that together with .soba.");
});
