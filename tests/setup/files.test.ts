// A host's file as a file: its copies, its links, its owner, and the host that writes it too.
import { chownSync, existsSync, linkSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { changeHostFile } from "../../src/setup/entries/editing.js";
import { ForeignFile } from "../../src/setup/import/foreign.js";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { scratch } from "../support/scratch.js";
import { local, machine } from "./machine.js";

test("a moved token is taken out of backups, a killed run's file and a hard link's twin, also on a later run", async () => {
  const keyring = await privateKeyring();
  const token = createCanary();
  const held = { numStartups: 3, mcpServers: { a: local("a", { env: { TOKEN: token.value } }) } };
  const [backup, temporary] = ["~/.claude/backups/.claude.json.backup.1", "~/.claude.json.0123456789ab.tmp"];
  const m = machine({ "~/.claude.json": held, [backup]: held, [temporary]: held }, keyring.variables);
  linkSync(m.pathOf("~/.claude.json"), m.pathOf("~/twin.json"));
  await m.cli("protect --yes");
  token.assertAbsentFromFiles(m.root);
  expect([m.parsed(backup).numStartups, existsSync(m.pathOf(temporary)), m.read("~/twin.json")]).toEqual([
    3,
    false,
    m.read("~/.claude.json"),
  ]);

  m.put(backup, held);
  const unasked = await m.cli("protect --json");
  expect([unasked.json.lingering, m.read(backup).includes(token.value)]).toEqual([
    [{ file: m.pathOf(backup), token: "TOKEN" }],
    true,
  ]);
  await m.cli("protect --yes");
  token.assertAbsentFromFiles(m.root);
});

test.runIf(process.getuid() === 0)("root leaves a file to its owner", async () => {
  const m = machine({ "~/.cursor/mcp.json": { mcpServers: { a: local("a") } } });
  const file = m.pathOf("~/.cursor/mcp.json");
  chownSync(file, 1234, 5678);
  for (const command of ["protect", "unprotect"]) {
    const { ino } = statSync(file);
    await m.cli(`${command} --yes`);
    expect(statSync(file)).toMatchObject({ uid: 1234, gid: 5678, ino: expect.toSatisfy((now) => now !== ino) });
  }
});

test("a host's save during the change is kept, also when it is caught half way", async () => {
  const file = join(scratch({ "host.json": '{"saves":0}' }), "host.json");
  const saves = ['{"saves":1}', '{"sav'];
  await changeHostFile(file, async (now) => {
    const save = saves.shift();
    if (save) writeFileSync(file, save);
    if (save === '{"sav') setTimeout(() => writeFileSync(file, '{"saves":2}'), 200);
    return new ForeignFile(file, JSON.stringify({ ...now.root, ours: true }));
  });
  expect(JSON.parse(readFileSync(file, "utf8"))).toEqual({ saves: 2, ours: true });
});

test("a file that is never at rest is left to its host", async () => {
  const file = join(scratch({ "host.json": "{}" }), "host.json");
  let saves = 0;
  const changing = changeHostFile(file, async () => {
    writeFileSync(file, `{"saves":${++saves}}`);
    return new ForeignFile(file, '{"ours":true}');
  });
  await expect(changing).rejects.toThrow("changed meanwhile");
  expect(readFileSync(file, "utf8")).toBe(`{"saves":${saves}}`);
});

test("a file of 20 MB is protected within a small heap", async () => {
  const history = Array.from({ length: 140_000 }, (_, at) => ({ display: `${at} ${"word ".repeat(14)}`, pasted: {} }));
  const mcpServers = Object.fromEntries([..."abcdefgh"].map((name) => [name, local(name)]));
  const m = machine({ "~/.claude.json": { projects: { "/elsewhere": { history } }, mcpServers } });
  expect(m.read("~/.claude.json").length).toBeGreaterThan(20_000_000);
  const { json } = await m.cli("protect --yes --json", { env: { NODE_OPTIONS: "--max-old-space-size=300" } });
  expect(json.protected).toHaveLength(8);
});
