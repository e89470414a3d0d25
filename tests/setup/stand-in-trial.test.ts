import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { certificateFor, proxyTo, web } from "../support/listeners.js";
import { backwards, local, machine, TOKEN_BACKWARDS } from "./machine.js";

/** What each server asks of its service as it starts. */
const PRELUDE = `
  const how = { header: '-H "Authorization: Bearer $TOKEN"', body: '-d "$TOKEN"' }[process.argv[2]];
  if (how) require("node:child_process").spawnSync("sh", ["-c", "curl -s -m 5 https://api.github.com/user " + how]);`;

test("protect keeps a stand-in only for a server whose service has accepted it", async () => {
  const token = createCanary("ghp_0a1b2c3d4e5f6a7b8c9d0e1f2a3b4c5d6e7f");
  const { tls, caFile } = await certificateFor("api.github.com");
  const service = await web((_request, response) => response.end("{}"), tls);
  const proxy = await proxyTo(service.port);
  const names = ["header", "body", "silent"];
  const mcpServers = Object.fromEntries(names.map((name) => [name, local(name, { env: { TOKEN: token.value } })]));
  const env = { HTTPS_PROXY: `http://127.0.0.1:${proxy.port}`, NODE_EXTRA_CA_CERTS: caFile };
  const m = machine({ "~/.cursor/mcp.json": { mcpServers }, "prelude.js": PRELUDE }, env);

  const { all } = await m.cli("protect --yes");
  expect(all).toMatch(
    /header works with a stand-in.*silent gets the real TOKEN.*api\.github\.com.*if a trial start shows/s,
  );
  const { servers } = m.parsed("~/.config/soba-gate/mcp.json");
  expect(names.filter((name) => servers[name].permissions?.secrets)).toEqual(["header"]);
  expect(readdirSync(join(m.state, "servers"))).toHaveLength(3);
  const held = async (name) => {
    const entry = m.parsed("~/.cursor/mcp.json").mcpServers[name];
    return backwards((await m.asHost(entry, { code: TOKEN_BACKWARDS, inherited: env })).text);
  };
  const [standIn, real] = await Promise.all([held("header"), held("silent")]);
  expect([standIn, real]).toEqual([expect.stringMatching(/^ghp_/), token.value]);
  token.assertAbsent(standIn);
});
