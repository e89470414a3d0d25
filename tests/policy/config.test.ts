import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadConfig, parseConfig } from "../../src/policy/config/load.js";
import { expandEntry } from "../../src/policy/config/placeholders.js";
import { scratch } from "../support/scratch.js";
import { REPOSITORY, scriptable, world } from "../support/world.js";

const entriesOf = (text) => parseConfig("mcp.json", text).servers.map(({ entry, error }) => entry ?? error);
const one = (entry) => parseConfig("mcp.json", JSON.stringify({ servers: { s: entry } }, null, 2)).servers[0];

describe("a file as people save it", () => {
  const clean = '{"servers":{"s":{"command":"x","env":{"MAX":"500"},"enabled":false}}}';
  test.each([
    [
      "comments and trailing commas",
      '// servers\n{"servers":{"s":{/* why */"command":"x","env":{"MAX":"500",},"enabled":false,},},}',
    ],
    ["a BOM and CRLF", `\ufeff${JSON.stringify(JSON.parse(clean), null, 2).replaceAll("\n", "\r\n")}`],
    ["other hosts' spellings", '{"mcpServers":{"s":{"type":"stdio","command":"x","env":{"MAX":500},"disabled":true}}}'],
    ["a list", '{"version":1,"servers":[{"id":"s","command":"x","env":{"MAX":"500"},"enabled":false}]}'],
    [
      "an id that wins over its key",
      '{"servers":{"key":{"id":"s","command":"x","env":{"MAX":"500"},"enabled":false}}}',
    ],
  ])("with %s gives the same entry", (_name, text) => expect(entriesOf(text)).toEqual(entriesOf(clean)));

  test.each(["", " \n", "// nothing yet", "{}", '{"servers":[]}'])("%j means no servers", (text) =>
    expect(entriesOf(text)).toEqual([]),
  );

  test.each([undefined, "http", "streamable-http", "streamable_http", "streamableHttp"])(
    "a url with type %s is remote",
    (type) => {
      expect(one({ type, url: "https://a.example/mcp" }).entry).toMatchObject({
        transport: "streamableHttp",
        auth: { type: "none" },
        trustMode: "normal",
      });
    },
  );
});

test.each([
  [{ command: "x", trustMode: "SECRET-dangerus" }, "mcp.json:5:7: servers.s.trustMode: This must be one of"],
  [{ command: "x", trustmode: "safe" }, 'Did you mean "trustMode"?'],
  [{ command: "x", permissions: { netwrok: [] } }, 'Did you mean "network"?'],
  [{ command: "x", network: ["a.example"] }, 'Move it inside "permissions"'],
  [{ command: "x", env: { A: "SECRET\0--bind" } }, "servers.s.env.A: A NUL character"],
  [{ command: "x", timeoutMs: 0 }, "positive"],
  [{ type: "ws", url: "https://a.example/?key=SECRET" }, "Unknown transport"],
  [{ url: "https://a.example/", auth: { type: "clientCredentials", clientId: "c" } }, "privateKeyEnv"],
  [{ url: "https://a.example/", auth: { type: "oauth", resource: true } }, "Write false"],
  [{ url: "http://a.example/?key=SECRET" }, "https"],
  [{ url: "https://me:SECRET@a.example/" }, "user name or password"],
  [{ url: "https://a.example/", headers: { Host: "SECRET" } }, "sets this header itself"],
  [{ url: "https://a.example/", headers: { "X-A": "SECRET\r\nX-B: 1" } }, "no line break"],
  [{ url: "https://a.example/", auth: { type: "bearerEnv", env: "${ENV:SECRET}" } }, "bare name"],
])("%j fails with the place and the cause, and quotes no value", (entry, cause) => {
  const { message, hint } = one(entry).error;
  expect(`${message} ${hint}`).toContain(cause);
  expect(`${message} ${hint}`).not.toContain("SECRET");
});

test("one bad entry fails alone, and a harmless unknown key is a warning", () => {
  const [bad, good] = parseConfig(
    "mcp.json",
    '{"servers":{"bad":{"command":"x","command":"y"},"good":{"command":"x","note":1,"env":{"A":"${B}"}}}}',
  ).servers;
  expect(bad.error.message).toBe("mcp.json:1:34: servers.bad.command: Duplicate key.");
  expect(good.warnings).toEqual([expect.stringContaining("Unknown key"), expect.stringContaining("write ${ENV:B}")]);
});

