import { readdirSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { ChainKey } from "../../src/audit/chain.js";
import { prune } from "../../src/audit/retention.js";
import { coerce } from "../../src/cli/arguments.js";
import { complete } from "../../src/cli/commands/use/shell.js";
import { failure, scriptable, world } from "../support/world.js";

test.each([
  ["call s echo a=1", 0, undefined],
  ["call s run code=throw(1)", 1, undefined],
  ["stauts", 2, 'Did you mean "status"?'],
  ["call", 2, "soba-gate call --help"],
  ["status --jsno", 2, "Did you mean --json?"],
  ["call z echo", 2, "soba-gate status"],
  ["call s ehco", 2, 'Did you mean "echo"?'],
  ["call s echo --args [1]", 2, "Quote it whole"],
  ["call s echo oops", 2, "path=a.txt"],
  ["audit --since someday", 2, "30m"],
  ["auth", 2, "soba-gate auth --help"],
  ["--project /no/such/place status", 2, "holds .soba"],
  ["--config missing.json status", 2, "missing.json add"],
  ["call unapproved echo", 3, "soba-gate approve unapproved"],
  ["call s run code=process.exit(1)", 5, "Check the entry"],
])("%s exits %i, with exactly one JSON document", async (command, exitCode, hint) => {
  const w = world({ s: scriptable(), unapproved: scriptable() });
  await (await w.open({ prompt: () => "always" })).approve("s");
  const { code, json } = await w.cli(`--json ${command}`);
  expect([code, json]).toEqual([
    exitCode,
    hint
      ? { error: { code: expect.any(String), message: expect.any(String), hint: expect.stringContaining(hint) } }
      : expect.objectContaining({ content: expect.any(Array) }),
  ]);
});

test("status is the default, finds the project from below, and starts and stores nothing", async () => {
  const w = world({ s: scriptable(), bad: { command: 7 } }, { "deep/er/keep": "" });
  expect((await w.cli("--json", { cwd: join(w.project, "deep/er") })).json.servers).toMatchObject([
    {
      id: "s",
      transport: "stdio",
      trustMode: "normal",
      enabled: true,
      approved: false,
      state: "idle",
      nextAction: "Run soba-gate approve s",
    },
    { id: "bad", error: { code: "config_invalid" } },
  ]);
  expect(readdirSync(w.root).sort()).toEqual(["home", "project"]);
});

test("tools lists what works, and a failing server sets the exit code", async () => {
  const w = world({ broken: { command: "false" }, s: scriptable(), off: scriptable({ enabled: false }) });
  await w.cli("approve --yes");
  const { code, json } = await w.cli("tools --json");
  expect([code, json.tools[1], json.errors]).toEqual([
    5,
    { name: "mcp_s_echo", server: "s", tool: "echo", description: "The echo tool.", inputSchema: { type: "object" } },
    [expect.objectContaining({ server: "broken", code: "crashed" })],
  ]);
});

test("a server's control and bidi characters are escaped wherever they are shown", async () => {
  const hostile = "\u001b[2J\u202e\u009b";
  const prelude = `server.tools.push({ name: "a${hostile}", description: "${hostile}", inputSchema: { type: "object", properties: { "${hostile}": {} } } })`;
  const w = world(undefined, { "prelude.js": prelude });
  await w.approved();
  for (const command of [
    ["tools"],
    ["tools", "--json"],
    ["call", "s", `a${hostile}`, `x=${hostile}`],
    ["call", "s", "run", `code=console.error("${hostile}"); process.exit(1)`],
    ["audit"],
  ]) {
    const { all } = await w.cli(command);
    expect([all.includes("\\u001b"), [..."\u001b\u202e\u009b"].some((each) => all.includes(each))]).toEqual([
      true,
      false,
    ]);
  }
});

describe("values are coerced by the schema", () => {
  const properties = {
    text: { type: "string" },
    count: { type: "integer" },
    on: { type: "boolean" },
    paths: { type: "array", items: { type: "string" } },
    limit: { anyOf: [{ $ref: "#/$defs/number" }, { type: "null" }] },
  };
  const typed = (line) =>
    coerce(
      line.split(" ").map((word) => word.split("=")),
      { properties, $defs: { number: { type: "number" } } },
    );

  test.each([
    ["text=007 count=7 on=true limit=1.5", { text: "007", count: 7, on: true, limit: 1.5 }],
    ["paths=a paths=12 limit=null", { paths: ["a", "12"], limit: null }],
    ['paths=["a","b"] unlisted=007', { paths: ["a", "b"], unlisted: "007" }],
  ])("%s", (line, values) => expect(typed(line)).toEqual(values));

  test.each(["count=1.5", "count=", "on=yes", "cuont=1", "text=a text=b"])("%s is refused", (line) => {
    expect(() => typed(line)).toThrow(expect.objectContaining({ code: "invalid_arguments" }));
  });
});

describe("audit", () => {
  async function history() {
    const w = world({ s: scriptable({ permissions: { tools: { other: "deny" } } }), t: scriptable() });
    const gateway = await w.approved();
    await gateway.call("mcp_s_echo", { n: 1 });
    await failure(gateway.call("mcp_s_other"));
    await gateway.run('await fetch("http://blocked.example.com")', "t");
    await gateway.close();
    return w;
  }

  test("filters by server, tool, time, denial and project, and sums up", async () => {
    const w = await history();
    const found = async (flags) =>
      (await w.cli(`audit --json ${flags}`)).json.records.map(({ server, type }) => `${server} ${type}`);
    expect(await found("--denied")).toEqual(["s call", "t connection"]);
    expect(await found("--server s --tool echo --since 1h")).toEqual(["s call", "s outcome"]);
    expect([await found("--until 2020-01-01"), await found(`--project ${w.home}`)]).toEqual([[], []]);
    expect((await w.cli("audit --denied")).stdout).toMatch(
      /s {2}DENIED other \(permissions.tools "other"\).* \{\}.*\n.*t {2}DENIED connection to blocked.example.com:80/,
    );
    expect((await w.cli("audit --summary --json")).json.servers).toMatchObject([
      { server: "s", calls: 2, denials: 1, errors: 0, hosts: [] },
      { server: "t", calls: 1, denials: 1, errors: 1, hosts: ["blocked.example.com:80 (denied)"] },
    ]);
  });

  test("--follow prints records from processes that start later", async () => {
    const w = await history();
    let output = "";
    w.spawn(["audit", "--follow"]).stdout.on("data", (chunk) => (output += chunk));
    await vi.waitFor(() => expect(output).toContain("DENIED"), 10_000);
    await w.cli("call s echo fresh=yes");
    await vi.waitFor(() => expect(output).toContain('{"fresh":"yes"}'), 10_000);
  });

  test("retention removes old files, then the oldest past the size, never a live one, and the rest verifies", async () => {
    const w = await history();
    await w.cli("call s echo");
    await (await w.open()).call("mcp_s_echo");
    const files = () => readdirSync(join(w.state, "audit")).sort();
    const [oldest, middle, live] = files();
    const key = new ChainKey(w.state, false);
    utimesSync(join(w.state, "audit", oldest), 0, 0);
    prune(w.state, key, { days: 90, megabytes: 1 });
    expect(files()).toEqual([middle, live]);
    prune(w.state, key, { days: 90, megabytes: 0.000_1 });
    expect([files(), (await w.cli("audit verify")).code]).toEqual([[live], 0]);
  });
});

test("the shell keeps servers running between lines, completes, and leaves no history", async () => {
  const w = world();
  const gateway = await w.approved();
  const input = [
    "/mcp start s",
    "call s run code='server.kept = 41'",
    'call s run code="return server.kept + 1"',
    "/mcp stop nope",
    "/mcp",
  ].join("\r\n");
  expect(await w.cli("shell", { input })).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/s is ready, with 3 tools.\n42\n1 server: 1 ready/),
  });
  expect(readdirSync(w.home)).toEqual([]);
  await gateway.start("s");
  expect([complete(gateway.full, "/mcp auth lo")[0], complete(gateway.full, "call s e")[0]]).toEqual([
    ["login ", "logout "],
    ["echo "],
  ]);
});

test("doctor proves the sandbox, and --suite reports each guarantee as JSON and JUnit", async () => {
  const w = world();
  expect((await w.cli("doctor --json")).json).toMatchObject({
    ok: true,
    checks: [{ name: "sandbox", status: "ok" }, { name: "keychain", status: "warning" }, {}, {}],
  });
  const { code, json, stderr } = await w.cli("doctor --suite --json --junit report.xml");
  expect([code, json.guarantees.map(({ passed }) => passed)]).toEqual([0, Array(8).fill(true)]);
  expect(readFileSync(join(w.project, "report.xml"), "utf8").match(/<testcase /g)).toHaveLength(
    stderr.trim().split("\n").length,
  );
});
