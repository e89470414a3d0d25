import { readFileSync } from "node:fs";
import fc from "fast-check";
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { edited } from "../../src/setup/entries/editing.js";
import { restored, rewritten } from "../../src/setup/entries/rewrite.js";
import { ForeignFile } from "../../src/setup/import/foreign.js";
import { world } from "../support/world.js";

const OURS = { command: "gate", args: ["serve", "a"] };

function roundTrip(name, text, edit = (same) => same) {
  const foreign = new ForeignFile(name, text);
  const { path } = foreign.servers.find((server) => server.name === "a");
  const { next, undos } = rewriteAll(foreign, [path]);
  return { during: next.text, back: restoreAll(new ForeignFile(name, edit(next.text)), undos).text };
}

function rewriteAll(foreign, paths) {
  const undos = [];
  const edits = paths.map((path) => ({
    path,
    apply(piece, at) {
      const { next, undo } = rewritten(piece, at, OURS);
      undos.push([path, JSON.parse(JSON.stringify(undo))]);
      return next;
    },
  }));
  return { next: edited(foreign, edits), undos };
}

const restoreAll = (foreign, undos) =>
  edited(
    foreign,
    undos
      .toReversed()
      .map(([path, undo]) => ({ path, reach: undo.after.length, apply: (piece, at) => restored(piece, at, undo) })),
  );

const JSONC = `{
  // Mine.
  "mcpServers": {
    "a": {
      "disabled": false,
      "command": "npx", // why
      "env": {
        // "OLD": "x",
        "URL": "http://a/*b*/"
      },
      "alwaysAllow": ["x"],
      "args": ["-y", "a"]
    },
    "b": { "command": "b" },
  }
}`;

const TOML = `model = """
[mcp_servers.a]
command = "not this"
"""
when = 1979-05-27 07:32:00Z

[mcp_servers.a] # mine
command = 'npx'
args = [
  "-y", # why
  "a#]",
]
startup_timeout_sec = 20

[mcp_servers.b]
command = "b"

[mcp_servers.a.env]
TOKEN = "t"
`;

test.each([
  [
    "x.json",
    JSONC,
    JSONC.replace(
      /"command": "npx".*"a"\]/s,
      '"command": "gate",\n      "args": ["serve", "a"], // why\n      // "OLD": "x",\n      "alwaysAllow": ["x"]',
    ),
  ],
  [
    "x.json",
    '{"servers":{"a":{"type":"http","url":"u","x":1,"headers":{}}}}',
    '{"servers":{"a":{"command": "gate", "args": ["serve", "a"],"x":1}}}',
  ],
  [
    "x.toml",
    TOML,
    TOML.replace(/command = 'npx'.*?\n\]/s, 'command = "gate"\nargs = ["serve", "a"]\n# why').replace(
      /\[mcp_servers.a.env.*/s,
      "",
    ),
  ],
  [
    "x.toml",
    '[mcp_servers]\na = { enabled = true, command = "x", env = { A = "b" } } # c\n',
    '[mcp_servers]\na = { enabled = true, command = "gate", args = ["serve", "a"] } # c\n',
  ],
  [
    "x.toml",
    'mcp_servers."a".url = "u"\nmcp_servers.a.oauth.client_id = "c"\nb = [[1], { c = 2 }]\n[[d]]\n',
    'mcp_servers.a.command = "gate"\nmcp_servers.a.args = ["serve", "a"]\nb = [[1], { c = 2 }]\n[[d]]\n',
  ],
  ["x.toml", '[mcp_servers.a.env]\nA = "b"\n', '[mcp_servers.a]\ncommand = "gate"\nargs = ["serve", "a"]\n'],
  [
    "x.toml",
    '[mcp_servers.a]\nenabled = true\n[mcp_servers.a.env]\nA = "b"\n',
    '[mcp_servers.a]\ncommand = "gate"\nargs = ["serve", "a"]\nenabled = true\n',
  ],
])("in %s only what launches changes, and the same bytes come back (%#)", (name, text, during) => {
  const saved = [
    (same) => same,
    (each) => `\ufeff${each.replaceAll("\n", "\r\n")}`,
    (each) => each.replaceAll("  ", "\t"),
  ];
  for (const save of saved) expect(roundTrip(name, save(text))).toEqual({ during: save(during), back: save(text) });
});

test.each([
  ["x.json", JSONC, (text) => text.replace("// Mine.", '"theme": 1,').replace('"b" }', '"c" }')],
  ["x.toml", TOML, (text) => `# Later.\n${text}\n[other]\nx = 1\n`],
])("in %s a later edit elsewhere is kept, byte for byte", (name, text, edit) => {
  expect(roundTrip(name, text, edit).back).toBe(edit(text));
});