test.each([
  ['{"servers":{},"mcpServers":{}}', "both"],
  ['{"version":2}', "must be 1"],
  ['{"__proto__":{}}', "reserved"],
  ['{"servers":{"a":{} "b":{}}}', "mcp.json:1:20"],
  ["[".repeat(100_000), "nesting limit"],
  [Buffer.from("\ufeff{}", "utf16le"), "UTF-8"],
  [" ".repeat(1_100_000), "size limit"],
])("a file that cannot be used says why (case %#)", (content, cause) => {
  const file = join(scratch(), "mcp.json");
  writeFileSync(file, content);
  expect(() => loadConfig(file)).toThrow(
    expect.objectContaining({ code: "config_invalid", message: expect.stringMatching(new RegExp(cause, "i")) }),
  );
});

test("placeholders are expanded once, and a header cannot be split through one", () => {
  const values = { A: "${ENV:B}", EMPTY: "", SPLIT: "a\r\nb" };
  const expand = (entry) => expandEntry(one(entry).entry, (name) => values[name], "/home/u");
  expect(expand({ command: "~/x", args: ["${ENV:A}", "${env:EMPTY}", "$A", "${A}"] })).toMatchObject({
    command: "/home/u/x",
    args: ["${ENV:B}", "", "$A", "${A}"],
  });
  expect(() => expand({ url: "https://a.example", headers: { "X-A": "${ENV:SPLIT}" } })).toThrow("line break");
});

test("cwd is checked by its real path", async () => {
  const w = world({ s: scriptable({ cwd: "link" }) });
  symlinkSync(w.home, join(w.project, "link"));
  expect(await w.cli("approve s --yes")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("outside the project"),
  });
});

describe("the examples", () => {
  const directory = join(REPOSITORY, "docs/examples/mcp");
  const templates = readdirSync(directory).filter((name) => name.endsWith(".template.json"));

  test("six templates load, disabled and with no warning", () => {
    expect(templates).toHaveLength(6);
    for (const name of templates)
      expect(loadConfig(join(directory, name)).servers).toMatchObject([{ entry: { enabled: false }, warnings: [] }]);
  });

  test.each([
    ["docs/examples/mcp/mock-modern.json", "mock-modern", "modern", ["mcp_mock_modern_echo", "mcp_mock_modern_add"]],
    [
      "docs/examples/mcp/mock-legacy-paginated.json",
      "mock-legacy",
      "legacy",
      ["mcp_mock_legacy_echo", "mcp_mock_legacy_upper", "mcp_mock_legacy_length"],
    ],
    [".soba/mcp.json", "mock-modern", "modern", ["mcp_mock_modern_echo", "mcp_mock_modern_add"]],
  ])("%s runs", async (file, id, lifecycle, names) => {
    const gateway = await world().approved({ projectRoot: REPOSITORY, configFile: join(REPOSITORY, file) });
    expect((await gateway.call(names[0], { text: "hi" })).content).toEqual([{ type: "text", text: "hi" }]);
    expect([
      gateway.tools().map(({ name }) => name),
      gateway.status().servers.find((server) => server.id === id).lifecycle,
    ]).toEqual([names, lifecycle]);
  });
});

test("the JSON Schema for editors is built from the same definitions", () => {
  const schema = readFileSync(join(REPOSITORY, "dist/mcp.schema.json"), "utf8");
  for (const key of ["trustMode", "unixSockets", "clientMetadataUrl", "mcpServers"])
    expect(schema).toContain(`"${key}"`);
});

test("a config that is a link to a device is not read", () => {
  const file = join(scratch(), "mcp.json");
  symlinkSync("/dev/null", file);
  expect(() => loadConfig(file)).toThrow("not a regular file");
});

test("a URL from a variable is held to the same rules", () => {
  const expandTo = (url) => expandEntry(one({ url: "${ENV:URL}" }).entry, () => url, "/home/u").url;
  expect(expandTo("https://a.example/")).toBe("https://a.example/");
  expect(() => expandTo("http://a.example/")).toThrow("must use https");
});

