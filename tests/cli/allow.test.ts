// Grants that are taken back, and grants of the user's own server for one project.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeFiles } from "../support/scratch.js";
import { scriptable, world } from "../support/world.js";

const reading = (path) => `return fs.readFileSync(${JSON.stringify(path)}, "utf8")`;

test("allow --remove takes a grant back, asks nobody, and leaves the server approved", async () => {
  const w = world({ s: scriptable({ permissions: { read: ["~/a", "~/b"], unixSockets: true } }) });
  writeFiles(w.home, { "a/x": "a", "b/x": "b" });
  const seen = async ({ run }) => Promise.all(["a", "b"].map((name) => run(reading(join(w.home, name, "x")))));
  expect(await seen(await w.approved())).toEqual(["a", "b"]);
  expect((await w.cli("allow s --remove --read ~/a --unix-sockets")).code).toBe(0);
  expect(await seen(await w.open())).toEqual([expect.stringMatching(/ENOENT|EACCES/), "b"]);
  expect(JSON.parse(readFileSync(w.config, "utf8")).servers.s.permissions).toEqual({ read: ["~/b"] });
  expect(await w.cli("allow s --remove --read ~/a")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no such grant"),
  });
});

test("taking the last host from a dangerous server does not give it every host, and an always goes too", async () => {
  const w = world({
    s: scriptable({ trustMode: "dangerous", permissions: { network: ["a.example"] } }),
    n: scriptable(),
  });
  const { full } = await w.approved();
  const { approvals, config } = full.fleet.get("n");
  await approvals.answers.memoryOf("network b.example", approvals.require(config)).keep("always");
  await w.cli("allow s --remove --network a.example");
  expect((await w.cli("explain s --json")).json).toMatchObject({
    approved: true,
    network: [],
    otherPublicHosts: expect.not.stringMatching("allow"),
  });
  expect((await w.cli("explain n")).stdout).toContain("b.example");
  await w.cli("allow n --remove --network b.example");
  expect((await w.cli("explain n")).stdout).not.toContain("b.example");
});

test("with --project, the user's server gets a grant there alone, under its one approval", async () => {
  const w = world(null);
  const [script, other] = [join(w.home, "tools/scriptable.mjs"), join(w.root, "other")];
  writeFiles(w.home, {
    "tools/scriptable.mjs": readFileSync(join(w.project, "scriptable.mjs"), "utf8"),
    "notes/x": "a note",
    ".config/soba-gate/mcp.json": JSON.stringify({ servers: { s: { command: "node", args: [script] } } }),
  });
  mkdirSync(other);
  await w.cli("approve --yes");
  const seenIn = async (projectRoot) =>
    (await w.open({ projectRoot, user: true })).run(reading(join(w.home, "notes/x")));
  const hidden = expect.stringMatching(/ENOENT|EACCES/);
  expect((await w.cli("--project . allow s --read ~/notes --yes")).stdout).toContain(`${w.project} alone`);
  expect([await seenIn(w.project), await seenIn(other)]).toEqual(["a note", hidden]);
  await w.cli("--project . allow s --remove --read ~/notes");
  expect(await seenIn(w.project)).toEqual(hidden);
});
