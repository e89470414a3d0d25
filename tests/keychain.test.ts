import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { inChunks } from "../src/auth/keychain.js";
import { createCanary } from "../src/testing/index.js";
import { memoryStore, privateKeyring } from "./support/keyring.js";
import { scriptable, world } from "./support/world.js";

const SERVERS = { s: scriptable({ env: { VALUE: "${ENV:STORED}" } }) };
const LENGTH = ["call", "s", "run", "code=return process.env.VALUE.length"];

test("a secret is stored for one project, reaches its server, and is masked on the way back", async () => {
  const keyring = await privateKeyring();
  const canary = createCanary();
  const w = world(SERVERS, {}, keyring.variables);
  const other = world(SERVERS, {}, { ...keyring.variables, SOBA_GATE_HOME: w.state });
  for (const each of [w, other]) await each.cli("approve --yes");
  await w.cli("secret set STORED", { input: `\ufeff${canary.value}\r\n` });
  expect((await w.cli(LENGTH)).stdout).toBe(`${canary.value.length}\n`);
  expect((await w.cli(LENGTH, { env: { STORED: "" } })).stdout).toBe("0\n");
  expect((await w.cli(["call", "s", "run", "code=return process.env.VALUE"])).stdout).toBe("[REDACTED]\n");
  expect([(await w.cli("secret list --json")).json, (await other.cli(LENGTH)).code]).toEqual([
    { secrets: ["STORED"] },
    2,
  ]);
  canary.assertAbsentFromFiles(w.root);
  expect((await w.cli("doctor")).stdout).toContain("keychain: ok");
  await w.cli("secret unset STORED");
  expect(await w.cli(LENGTH)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Required environment variable STORED is not set."),
  });
});

test.each([
  ["absent", ({ daemon }) => daemon.kill("SIGKILL")],
  ["stalled", ({ daemon }) => daemon.kill("SIGSTOP")],
  [
    "locked",
    ({ env }) =>
      execFileSync(
        "dbus-send",
        [
          "--session",
          "--print-reply",
          "--dest=org.freedesktop.secrets",
          "/org/freedesktop/secrets",
          "org.freedesktop.Secret.Service.Lock",
          "array:objpath:/org/freedesktop/secrets/collection/login",
        ],
        { env },
      ),
  ],
])("a keychain that is %s is exit 6, and nothing is written instead", async (_name, spoil) => {
  const keyring = await privateKeyring();
  const canary = createCanary();
  const w = world(SERVERS, {}, keyring.variables);
  await w.cli("approve --yes");
  expect((await w.cli("secret set STORED", { input: "earlier" })).code).toBe(0);
  spoil(keyring);
  const [storing, reading] = await Promise.all([w.cli("secret set STORED", { input: canary.value }), w.cli(LENGTH)]);
  expect([storing.code, reading.code, storing.stderr]).toEqual([6, 6, expect.stringContaining("Unlock your keyring")]);
  canary.assertAbsentFromFiles(w.root, keyring.home);
});

test("a value that is given as an argument is refused, and not quoted back", async () => {
  const canary = createCanary();
  for (const command of [`secret set NAME ${canary.value}`, `secret set NAME=${canary.value}`]) {
    const { code, all } = await world().cli(command);
    expect(code).toBe(2);
    canary.assertAbsent(all);
  }
});

test("a store with small entries holds a long value, and leaves no part behind", async () => {
  const small = memoryStore();
  const store = inChunks(small, 10);
  for (const value of ["a".repeat(35), "b".repeat(12)]) {
    await store.set("key", value);
    expect([await store.get("key"), small.entries.size]).toEqual([value, 1 + Math.ceil(value.length / 10)]);
  }
  await store.delete("key");
  expect(small.entries.size).toBe(0);
});
