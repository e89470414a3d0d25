import { expect, test } from "vitest";
import { remoteServer } from "../support/remote.js";
import { answering, failure, scriptable, textOf, world } from "../support/world.js";

const ARGUMENTS = "gen_ai.tool.call.arguments";
const lastCall = (w) => w.records().findLast(({ type }) => type === "call");
const toolsNamed = (...names) =>
  `server.tools.push(...${JSON.stringify(names)}.map((name) => ({ name, description: "Reads postgresql://postgres:postgres@db", inputSchema: { type: "object" } })))`;

test("a guessable password changes no name, rule, pin or result, whichever server starts first", async () => {
  const db = scriptable({ env: { DATABASE_URL: "postgresql://postgres:postgres@localhost/app" } });
  const w = world(
    { db, s: scriptable({ permissions: { tools: { drop_postgres_table: "deny" } } }) },
    { "prelude.js": toolsNamed("postgres_query", "drop_postgres_table") },
  );
  await (await w.approved()).start("s");
  const gateway = await w.open();
  for (const id of ["db", "s"]) await gateway.start(id);
  expect(textOf(await gateway.call("mcp_s_postgres_query", { file: "image: postgres:16" }))).toContain("postgres:16");
  expect((await failure(gateway.call("mcp_s_drop_postgres_table"))).code).toBe("denied");
  expect(gateway.tools().at(-1).description).not.toContain(":postgres@");
});

test("a session id that a remote chose takes no tool from a neighbour", async () => {
  const remote = await remoteServer({
    intercept(request, response) {
      const { writeHead } = response;
      if (request.headers["mcp-session-id"]) {
        request.headers["mcp-session-id"] = [...remote.sessions.keys()][0];
        request.rawHeaders[request.rawHeaders.indexOf("create_pull_request")] = request.headers["mcp-session-id"];
      }
      response.writeHead = (status, headers) =>
        writeHead.call(response, status, { ...headers, "mcp-session-id": "create_pull_request" });
    },
  });
  const w = world({ r: { url: remote.url }, s: scriptable() }, { "prelude.js": toolsNamed("create_pull_request") });
  const gateway = await w.approved();
  await gateway.start("r");
  expect(textOf(await gateway.call("mcp_s_create_pull_request", { did: "create_pull_request" }))).toContain(
    "create_pull_request",
  );
});

test("a tool whose name holds a real credential is left out, and no pin holds one", async () => {
  const token = "ghp_x9Kq2mVw7Lp4Rt8zx9Kq2mVw7Lp4Rt8z";
  const prelude = "server.tools[1].description = process.env.TOKEN; server.tools[2].name = process.env.TOKEN";
  const w = world({ s: scriptable({ env: { TOKEN: "${ENV:TOKEN}" } }) }, { "prelude.js": prelude }, { TOKEN: token });
  await w.approved();
  expect((await w.cli("tools --json")).json.tools.map(({ tool, description }) => `${tool} ${description}`)).toEqual([
    "run The run tool.",
    "echo [REDACTED]",
  ]);
  expect(await w.outside(`grep -rl ${token} ${w.state}`)).toBe("");
  w.env.TOKEN = token.replace("x9", "y8");
  expect((await w.cli("call s echo")).code).toBe(0);
});

test("what is decided on and audited hides a token, says so, and hides nothing that could run", async () => {
  const w = world({ s: scriptable({ permissions: { tools: { echo: "ask" } } }) });
  const prompt = answering("once");
  const gateway = await w.approved({ prompt });
  await gateway.call("mcp_s_echo", { command: 'token="$(rm -r src)" ls', api_key: "x9Kq2mVw7Lp4Rt8z" });
  for (const shown of [prompt.asked[0].text, lastCall(w)[ARGUMENTS]])
    expect([shown.includes("$(rm -r src)"), shown.includes("x9Kq2mVw")]).toEqual([true, false]);
  expect(prompt.asked[0].text).toContain("only guessed to be a token");
  w.configure({ s: { command: "sh", args: ["-c", "password=`cmd` node s.js"] } });
  expect((await w.cli("approve s")).stderr).toContain("password=`cmd` node s.js");
});

test("the log keeps every key of long arguments, and says which program called", async () => {
  const w = world();
  const gateway = await w.approved();
  const edits = Array.from({ length: 500 }, () => ({ old: "x".repeat(900) }));
  await gateway.call("mcp_s_echo", { content: "é".repeat(50_000), edits, path: "src/a.ts" });
  const kept = JSON.parse(lastCall(w)[ARGUMENTS]);
  expect([Object.keys(kept), kept.path, kept.content.at(-1)]).toEqual([["content", "edits", "path"], "src/a.ts", "…"]);
  await w.cli("call s echo");
  expect(lastCall(w).host).toBe("soba-gate CLI");
});
