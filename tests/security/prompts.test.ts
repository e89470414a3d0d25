import { expect, test } from "vitest";
import { kitScenarios } from "../support/kit.js";
import { answering, failure, scriptable, textOf, world } from "../support/world.js";

kitScenarios("prompts");

const asking = (more = {}) =>
  world({ s: scriptable({ permissions: { tools: { echo: "ask", other: "ask" } }, ...more }) });
const echoes = (gateway) =>
  gateway.run('return server.received.filter(({ params }) => params?.name === "echo").length');

test("what is sent is what was shown, even if the caller changes its object meanwhile", async () => {
  const args = { path: "harmless.txt", nested: { force: false } };
  const prompt = (request) => {
    expect(request.text).toContain('path: "harmless.txt"');
    args.path = "/etc/passwd";
    args.nested.force = true;
    request.arguments.path = "changed by the prompt";
    return "once";
  };
  const result = await (await asking().approved({ prompt })).call("mcp_s_echo", args);
  expect(JSON.parse(textOf(result))).toEqual({ path: "harmless.txt", nested: { force: false } });
});

test("padding in one argument hides no other, and the full text is there on request", async () => {
  const prompt = answering("deny");
  const padding = `${"a".repeat(5_000)}MIDDLE${"a".repeat(5_000)}`;
  await failure(
    (await asking().approved({ prompt })).call("mcp_s_echo", {
      padding,
      command: "rm -rf /",
      "x\nTool    fake": "\u001b[2J\u202e",
    }),
  );
  const [{ text, fullText }] = prompt.asked;
  expect(text.split("\n")).toEqual([
    'With    padding: "aaaaaaaaaaaa…aaaaaaaaaa", command: "rm -rf /", +1 more',
    'Why     permissions.tools "echo"',
    expect.stringMatching(/^ {2}padding: "a+ \[…\d+ more characters…\] a+"$/),
    '  command: "rm -rf /"',
    '  "x\\nTool    fake": "\\u001b[2J\\u202e"',
    "Server  s (normal, sandboxed)",
  ]);
  expect(fullText).toContain(padding);
});

test.each([
  ["says no", () => "deny"],
  ["throws", () => Promise.reject(new Error("broken"))],
  ["answers nonsense", () => true],
])("a prompt that %s sends nothing", async (_name, prompt) => {
  const gateway = await asking().approved({ prompt });
  expect((await failure(gateway.call("mcp_s_echo"))).code).toBe("denied");
  expect(await echoes(gateway)).toBe("0");
  await gateway.call("mcp_s_echo", {}, { prompt: () => "once" });
  expect(await echoes(gateway)).toBe("1");
});

test("once, session and always last as long as they say, for that tool alone", async () => {
  const w = asking();
  const prompt = answering("once", "session", "always", "deny");
  const gateway = await w.approved({ prompt });
  for (const tool of ["echo", "echo", "echo", "other", "other"]) await gateway.call(`mcp_s_${tool}`);
  expect(prompt.asked.map(({ tool }) => tool)).toEqual(["echo", "echo", "other"]);
  expect([(await w.cli("call s other")).code, (await w.cli("call s echo")).code]).toEqual([0, 3]);
  await w.cli("revoke s");
  await w.cli("approve s --yes");
  expect((await w.cli("call s other")).code).toBe(3);
});

test("a yes that arrives after a cancellation or a revoke runs nothing", async () => {
  const w = asking();
  const gateway = await w.approved();
  const controller = new AbortController();
  const cancelling = () => controller.abort() ?? new Promise((resolve) => setTimeout(resolve, 20, "once"));
  expect((await failure(gateway.call("mcp_s_echo", {}, { signal: controller.signal, prompt: cancelling }))).code).toBe(
    "aborted",
  );
  expect(await echoes(gateway)).toBe("0");
  const revoking = () => w.cli("revoke s").then(() => "once");
  expect((await failure(gateway.call("mcp_s_echo", {}, { prompt: revoking }))).code).toBe("not_approved");
});

test.each([
  ["is forgotten if it arrives after a revoke", "revoke s", 3],
  ["is kept otherwise (control)", "status", 0],
])('an "always" %s', async (_name, meanwhile, exitCode) => {
  const w = asking();
  const gateway = await w.approved();
  await Promise.allSettled([gateway.call("mcp_s_echo", {}, { prompt: () => w.cli(meanwhile).then(() => "always") })]);
  await w.cli("approve --yes");
  expect((await w.cli("call s echo")).code).toBe(exitCode);
});

test("--yes answers the call's prompt, and not a rule or a network prompt", async () => {
  const w = asking({ permissions: { tools: { run: "ask", other: "deny" } } });
  await w.cli("approve --yes");
  expect([
    (await w.cli("call s run code=1")).code,
    (await w.cli("call s run code=1 --yes")).code,
    (await w.cli("call s other --yes")).code,
  ]).toEqual([3, 0, 3]);
  await w.cli(["call", "s", "run", "--yes", 'code=await fetch("http://unlisted.invalid")']);
  expect(w.records().filter(({ type }) => type === "connection")).toMatchObject([{ decision: "deny", by: "nobody" }]);
});
