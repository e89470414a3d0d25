// What a person sees of `protect`, here and on a system with no sandbox.
import { chmodSync } from "node:fs";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { privateKeyring } from "../support/keyring.js";
import { inTerminal, KEYS } from "../support/terminal.js";
import { backwards, local, machine, TOKEN_BACKWARDS } from "./machine.js";

const CURSOR = "~/.cursor/mcp.json";

test("twelve servers fit 40 lines, with details on request and a list to untick", async () => {
  const names = Array.from({ length: 12 }, (_, at) => `server-${at}`);
  const mcpServers = Object.fromEntries(
    names.map((name) => [name, local(name, { args: ["SCRIPT", `PROJECT/../home/${name}`] })]),
  );
  const m = machine({ [CURSOR]: { mcpServers }, ...Object.fromEntries(names.map((name) => [`~/${name}/a`, ""])) });
  const terminal = inTerminal(m, "protect", { rows: 40, env: { TERM: "xterm-256color" } });
  await terminal.sees("Show the details");
  expect(terminal.all.split("\n").length).toBeLessThanOrEqual(40);
  expect(terminal.all).toContain("\x1b[32msandbox");
  expect(terminal.all).toContain("may write ~/server-11");
  terminal.type(KEYS.up + KEYS.enter);
  await terminal.sees("Runs");
  await terminal.sees("Let me choose");
  terminal.type(KEYS.down.repeat(2) + KEYS.enter);
  await terminal.sees("server-11 (Cursor)");
  terminal.type(` ${KEYS.enter}`);
  await terminal.sees("of 11 done");
  await terminal.sees("Protected 11 servers");
  expect(await m.states()).toEqual(
    Object.fromEntries(names.map((name, at) => [name, at ? "protected" : "unprotected"])),
  );
});

test("a stray Enter changes nothing", async () => {
  const m = machine({ [CURSOR]: { mcpServers: { a: local("a") } } });
  const before = m.texts();
  const terminal = inTerminal(m, "protect");
  await terminal.sees("Show the details");
  terminal.type(KEYS.enter);
  await terminal.sees("Nothing was changed");
  expect(m.texts()).toEqual(before);
});

test("a name that another run took while this one waited for its answer is not given a second token", async () => {
  const keyring = await privateKeyring();
  const [mine, theirs] = [createCanary().value, createCanary().value];
  const holding = (name, TOKEN) => ({ mcpServers: { [name]: local(name, { env: { TOKEN } }) } });
  const m = machine({ [CURSOR]: holding("a", mine), "~/.claude.json": holding("b", theirs) }, keyring.variables);
  const terminal = inTerminal(m, "protect --host cursor");
  await terminal.sees("Show the details");
  await m.cli("protect --yes --host claude-code");
  terminal.type(KEYS.down + KEYS.enter);
  await terminal.sees("stored meanwhile");
  expect((await m.asHost(m.parsed("~/.claude.json").mcpServers.b, { code: TOKEN_BACKWARDS })).text).toBe(
    backwards(theirs),
  );
});

/** Only the name of the system is imitated. */
function on(platform, files) {
  const m = machine({
    ...files,
    "~/platform.cjs": `Object.defineProperty(process, "platform", { value: "${platform}" });`,
  });
  m.env.NODE_OPTIONS = `--require ${m.pathOf("~/platform.cjs")}`;
  return m;
}

test("on macOS one question puts the servers behind the gate, and nothing speaks of a sandbox or of protection", async () => {
  const file = "~/Library/Application Support/Claude/claude_desktop_config.json";
  const m = on("darwin", { [file]: { mcpServers: { a: local("a") } } });
  const terminal = inTerminal(m, "protect");
  await terminal.sees("Show the details");
  terminal.type(KEYS.down + KEYS.enter);
  await terminal.exited;
  const said = [terminal.all, (await m.cli("status")).all, (await m.cli("protect --details")).all].join();
  expect(said).toContain("still with all your files and network: 1 server");
  expect(said).not.toMatch(/sandbox|\bprotected/i);
  expect((await m.asHost(m.parsed(file).mcpServers.a, { inherited: { NODE_OPTIONS: m.env.NODE_OPTIONS } })).text).toBe(
    "1",
  );
});

test("on Windows the MSIX build's file is found, and npx.cmd is started through cmd.exe", async () => {
  const m = on("win32", {
    "~/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json": {
      mcpServers: { a: { command: "npx", args: ["-y", "a", "b&c"] } },
    },
    "~/bin/npx": "#!/bin/sh\nexit 1",
    "~/bin/npx.cmd": "@echo off",
    "~/bin/cmd.exe": '#!/bin/sh\nprintf %s "$*" > PROJECT/line\nexec node SCRIPT',
  });
  for (const name of ["npx", "npx.cmd", "cmd.exe"]) chmodSync(m.pathOf(`~/bin/${name}`), 0o755);
  Object.assign(m.env, { PATH: `${m.pathOf("~/bin")}:${m.env.PATH}`, comspec: m.pathOf("~/bin/cmd.exe") });
  expect((await m.cli("protect --yes --json")).json.protected).toMatchObject([{ name: "a" }]);
  expect(m.read("line")).toMatch(/\/c .*npx\.cmd/);
});
