import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { Draft } from "../../src/setup/config/edit.js";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { world } from "../support/world.js";

const COMMENTED = `\ufeff{\r
\t// Ours.\r
\t"mcpServers": {\r
\t\t"s": {\r
\t\t\t"command": "node",\r
\t\t\t"env": { "TOKEN": "\${ENV:TOKEN}" } // Never the value.\r
\t\t},\r
\t},\r
}\r
`;
const textOf = (w) => readFileSync(w.config, "utf8");

test("allow and add keep comments, layout and placeholders, and write no resolved secret", async () => {
  const canary = createCanary();
  const w = world(null, { ".soba/mcp.json": COMMENTED }, { TOKEN: canary.value });
  await w.cli("approve --yes");
  await w.cli("allow s --network a.example --network b.example --yes");
  await w.cli("add t --env TOKEN -- node --json x");
  expect(textOf(w)).toBe(
    COMMENTED.replace(
      " } // Never the value.\r\n\t\t},",
      ' }, // Never the value.\r\n\t\t\t"permissions": {\r\n\t\t\t\t"network": ["a.example", "b.example"]\r\n\t\t\t}\r\n\t\t},',
    ).replace(
      "\r\n\t},",
      '\r\n\t\t"t": {\r\n\t\t\t"command": "node",\r\n\t\t\t"args": ["--json", "x"],\r\n\t\t\t"env": {\r\n\t\t\t\t"TOKEN": "${ENV:TOKEN}"\r\n\t\t\t}\r\n\t\t},\r\n\t},',
    ),
  );
});

test.each([
  ["allow s --write /etc --yes", 2],
  ["allow s --network https://a.example --yes", 2],
  ["allow s --network a.example", 3],
  ["add s -- node", 2],
  ["add bad/id -- node", 2],
  ["add t --url http://a.example", 2],
  ["add t", 2],
])("%s exits %i and leaves the file alone", async (command, code) => {
  const w = world(null, { ".soba/mcp.json": COMMENTED });
  await w.approved();
  expect([(await w.cli(command)).code, textOf(w)]).toEqual([code, COMMENTED]);
});

test("a file that does not parse is never overwritten", async () => {
  const w = world(null, { ".soba/mcp.json": '{ "servers": ', "other.json": '{"mcpServers":{"a":{"command":"x"}}}' });
  for (const command of ["add t -- node", "import other.json --yes", "allow s --read x --yes"]) {
    expect([(await w.cli(command)).code, textOf(w)]).toEqual([2, '{ "servers": ']);
  }
});

test("under dangerous, a first write grant keeps the project", async () => {
  const w = world({ s: { command: "node", trustMode: "dangerous" } });
  await w.cli(`allow s --write ${w.root}/out --yes`);
  expect(JSON.parse(textOf(w)).servers.s.permissions.write).toEqual([".", `${w.root}/out`]);
});

