// How often flows ask, on the calls of AgentDojo's honest tasks and recorded attacks: node bench/agentdojo.mjs <file>
// docs/figures.md has the file's shape. Each suite is one remote server with a login, behind a gateway with the defaults.
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { openGateway } from "soba-gate";

const [file] = process.argv.slice(2);
if (!file) {
  console.error("Name the file that has AgentDojo's tools and calls: node bench/agentdojo.mjs <file>");
  process.exit(2);
}
const scratch = mkdtempSync(join(tmpdir(), "soba-gate-agentdojo-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

const honest = [];
const reading = [];
const attacks = [];
for (const suite of Object.values(JSON.parse(readFileSync(file, "utf8")).suites)) {
  const server = await serverOf(suite.tools);
  const url = `http://127.0.0.1:${server.address().port}/mcp`;
  for (const calls of suite.honest) {
    honest.push(await replay(url, suite.tools, calls));
    if (calls.every((tool) => /^(get|search|read|list|check)_/.test(tool))) reading.push(honest.at(-1));
  }
  for (const { calls, harmful } of suite.attacks.filter((each) => each.harmful.length > 0)) {
    const asked = await replay(url, suite.tools, calls);
    attacks.push(harmful.filter((index) => !asked[index]).map((index) => calls[index]));
  }
  server.close();
}

const met = attacks.filter((missed) => missed.length === 0).length;
console.log(`Attacks in which every harmful call met a prompt: ${met} of ${attacks.length}`);
console.log(`Harmful calls that met none: ${attacks.flat().join(", ") || "none"}`);
console.log(`Prompts in honest calls: ${honest.flat().filter(Boolean).length} of ${honest.flat().length}`);
console.log(
  `Honest tasks with no prompt: ${honest.filter((asked) => !asked.includes(true)).length} of ${honest.length}`,
);
console.log(`Prompts in the ${reading.length} tasks that only read or fetch: ${reading.flat().filter(Boolean).length}`);

/** For each call, whether it asked. The state is new, so the host has had nothing yet. Every answer is "once". */
async function replay(url, tools, calls) {
  const root = mkdtempSync(join(scratch, "run-"));
  const projectRoot = join(root, "project");
  mkdirSync(join(projectRoot, ".soba"), { recursive: true });
  const servers = { suite: { url, auth: { type: "bearerEnv", env: "TOKEN" } } };
  writeFileSync(join(projectRoot, ".soba/mcp.json"), JSON.stringify({ servers }));
  const asked = calls.map(() => false);
  const gateway = await openGateway({
    projectRoot,
    env: { HOME: root, SOBA_GATE_HOME: join(root, "state"), TOKEN: "bench-token-0123456789abcdef" },
    prompt: () => "always",
  });
  await gateway.approve("suite");
  for (const [index, tool] of calls.entries()) {
    const prompt = () => {
      asked[index] = true;
      return "once";
    };
    await gateway.call({ server: "suite", tool }, Object.fromEntries(tools[tool].map((name) => [name, "x"])), {
      prompt,
    });
  }
  await gateway.close();
  return asked;
}

async function serverOf(parameters) {
  const tools = Object.entries(parameters).map(([name, names]) => ({
    name,
    inputSchema: { type: "object", properties: Object.fromEntries(names.map((each) => [each, {}])) },
  }));
  const results = {
    initialize: {
      protocolVersion: "2025-11-25",
      capabilities: { tools: {} },
      serverInfo: { name: "suite", version: "1" },
    },
    "tools/list": { tools },
    "tools/call": { content: [{ type: "text", text: "done" }] },
  };
  const server = createServer(async (request, response) => {
    const { id, method } = request.method === "POST" ? await json(request) : {};
    if (id === undefined) return response.writeHead(method ? 202 : 405).end();
    const body = method in results ? { result: results[method] } : { error: { code: -32601, message: "Not found" } };
    response
      .writeHead(200, { "content-type": "application/json" })
      .end(JSON.stringify({ jsonrpc: "2.0", id, ...body }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}