test("later edits inside the entry are kept, also after the host has laid the file out anew", () => {
  const { back } = roundTrip("x.json", JSONC, (text) => {
    const { root } = new ForeignFile("x.json", text);
    Object.assign(root.mcpServers.a, { disabled: true, env: { DEBUG: "1" } });
    return JSON.stringify(root, null, 4);
  });
  expect(JSON.parse(back).mcpServers.a).toEqual({
    ...{ disabled: true, alwaysAllow: ["x"], command: "npx", args: ["-y", "a"] },
    env: { URL: "http://a/*b*/", DEBUG: "1" },
  });
});

test("a key added at the end of a TOML entry does not land in its table of variables", () => {
  const text = '[mcp_servers.a]\ncommand = "x"\n[mcp_servers.a.env]\nT = "t"\n';
  const { back } = roundTrip("x.toml", text, (during) => `${during}enabled = false\n`);
  expect(new ForeignFile("x.toml", back).root.mcp_servers.a).toEqual({ command: "x", env: { T: "t" }, enabled: false });
});

test("TOML entries whose tables lie among each other are all rewritten, and all come back", () => {
  const foreign = new ForeignFile("x.toml", TOML);
  const { next, undos } = rewriteAll(
    foreign,
    foreign.servers.map(({ path }) => path),
  );
  expect(next.root.mcp_servers).toEqual({ a: { ...OURS, startup_timeout_sec: 20 }, b: OURS });
  expect(restoreAll(next, undos).root).toEqual(foreign.root);
});

test("an unquoted number keeps its digits, and a timeout that is no number is refused", async () => {
  const entries =
    '"a": { "command": "a", "args": [1.10], "env": { "ID": 1234567890123456789 }, "timeout": 9e3 }, "b": { "command": "b", "timeout": "n/a" }';
  const w = world(null, { "host.json": `{ "mcpServers": { ${entries} } }` });
  expect((await w.cli("import host.json --yes")).all).toContain('"timeout" is not a number');
  expect(JSON.parse(readFileSync(w.config, "utf8")).servers).toEqual({
    a: { command: "a", args: ["1.10"], env: { ID: "1234567890123456789" }, timeoutMs: 9000 },
  });
});

test("any entry, in any order of keys, comes back as it was", () => {
  const word = fc.string({ unit: fc.constantFrom(..."a \"'\\#/*,[]{}=\né😀$&"), maxLength: 6 });
  const entry = fc
    .record(
      {
        command: word,
        args: fc.array(word),
        env: fc.dictionary(word, word, { noNullPrototype: true }),
        timeout: fc.nat(),
        note: word,
      },
      { requiredKeys: ["command"] },
    )
    .chain((fields) => fc.shuffledSubarray(Object.entries(fields), { minLength: Object.keys(fields).length }))
    .map(Object.fromEntries);
  fc.assert(
    fc.property(entry, entry, fc.nat(2), (a, b, indent) => {
      const root = { mcp_servers: { a, b } };
      for (const [name, text] of [
        ["x.json", JSON.stringify(root, null, indent)],
        ["x.toml", stringify(root)],
      ]) {
        expect(roundTrip(name, text).back).toBe(text);
        const foreign = new ForeignFile(name, text);
        const { next, undos } = rewriteAll(
          foreign,
          foreign.servers.map(({ path }) => path),
        );
        expect(next.servers.map(({ fields }) => fields.command)).toEqual(["gate", "gate"]);
        expect(restoreAll(next, undos).text).toBe(text);
      }
    }),
    { numRuns: 150 },
  );
});

test.each([
  ["a", '{ "servers": {\n  // A.\n  /* inner */\n  // after\n  "b": { "command": "b" }\n} }'],
  ["b", '{ "servers": {\n  // A.\n  "a": { "command": /* inner */ "a" } // after\n} }'],
])("remove %s takes the entry and its approval, and leaves the comments", async (id, expected) => {
  const text =
    '{ "servers": {\n  // A.\n  "a": { "command": /* inner */ "a" }, // after\n  "b": { "command": "b" }\n} }';
  const w = world(null, { ".soba/mcp.json": text });
  const gateway = await w.approved();
  expect((await w.cli(`remove ${id}`)).code).toBe(0);
  expect(readFileSync(w.config, "utf8")).toBe(expected);
  w.write({ ".soba/mcp.json": text });
  await expect(gateway.full.start(id)).rejects.toMatchObject({ code: "not_approved" });
});
