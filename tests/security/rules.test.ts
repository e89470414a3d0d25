import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { pathsFor } from "../../src/gate/call/rule-paths.js";
import { parseConfig } from "../../src/policy/config/load.js";
import { ruleOnArguments } from "../../src/policy/limiting/arguments.js";
import { remoteServer } from "../support/remote.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { answering, failure, REPOSITORY, scriptable, textOf, world } from "../support/world.js";

const rule = (tool, verdict, conditions) => ({ tool, ...conditions, ...JSON.parse(`{"then":"${verdict}"}`) });
const OWNER = rule("create_*", "deny", { unless: { owner: ["acme"] } });
const BRANCH = rule("push", "ask", { when: { branch: ["main", "release/*"] } });
const NESTED = rule("save", "deny", { unless: { "files.mode": [420, false] } });

test.each([
  ["create_issue", { owner: "acme" }, false],
  ["create_issue", { owner: ["acme", "acme"] }, false],
  ["list_issues", { owner: "evil" }, false],
  ["create_issue", { owner: "evil" }, true],
  ["Create_issue", { owner: "acme " }, true],
  ["create_issue", { owner: ["acme", "evil"] }, true],
  ["create_issue", { owner: [] }, true],
  ["create_issue", { owner: { name: "acme" } }, true],
  ["create_issue", { Owner: "acme" }, true],
  ["create_issue", Object.create({ owner: "acme" }), true],
  ["create_issue", { owner: "acme", Owner: "acme" }, false],
  ["create_issue", { owner: "acme", Owner: "evil" }, true],
  ["push", { branch: "feature/a", BRANCH: "main" }, true],
  ["save", { files: [{ mode: 420, Mode: 511 }] }, true],
  ["push", { branch: "feature/a" }, false],
  ["push", { branch: "release/1" }, true],
  ["push", { branch: " MAIN" }, true],
  ["push", { branch: ["feature", "main"] }, true],
  ["push", { branch: 7 }, true],
  ["push", { branch: null }, true],
  ["push", {}, true],
  ["save", { files: [{ mode: 420 }, { mode: false }] }, false],
  ["save", { files: [{ mode: 420 }, {}] }, true],
  ["save", { files: [{ mode: "420" }] }, true],
  ["save", { "files.mode": 420, files: [{ mode: 511 }] }, true],
])("%s with %j is caught: %s", (tool, args, caught) => {
  expect(ruleOnArguments([OWNER, BRANCH, NESTED], tool, args, undefined).length > 0).toBe(caught);
});

describe("under", () => {
  const caught = (transport, key, path) => {
    const projectRoot = scratch({ "docs/a.md": "", "docs/deep/b.md": "", "src/deep/c.ts": "" });
    mkdirSync(join(projectRoot, "docs-old"));
    for (const [target, link] of [
      ["../src/deep", "docs/out"],
      ["../src/new.ts", "docs/dangling"],
      ["../docs/deep", "src/in"],
      ["loop", "docs/loop"],
    ])
      symlinkSync(target, join(projectRoot, link));
    const paths = pathsFor(
      { entry: { transport, command: "server", args: [], env: {} } },
      { projectRoot, home: projectRoot },
    );
    const value = typeof path === "string" ? path.replace("ROOT", projectRoot) : path;
    return (
      ruleOnArguments([rule("*", "ask", { [key]: { path: { under: "docs" } } })], "write", { path: value }, paths)
        .length > 0
    );
  };

  test.each(["docs/a.md", "./docs/new/new.md", "ROOT/docs/a.md", "~/docs/a.md", "src/../docs/a.md", "src/in/b.md"])(
    "%s is inside",
    (path) => {
      expect([caught("stdio", "unless", path), caught("stdio", "when", path)]).toEqual([false, true]);
    },
  );

  test.each(["src/a.ts", "docs-old/a", "docs/../a", "docs/out/c.ts", "docs/dangling", "/etc/passwd"])(
    "%s is outside",
    (path) => {
      expect([caught("stdio", "unless", path), caught("stdio", "when", path)]).toEqual([true, false]);
    },
  );

  test.each([
    "docs/out/../a",
    "src/in/../a",
    "docs/loop/a",
    "file:///etc/passwd",
    "docs/%2e%2e/a",
    "docs\\..\\a",
    "",
    7,
    `docs/${"a/".repeat(50_000)}`,
  ])("what cannot be told (%#) counts against the call", (path) =>
    expect([caught("stdio", "unless", path), caught("stdio", "when", path)]).toEqual([true, true]),
  );

  test("a remote path that climbs past its root is caught", () => {
    const paths = ["src/a", "/../docs/a", "../docs/a", "/src/../../docs/a"];
    expect(paths.map((path) => caught("streamableHttp", "when", path))).toEqual([false, true, true, true]);
  });

  test("for a remote server only the spelling counts", () => {
    const paths = ["docs/out/c.ts", "/docs/a", "docs/../a", "../docs/a", "../root/docs/a"];
    expect(paths.map((path) => caught("streamableHttp", "unless", path))).toEqual([false, false, true, true, true]);
  });
});

