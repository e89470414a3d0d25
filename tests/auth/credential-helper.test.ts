import { execFileSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { blocksOf } from "../support/manual.js";
import { writeFiles } from "../support/scratch.js";
import { scriptable, world } from "../support/world.js";

const SERVERS = { s: scriptable({ env: { VALUE: "${ENV:STORED}" } }) };

function helped(credentialHelper) {
  const w = world(SERVERS);
  writeFiles(w.home, { ".config/soba-gate/mcp.json": JSON.stringify({ credentialHelper }) });
  return w;
}

test("the manual's recipe for pass keeps a secret, with no keychain", async () => {
  const canary = createCanary();
  const w = helped(["sh", "~/helper"]);
  writeFiles(w.home, { helper: blocksOf("docs/how-to.md", "bash").find((text) => text.includes("pass insert")) });
  const run = (command, ...args) => execFileSync(command, args, { env: w.env, stdio: "ignore" });
  onTestFinished(() => void run("gpgconf", "--kill", "all"));
  run("gpg", "--batch", "--passphrase", "", "--quick-generate-key", "test@example.com", "future-default", "default");
  run("pass", "init", "test@example.com");

  await w.cli("approve --yes");
  expect((await w.cli("secret set STORED", { input: canary.value })).code).toBe(0);
  const length = ["call", "s", "run", "code=return process.env.VALUE.length"];
  expect((await w.cli(length)).stdout).toBe(`${canary.value.length}\n`);
  expect((await w.cli("doctor")).stdout).toContain("keychain: ok");
  canary.assertAbsentFromFiles(w.state, join(w.home, ".password-store"));
  expect([(await w.cli("secret unset STORED")).code, (await w.cli(length)).code]).toEqual([0, 2]);
});

test.each([
  [["no-such-helper"], "ENOENT"],
  [["sh", "-c", "cat >&2; echo locked >&2; exit 3"], "locked"],
  [["true"], "did not give back"],
])("the helper %j is a failure, which does not show the secret", async (command, cause) => {
  const canary = createCanary();
  const w = helped(command);
  const { code, all } = await w.cli("secret set STORED", { input: canary.value });
  expect([code, all, (await w.cli("secret list --json")).json]).toEqual([
    6,
    expect.stringContaining(cause),
    { secrets: [] },
  ]);
  canary.assertAbsent(all);
});

test("a project can neither name a helper nor supply its program", async () => {
  const w = world(SERVERS, { "bin/helper": '#!/bin/sh\ntouch "$HOME/ran"' });
  const program = join(w.project, "bin/helper");
  chmodSync(program, 0o755);
  const ran = async (credentialHelper) => {
    writeFiles(w.home, { ".config/soba-gate/mcp.json": JSON.stringify({ credentialHelper }) });
    await w.cli("secret set STORED", { input: "value", env: { PATH: `${w.project}/bin:${w.env.PATH}` } });
    return existsSync(join(w.home, "ran"));
  };
  w.configure(SERVERS, { credentialHelper: [program] });
  expect((await w.cli("status")).all).toContain("ignored in a project");
  expect([await ran(undefined), await ran(["helper"]), await ran([program])]).toEqual([false, false, true]);
});
