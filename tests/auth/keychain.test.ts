import { execFileSync, spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { inChunks, osKeychain, readStored, writeStored } from "../../src/auth/keychain.js";
import { createCanary } from "../../src/testing/index.js";
import { bubblewrapTest } from "../support/backend.js";
import { memoryStore, privateKeyring } from "../support/keyring.js";
import { CLI, failure, scriptable, world } from "../support/world.js";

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

const AWKWARD = '-----BEGIN-----\r\n a\\s\\\\ "é" \t\n[keyring]\n';

test("a passwordless keyring survives restarts with any secret in it", async () => {
  const { store, raw, restart } = await privateKeyring({ passwordless: true });
  raw("neighbour", "setPassword", "theirs");
  await writeStored(store, "ours", { value: AWKWARD });
  await restart();
  await restart();
  expect([(await readStored(store, "ours")).value, raw("neighbour", "getPassword")]).toEqual([AWKWARD, "theirs"]);
});

test("items of the first format are read, and those that could break a keyring are stored again", async () => {
  const { store, raw } = await privateKeyring();
  const items = [
    ['{"version":1,"value":"token"}', "token"],
    [JSON.stringify({ version: 1, value: AWKWARD }), AWKWARD],
    // As a passwordless keyring gives it back after one restart.
    ['{"version":1,"value":"one\ntwo"}', "one\ntwo"],
  ];
  for (const [text, value] of items) {
    raw("old", "setPassword", text);
    expect((await readStored(store, "old")).value).toBe(value);
    expect(raw("old", "getPassword")).not.toMatch(/[\\\n]/);
    expect((await readStored(store, "old")).value).toBe(value);
  }
});

test("a damaged or newer item is an error that does not quote it", async () => {
  const store = memoryStore();
  for (const text of ['{"version":1,"value":hunter2}', "v3:hunter2"]) {
    await store.set("key", text);
    const { code, message } = await failure(readStored(store, "key"));
    expect([code, message.includes("hunter2")]).toEqual(["keychain_unavailable", false]);
  }
});

test("the bus is found without its variable, and where there is none the advice names it", async () => {
  const { home } = await privateKeyring();
  expect(await osKeychain({ HOME: home, XDG_RUNTIME_DIR: home }).get("ready")).toBe("yes");
  expect((await failure(osKeychain({ HOME: home }).get("ready"))).hint).toContain("DBUS_SESSION_BUS_ADDRESS");
});

bubblewrapTest("with no variable at all the account's own bus is used, but not from another HOME", async () => {
  const { home } = await privateKeyring();
  const w = world(SERVERS);
  // In this mount namespace, the account's bus is the test's.
  const mounts = ["--dev-bind", "/", "/", "--tmpfs", "/run", "--bind", home, `/run/user/${process.getuid()}`];
  const exitCode = (HOME) =>
    spawnSync("bwrap", [...mounts, process.execPath, CLI, "secret", "set", "STORED"], {
      cwd: w.project,
      env: { ...w.env, HOME, XDG_CONFIG_HOME: w.home },
      input: "value",
    }).status;
  expect([exitCode(undefined), exitCode(w.home)]).toEqual([0, 6]);
});
