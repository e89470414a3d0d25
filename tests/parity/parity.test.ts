// What a server answers directly, it answers through the library and through `serve`.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { FROM_GATEWAY, FROM_HOST, FROM_SERVER } from "../../src/policy/operations.js";
import { read } from "../support/manual.js";
import { CLI } from "../support/world.js";
import { applied, compare } from "./compare.js";
import { DIFFERENCES } from "./differences.js";
import { OPERATIONS, OPERATIONS_IN_TURN } from "./operations.js";
import { EVERYTHING, GATED_ROUTES, OWN_PEERS, openRoutes } from "./routes.js";
import { SCRIPT, SCRIPT_IN_TURN } from "./script.js";

vi.setConfig({ maxConcurrency: 16 });

let routes: Awaited<ReturnType<typeof openRoutes>>;
beforeAll(async () => {
  routes = await openRoutes([...OWN_PEERS, ...EVERYTHING, "filesystem"]);
});
afterAll(() => routes?.close());

test.concurrent("server-everything's 6 s operation, over HTTP through the CLI", async ({ expect }) => {
  const { stdout } = await routes.spare.cli(
    "call",
    "everything_http",
    "trigger-long-running-operation",
    "duration=6",
    "steps=1",
  );
  expect(stdout).toBe("Long running operation completed. Duration: 6 seconds, Steps: 1.\n");
});

for (const step of [...SCRIPT, ...OPERATIONS])
  test.concurrent(step.name, ({ expect }) => compare(step, routes, expect));
for (const step of [...OPERATIONS_IN_TURN, ...SCRIPT_IN_TURN])
  test(step.name, ({ expect }) => compare(step, routes, expect));

test("serve runs no call that a server on the SDK would not", async () => {
  const { cwd, env, servers } = routes.spare;
  const callsRunBy = async (args) => {
    const child = spawn(process.execPath, args, { cwd, env, stdio: ["pipe", "pipe", "ignore"] });
    onTestFinished(() => void child.kill());
    const lines = createInterface({ input: child.stdout });
    const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
    const call = { jsonrpc: "2.0", method: "tools/call", params: { name: "echo", arguments: { message: "hi" } } };
    const slowCall = {
      ...call,
      params: { name: "trigger-long-running-operation", arguments: { duration: 0.3, steps: 1 } },
    };
    const clientInfo = { name: "parity", version: "1" };
    send({
      jsonrpc: "2.0",
      id: "open",
      method: "initialize",
      params: { protocolVersion: "2025-11-25", capabilities: {}, clientInfo },
    });
    const run = [];
    for await (const line of lines) {
      const { id, result } = JSON.parse(line);
      if (result?.content?.[0].text === "Echo: hi") run.push(id);
      if (id === "open") {
        send({ jsonrpc: "2.0", method: "notifications/initialized" });
        send({ ...call, id: "valid" });
      }
      if (id === "valid") {
        send({ ...call, id: "no version", jsonrpc: undefined });
        send({ ...call, id: "another version", jsonrpc: "1.0" });
        send({ ...call, id: null });
        send({ ...call, id: 1.5 });
        send({ ...call, id: "another member", more: true });
        send({ ...call, id: "_meta that is text", params: { ...call.params, _meta: "text" } });
        send({ ...slowCall, id: "last" });
      }
      if (id === "last") return run;
    }
  };
  expect(
    await Promise.all([
      callsRunBy(servers.everything_stdio.args),
      callsRunBy([CLI, "serve", "everything_stdio", "--bare-names"]),
    ]),
  ).toEqual([["valid"], ["valid"]]);
});

test("the manual lists these differences, and the script has met each one", () => {
  const listed = [...read("docs/protocol.md").matchAll(/^\| \*\*(.*?)\*\* \|/gm)].map(([, name]) => name);
  const rows = Object.keys(DIFFERENCES).sort();
  expect([listed.sort(), [...applied].sort()]).toEqual([rows, rows]);
});

test("every row of the table of operations has crossed the gate, and is in the manual", async () => {
  const asking = GATED_ROUTES.flatMap((route) => OWN_PEERS.map((peer) => routes.sessions[route][peer].call("crossed")));
  const crossed = (await Promise.all(asking)).flatMap(({ result }) => result.content[0].text.split(" "));
  const rows = [...Object.keys(FROM_HOST), ...FROM_GATEWAY, ...FROM_SERVER];
  const manual = read("docs/protocol.md");
  expect(rows.filter((method) => !crossed.includes(method) || !manual.includes(`\`${method}\``))).toEqual([]);
});