test("the published file server reads no spelling of a folder that a rule denies", async () => {
  const files = { "data/caf\u00e9/a.txt": "secret", "data/Keys/a.txt": "secret", "data/open/a.txt": "open" };
  const outcomes = async (rules) => {
    const w = world(null, files);
    const server = join(REPOSITORY, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    w.configure({ s: { command: "node", args: [server, "data"], permissions: { rules } } });
    const gateway = await w.approved();
    const data = join(w.project, "data");
    const paths = ["open/a.txt", "Keys/a.txt", `${data}/cafe\u0301/a.txt`, `${data}/\u212aeys/a.txt`];
    const read = (path) =>
      gateway.call({ server: "s", tool: "read_text_file" }, { path }).then(textOf, ({ code }) => code);
    return Promise.all(paths.map(read));
  };
  expect(await outcomes(undefined)).toEqual(["open", "secret", "secret", "secret"]);
  const under = ["data/caf\u00e9", "data/Keys"];
  expect(await outcomes([rule("*", "deny", { when: { path: { under } } })])).toEqual([
    "open",
    "denied",
    "denied",
    "denied",
  ]);
});

test("a path through the sandbox's own HOME is judged by where it leads", async () => {
  const w = world(null);
  writeFiles(w.home, { "notes/private/a.txt": "secret", "notes/a.txt": "open" });
  const rules = [rule("run", "deny", { when: { path: { under: "~/notes/private" } } })];
  const read = async (permissions, name) => {
    w.configure({ s: scriptable({ permissions: { read: ["~/notes"], ...permissions } }) });
    const gateway = await w.approved();
    const path = `${home}/notes/${name}`;
    return gateway
      .call("mcp_s_run", { path, code: `return fs.readFileSync("${path}", "utf8")` })
      .then(textOf, ({ code }) => code);
  };
  w.configure({ s: scriptable({ permissions: { read: ["~/notes"] } }) });
  const home = await (await w.approved()).sh("echo $HOME");
  expect([
    await read({}, "private/a.txt"),
    await read({ rules }, "a.txt"),
    await read({ rules }, "private/a.txt"),
  ]).toEqual(["secret", "open", "denied"]);
});

test.each([
  [rule("a", "allow", {}), '"ask", "deny"'],
  [rule("a", "ask", { unles: { a: 1 } }), 'Did you mean "unless"?'],
  [rule("a", "ask", { when: {} }), "at least one argument"],
  [rule("a", "ask", { when: { path: { below: "a" } } }), "under"],
])("the rule %j is refused", (written, words) => {
  const { error } = parseConfig(
    "f",
    JSON.stringify({ servers: { s: scriptable({ permissions: { rules: [written] } }) } }),
  ).servers[0];
  expect(`${error.message} ${error.hint}`).toContain(words);
});

test("the prompt, the refusal and the record name the rule, and an answer for the tool does not answer the rule", async () => {
  const rules = [
    { ...OWNER, tool: "echo" },
    { ...BRANCH, tool: "echo" },
  ];
  const w = world({ s: scriptable({ permissions: { tools: { echo: "ask" }, rules } }) });
  const prompt = answering("always", "deny");
  const gateway = await w.approved({ prompt });
  const call = (args) => gateway.call("mcp_s_echo", { owner: "acme", branch: "feature", ...args });
  await call({});
  await call({});
  await failure(call({ branch: "main" }));
  expect(
    prompt.asked.map(({ text }) => text.includes("permissions.rules[1] (echo when branch is main or release/*)")),
  ).toEqual([false, true]);
  const name = "permissions.rules[0] (echo unless owner is acme)";
  expect([(await failure(call({ owner: "evil" }))).message, w.records().at(-1).rule]).toEqual([
    expect.stringContaining(name),
    name,
  ]);
  expect(await gateway.run('return server.received.filter(({ params }) => params?.name === "echo").length')).toBe("2");
});

test("call --dry-run prints the decision and sends nothing", async () => {
  const remote = await remoteServer();
  const rules = [
    { ...OWNER, tool: "ping" },
    { ...BRANCH, tool: "ping" },
  ];
  const w = world({ r: { url: remote.url, permissions: { rules } } });
  await w.approved();
  const decide = async (words) => {
    const { code, json } = await w.cli(`call r ping ${words} --dry-run --json`);
    return [code, json.decision];
  };
  expect([
    await decide("owner=acme branch=a"),
    await decide("owner=acme branch=main"),
    await decide("owner=evil"),
  ]).toEqual([
    [0, "allow"],
    [0, "ask"],
    [3, "deny"],
  ]);
  expect([remote.calls.length, w.records().filter(({ type }) => type === "call")]).toEqual([0, []]);
  expect([(await w.cli("call r ping owner=acme branch=a")).code, remote.calls.length]).toEqual([0, 1]);
});