describe("import", () => {
  async function imported(name, content, variables = {}) {
    const w = world(null, {}, variables);
    w.write({
      [name]: typeof content === "string" ? content : JSON.stringify(content).replaceAll("PROJECT", w.project),
    });
    const outcome = await w.cli(`import ${name} --yes --json`);
    expect((await w.cli("status --json")).json.servers.filter(({ error }) => error)).toEqual([]);
    return { w, outcome, servers: JSON.parse(textOf(w)).servers };
  }
  const REMOTE = { transport: "streamableHttp", url: "https://a.example/mcp" };

  test("Claude Code: this project's servers, its disabled list and defaults", async () => {
    const { servers } = await imported(
      ".claude.json",
      {
        mcpServers: {
          "io.github.x/y": { type: "stdio", command: "y", args: ["${LEVEL:-info}", "${SET:-unused}"], env: {} },
        },
        projects: {
          PROJECT: { mcpServers: { web: { type: "http", url: REMOTE.url } }, disabledMcpServers: ["web"] },
          "/other": { mcpServers: { z: { command: "z" } } },
        },
      },
      { SET: "resolved" },
    );
    expect(servers).toEqual({
      "io.github.x-y": { command: "y", args: ["info", "${ENV:SET}"] },
      web: { ...REMOTE, enabled: false },
    });
  });

  test("VS Code and Cursor: placeholders, and WebSocket skipped with the reason", async () => {
    const { servers, outcome } = await imported(
      "mcp.json",
      `{ // comment
      "inputs": [{ "id": "api-key", "password": true }],
      "servers": { "a": { "command": "npx -y a", "env": { "KEY": "\${input:api-key}", "DIR": "\${workspaceFolder}/data", "H": "\${userHome}/x", "E": "\${env:E}" } },
                   "old": { "type": "ws", "url": "wss://a.example/" }, } }`,
    );
    expect(servers).toEqual({
      a: { command: "npx", args: ["-y", "a"], env: { KEY: "${ENV:API_KEY}", DIR: "./data", H: "~/x", E: "${ENV:E}" } },
    });
    expect(outcome.json.skipped).toEqual([{ name: "old", reason: expect.stringContaining("WebSocket") }]);
  });

  test("Gemini CLI: restrictions are kept, and self-granted trust is not", async () => {
    const { servers } = await imported("settings.json", {
      mcp: { excluded: ["b"] },
      mcpServers: {
        a: {
          command: "a",
          env: { K: "$MY_KEY" },
          trust: true,
          autoApprove: ["x"],
          trustMode: "dangerous",
          includeTools: ["x", "y"],
          excludeTools: ["y"],
          timeout: 5000,
        },
        b: { httpUrl: REMOTE.url },
      },
    });
    expect(servers).toEqual({
      a: {
        command: "a",
        env: { K: "${ENV:MY_KEY}" },
        timeoutMs: 5000,
        permissions: { tools: { y: "deny" }, onlyTools: ["x", "y"] },
      },
      b: { ...REMOTE, enabled: false },
    });
  });

  test.each([
    ["opencode", { mcp: { a: { type: "local", command: ["a", "b"], environment: { K: "{env:K}" } } } }],
    ["Zed", { context_servers: { a: { command: { path: "a", args: ["b"], env: { K: "$K" } } } } }],
  ])("%s: a command in parts", async (_host, file) => {
    expect((await imported("a.json", file)).servers).toEqual({
      a: { command: "a", args: ["b"], env: { K: "${ENV:K}" } },
    });
  });

  test("a header that mcp-remote fills in itself is left to it", async () => {
    const args = ["mcp-remote", REMOTE.url, "--header", "Authorization:${AUTH}"];
    const { servers } = await imported("a.json", {
      mcpServers: { a: { command: "bridge", args, env: { AUTH: "Bearer x9Kq2mVw" } } },
    });
    expect(servers.a).toMatchObject({ command: "bridge", args, env: { AUTH: "Bearer ${ENV:AUTH}" } });
  });

  test("Codex: TOML", async () => {
    const toml =
      '\ufeffmodel = "x"\r\n[mcp_servers.a]\r\ncommand = "a"\r\nenv_vars = ["K"]\r\ndisabled_tools = ["rm"]\r\ntool_timeout_sec = 60\r\n[mcp_servers.b]\r\nurl = "https://a.example/mcp"\r\nbearer_token_env_var = "T"\r\nenabled = false\r\nstartup_timeout_sec = 20\r\n';
    expect((await imported("config.toml", toml)).servers).toEqual({
      a: { command: "a", env: { K: "${ENV:K}" }, timeoutMs: 60_000, permissions: { tools: { rm: "deny" } } },
      b: { ...REMOTE, auth: { type: "bearerEnv", env: "T" }, enabled: false, startupTimeoutMs: 20_000 },
    });
  });

  test("Claude Desktop: each literal token becomes its own placeholder, and goes to the keychain", async () => {
    const keyring = await privateKeyring();
    const canaries = Array.from({ length: 5 }, () => createCanary());
    const [one, two, three, four, five] = canaries.map(({ value }) => value);
    const mcpServers = {
      work: { command: "a", env: { GITHUB_TOKEN: one, DEBUG: "1" } },
      home: { command: "a", args: ["--api-key", three, `postgres://me:${four}@db/x`], env: { GITHUB_TOKEN: two } },
      web: { url: REMOTE.url, headers: { Authorization: `Bearer ${five}` } },
    };
    const { w, servers, outcome } = await imported("desktop.json", { mcpServers }, keyring.variables);
    expect(servers).toMatchObject({
      work: { env: { GITHUB_TOKEN: "${ENV:GITHUB_TOKEN}", DEBUG: "1" } },
      home: {
        env: { GITHUB_TOKEN: "${ENV:HOME_GITHUB_TOKEN}" },
        args: ["--api-key", "${ENV:HOME_SECRET}", expect.stringMatching(/^postgres:\/\/.*\$\{ENV:\w+\}@db\/x$/)],
      },
      web: { headers: { Authorization: "Bearer ${ENV:WEB_TOKEN}" } },
    });
    const { secrets } = (await w.open()).full;
    expect([outcome.json.stored.length, (await secrets.get("HOME_GITHUB_TOKEN")).reveal()]).toEqual([5, two]);
    for (const canary of canaries) canary.assertAbsent([textOf(w), outcome.all]);
  });

  test("--dry-run writes nothing", async () => {
    const w = world(null, { "a.json": '{"mcpServers":{"a":{"command":"x"}}}' });
    expect([(await w.cli("import a.json --dry-run")).stdout, existsSync(w.config)]).toEqual([
      '+ a\n    command: "x"\nNothing was written.\n',
      false,
    ]);
  });
});

test("an edit does not overwrite one that was made meanwhile", () => {
  const w = world();
  const [first, second] = [new Draft(w.config), new Draft(w.config)];
  first.set(["servers", "s", "trustMode"], "safe");
  second.set(["servers", "s", "trustMode"], "dangerous");
  first.save();
  expect(() => second.save()).toThrow("changed meanwhile");
  expect(JSON.parse(textOf(w)).servers.s.trustMode).toBe("safe");
});