describe("another host's spelling gets ours in the message", () => {
  const url = "https://a.example/mcp";

  test.each([
    ["Bearer ${T}", "${ENV:T}"],
    ["Bearer $T", "${ENV:T}"],
    ["${input:api-key}", "${ENV:API_KEY}"],
    ["${T:-SECRET}", "${ENV:T}, which takes no default"],
    ["${ENV:T:-SECRET}", "${ENV:T}, which takes no default"],
    ["${Env:T}", "${ENV:T}"],
    ["{env:T}", "${ENV:T}"],
    ["%TOKEN%", "${ENV:TOKEN}"],
    ["${{ secrets.T }}", "${ENV:T}"],
    ["${file:/SECRET}", "${ENV:NAME}"],
    ["${ENV:${ENV:T}}", "${ENV:"],
    ["${workspaceFolder}/data", '"."'],
    ["${userHome}/data", '"~"'],
  ])("%s still loads, with a warning wherever it stands", (text, ours) => {
    const local = one({ command: "x", args: [text], env: { A: text } });
    const remote = one({ url: `${url}?a=${text}`, headers: { "X-A": text } });
    expect([local.entry.args, remote.entry.headers]).toEqual([[text], { "X-A": text }]);
    expect([...local.warnings, ...remote.warnings]).toEqual(Array(4).fill(expect.stringContaining(ours)));
    expect(local.warnings.join()).not.toContain("SECRET");
  });

  test("our own placeholders, a shell's variables and a dollar in a password are no cause for one", () => {
    const env = { A: "${ENV:A}/${env:B}", B: "pa$SWORD", C: "%D0%B0%D0%B1", D: '{"a":{"env":1}}', E: "$2b$10$abc" };
    expect(one({ command: "/bin/sh", args: ["-lc", 'exec x "${A:-b}" $HOME'], env }).warnings).toEqual([]);
  });

  test.each([
    [{ command: "x", environment: {} }, 'Write "env".'],
    [{ command: "x", env_vars: ["A"] }, '"${ENV:NAME}"'],
    [{ command: "x", envFile: ".env" }, '"${ENV:NAME}"'],
    [{ command: "x", timeout: 60 }, '"timeoutMs", in milliseconds'],
    [{ command: "x", tool_timeout_sec: 60 }, '"timeoutMs", in milliseconds'],
    [{ command: "x", startup_timeout_sec: 60 }, '"startupTimeoutMs"'],
    [{ command: "x", alwaysAllow: [] }, '"name": "allow"'],
    [{ command: "x", permissions: { read: ["${workspaceFolder}"] } }, '"." for the project'],
    [{ url, httpUrl: url }, 'Write "url".'],
    [{ url, http_headers: {} }, 'Write "headers".'],
    [{ url, bearer_token_env_var: "T" }, '"bearerEnv"'],
  ])("%j still loads, with a warning", (entry, ours) => {
    expect(one(entry)).toMatchObject({ entry: { id: "s" }, warnings: [expect.stringContaining(ours)] });
  });

  test.each([
    [{ httpUrl: url }, 'Write "url".'],
    [{ type: "http", serverUrl: url }, 'Write "url".'],
    [{ url: "${BASE}/mcp" }, "${ENV:BASE}"],
    [{ type: "local", command: ["npx", "x"] }, '"args"'],
    [{ command: { path: "x" } }, '"args"'],
    [{ command: "x", includeTools: ["a"] }, '"onlyTools"'],
    [{ command: "x", tools: ["a"] }, '"onlyTools"'],
    [{ command: "x", disabled_tools: ["a"] }, '"name": "deny"'],
    [{ url, oauth: {} }, '"type": "oauth"'],
    [{ url, auth: "oauth" }, '"type": "oauth"'],
    [{ url, auth: { type: "bearer", token: "x" } }, '"type": "bearerEnv"'],
    [{ url, auth: { CLIENT_ID: "x" } }, '"clientId"'],
  ])("%j is refused", (entry, ours) => expect(one(entry).error.hint).toContain(ours));

  test.each([
    ["mcp", '"servers"'],
    ["context_servers", '"servers"'],
    ["inputs", "soba-gate secret set"],
  ])("%s at the top still loads, with a warning", (key, ours) => {
    const { warnings } = parseConfig("mcp.json", JSON.stringify({ [key]: { a: { command: "x" } } }));
    expect(warnings).toEqual([expect.stringContaining(ours)]);
  });
});
