// A machine that 6079542 protected, opened by today's CLI.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { hasBubblewrap } from "../support/backend.js";
import { REPOSITORY } from "../support/world.js";
import { startMachine } from "./machine.mjs";
import { recordOf } from "./records.js";

test.skipIf(!hasBubblewrap)(
  "its entries are protected, keep their data and their lock, and come back with the newest token",
  async () => {
    const machine = await startMachine(REPOSITORY, recordOf("6079542", "protected"));
    onTestFinished(() => machine.stop());
    const read = (file) => readFileSync(join(machine.root, file), "utf8");
    const { code, json } = await machine.cli("status --check --json");
    expect([code, json.hostEntries.map(({ name, state }) => `${name} ${state}`)]).toEqual([
      0,
      ["notes protected", "plain protected", "installed protected"],
    ]);
    expect((await machine.cli("protect --yes --json")).json).toMatchObject({ written: false, leftAlone: [] });
    expect((await machine.cli("lock --check")).code).toBe(0);
    const kept = "code=fs.readFileSync(process.env.HOME+'/kept.txt','utf8')+process.env.API_TOKEN.length";
    expect((await machine.cli(["call", "notes", "run", kept])).stdout).toBe("kept30\n");

    await machine.cli("secret set API_TOKEN", "made-up-token-rotated-8wYc3HsF");
    await machine.cli("unprotect --yes");
    expect(JSON.parse(read("home/.claude.json")).mcpServers.notes).toMatchObject({
      command: "node",
      env: { API_TOKEN: "made-up-token-rotated-8wYc3HsF" },
    });
    expect(read("home/.codex/config.toml")).toMatch(/^# Mine.\n\[mcp_servers.plain\]\ncommand = "node"\n/);
    expect(JSON.parse(read("project/.mcp.json")).mcpServers.installed).toEqual({
      command: "npx",
      args: ["-y", "made-up-server", "tools.json"],
    });
  },
);
