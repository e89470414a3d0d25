// An approval on terms 1, stored as 0.1.0 stored it.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { propose } from "../../src/gate/approval/proposal.js";
import { termLines } from "../../src/gate/approval/terms.js";
import { digestOnFirstTerms } from "../../src/migrations/approvals.js";
import { createCanary } from "../../src/testing/index.js";
import { writeFiles } from "../support/scratch.js";
import { scriptable, world } from "../support/world.js";

async function approvedLongAgo(w, withheld = []) {
  const { config, project, directory } = (await w.open()).full.fleet.get("s");
  const { terms, underLandlock } = propose(config, project, { withheld });
  const lines = [...termLines(terms), "timeoutMs: 30000", "maxOutputBytes: 1048576"];
  const approval = { digest: digestOnFirstTerms(terms), unsandboxed: false, underLandlock, terms: lines };
  const file = join(directory, "consent.json");
  writeFiles(w.state, { [file]: JSON.stringify({ version: 1, project: w.project, approval }) });
  return () => JSON.parse(readFileSync(join(w.state, file), "utf8")).approval;
}

test("it hides nested secrets, and so do the approvals that allow and a worktree make from it", async () => {
  const canary = createCanary();
  const w = world({ s: scriptable() }, { "apps/web/.env": canary.value, "deploy/id_rsa": canary.value });
  await approvedLongAgo(w);
  const tree = join(w.root, "tree");
  await w.outside(
    `git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && git worktree add -q ${tree}`,
  );
  const reading = "cat apps/web/.env deploy/id_rsa; echo ran";
  expect(await w.outside(reading)).toBe(`${canary.value}${canary.value}ran`);

  const seen = [await (await w.open()).sh(reading)];
  expect((await w.cli("approve s --yes", { cwd: tree })).stderr).toContain("in this worktree too");
  seen.push(await (await w.open({ projectRoot: tree })).sh(reading));
  await w.cli("allow s --network a.example --yes");
  seen.push(await (await w.open()).sh(reading));
  expect(seen).toEqual(
    Array(3).fill(expect.stringMatching(/^# soba-gate hides this file.*\nran\n.*id_rsa: Permission denied/)),
  );
  canary.assertAbsent(seen);
});

test("it gains nothing, also through allow, until approve has shown the rest", async () => {
  const w = world({ s: scriptable({ trustMode: "dangerous" }) });
  const stored = await approvedLongAgo(w);
  const explained = async () => (await (await w.open()).explain("s")).text;
  const narrow = /approved[\s\S]*any public host, on ports 80, 443/;
  expect(await explained()).toMatch(narrow);
  expect(await explained()).not.toContain("your agent's model");

  await w.cli(`allow s --read ${w.home}/notes --yes`);
  expect(stored()).toMatchObject({
    termsVersion: 2,
    withheld: ["sampling", "unusualPorts", "repository", "outsidePackages"],
  });
  const declined = await w.cli("approve s");
  expect([declined.code, declined.stderr]).toEqual([
    0,
    expect.stringMatching(/- Network: any public host, on ports[\s\S]*\+ Sampling/),
  ]);
  expect(await explained()).toMatch(narrow);
  await w.cli("approve s --yes");
  expect([stored().withheld, await explained()]).toEqual([
    undefined,
    expect.stringMatching(/Network +any public host\n/),
  ]);
});

test("it reads no repository outside the project, where a new approval does", async () => {
  const w = world();
  const commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a";
  await w.outside(
    `git init -q ../main; cd ../main; ${commit}; git worktree add -q ../tree; mv ../tree/.git ../project; git worktree repair ../project`,
  );
  await approvedLongAgo(w);
  const head = `cat ${w.root}/main/.git/HEAD`;
  expect(await (await w.open()).sh(head)).not.toContain("ref:");
  expect(await (await w.approved()).sh(head)).toContain("ref:");
});

test("a command that ran as an ordinary program is not turned into an install", async () => {
  const w = world({ s: { command: "pnpm", args: ["dlx", "server"] } });
  writeFiles(w.root, { "bin/placeholder": "" });
  writeFileSync(join(w.root, "bin/pnpm"), `#!/bin/sh\nexec ${process.execPath} scriptable.mjs\n`, { mode: 0o755 });
  w.env.PATH = `${w.root}/bin:${w.env.PATH}`;
  expect((await w.cli("approve s")).stderr).toContain("a package registry");
  await approvedLongAgo(w, ["install"]);
  expect(await (await w.open()).run("return 1")).toBe("1");
});

test("a change to the entry voids it, and is all that approve shows as changed", async () => {
  const w = world();
  await approvedLongAgo(w);
  w.configure({ s: scriptable({ env: { MODE: "fast" } }) });
  expect((await w.cli("call s echo")).code).toBe(3);
  expect((await w.cli("approve s")).stderr.match(/[-+] [\w.]+: .*/g)).toEqual(["- env: {}", '+ env.MODE: "fast"']);
});
