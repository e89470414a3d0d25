import { spawnSync } from "node:child_process";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";
import { parseConfig } from "../../src/policy/config/load.js";
import { derivePermissions } from "../../src/policy/derive.js";
import { labelsOf, ruleOnFlow } from "../../src/policy/limiting/flows.js";
import { dialler, web } from "../support/listeners.js";
import { read } from "../support/manual.js";
import { writeFiles } from "../support/scratch.js";
import { answering, CLI, failure, scriptable, textOf, world } from "../support/world.js";

const THREE = {
  web: scriptable({ labels: ["untrusted"] }),
  files: scriptable({ trustMode: "safe" }),
  mail: scriptable({ labels: ["outward"] }),
};

function flowing(flows, servers = THREE) {
  const w = world(null);
  w.configure(servers, { flows });
  return w;
}

test.each([
  [undefined, true],
  ["deny", false],
  ["ask", false],
])("with flows %s, an outward call after private and untrusted results is sent: %s", async (flows, sent) => {
  const w = flowing(flows);
  const prompt = answering("deny");
  const gateway = await w.approved({ prompt });
  for (const id of ["mail", "web", "mail", "files", "web"]) await gateway.call(`mcp_${id}_echo`);
  const outcome = await gateway.call("mcp_mail_echo").catch((error) => error);
  expect(outcome.code).toBe(sent ? undefined : "denied");
  const told = flows === "ask" ? prompt.asked[0].text : (outcome.message ?? "");
  expect(/private data from echo on files.*untrusted text from echo on web/s.test(told)).toBe(!sent);
  expect(
    w
      .records()
      .findLast(({ type }) => type === "call")
      .rule.startsWith("flows"),
  ).toBe(!sent);
});

test("it holds inside one server, and an answer for the tool does not answer it", async () => {
  const labels = { other: ["untrusted"], run: ["private"], "ec*": ["outward"] };
  const prompt = answering("always", "deny");
  const gateway = await flowing("ask", { s: scriptable({ labels, permissions: { tools: { echo: "ask" } } }) }).approved(
    { prompt },
  );
  for (const tool of ["echo", "other", "echo"]) await gateway.call(`mcp_s_${tool}`);
  await gateway.run("throw new Error('An error is a result too.')");
  expect([(await failure(gateway.call("mcp_s_echo"))).code, prompt.asked.length]).toEqual(["denied", 2]);
});

test("a server that reached a host by a prompt has brought untrusted text", async () => {
  const { port } = await web();
  const gateway = await flowing("deny", { s: scriptable(), mail: THREE.mail }).approved({
    prompt: () => "once",
    dial: dialler(port),
  });
  await gateway.run("return 1");
  await gateway.call("mcp_mail_echo");
  expect(await gateway.sh("curl -s http://news.example.com")).toBe("reached");
  expect((await failure(gateway.call("mcp_mail_echo"))).code).toBe("denied");
});

const WRAPPER = `require("child_process").spawn(process.argv[1], process.argv.slice(2), { stdio: "inherit" })`;

test.each([
  ["sh -c", ["sh", "-c", '"$@"; exit', "sh"]],
  ["a script", ["sh", "launch.sh"]],
  ["a wrapper", [process.execPath, "-e", WRAPPER]],
])(
  "it holds across the serve processes of one host, behind %s and under --host-asks, and not for another host",
  async (_name, between) => {
    const w = flowing("ask");
    writeFiles(w.project, { "launch.sh": '"$@"; exit' });
    await w.approved();
    const call = async (id, ...launcher) => {
      const [command, ...args] = [...launcher, process.execPath, CLI, "serve", id, "--bare-names", "--host-asks"];
      const client = new Client({ name: "host", version: "1" });
      await client.connect(new StdioClientTransport({ command, args, cwd: w.project, env: w.env, stderr: "ignore" }));
      onTestFinished(() => client.close());
      return textOf(await client.callTool({ name: "echo", arguments: {} }));
    };
    await Promise.all([call("web"), call("files", ...between)]);
    expect(await call("mail")).toMatch(/private data from echo on files.*called again\.$/s);
    const otherHost = `require("child_process").execFileSync(process.execPath, process.argv.slice(1))`;
    expect(
      spawnSync(process.execPath, ["-e", otherHost, CLI, "call", "mail", "echo"], { cwd: w.project, env: w.env })
        .status,
    ).toBe(0);
  },
);

function labelsOfEntry(written, tool) {
  const places = { projectRoot: "/home/u/project", home: "/home/u", stateRoot: "/state" };
  const [{ entry, place }] = parseConfig("f", JSON.stringify({ servers: { s: written } })).servers;
  const permissions = derivePermissions(entry, { places, place, realPath: (path) => path });
  return labelsOf({ entry, permissions, sandboxed: entry.transport === "stdio" }, tool, false);
}

test.each([
  [{ args: ["--verbose"] }, false],
  [{ args: ["--api-key", "${ENV:KEY}"] }, true],
  [{ args: ["postgresql://u:x9Kq2mVw7Lp4@db.example.com/prod"] }, true],
  [{ url: "https://a-rather-long-name.example.com/v1/mcp" }, false],
  [{ url: "https://example.com/s/x9Kq2mVw7Lp4Rt8zx9Kq2mVw/mcp" }, true],
])("%j is private by default: %s", (more, isPrivate) => {
  const local = { command: "x", permissions: { network: ["db.example.com:5432"] } };
  expect(labelsOfEntry({ ...(more.args && local), ...more }).includes("private")).toBe(isPrivate);
});

test("a label for a misspelt tool is pointed out, and explain still shows the default", async () => {
  const gateway = await flowing("ask", {
    s: scriptable({ labels: { ecoh: ["untrusted"], run: ["private"] } }),
  }).approved();
  await gateway.start("s");
  const { warnings, text } = await gateway.explain("s");
  expect(warnings).toEqual([expect.stringMatching(/^labels "ecoh" matches no tool.*"echo"/)]);
  expect(text).toContain("by default: private");
});

const SERVERS = {
  files: { command: "x", permissions: { write: ["."] } },
  git: { command: "x", trustMode: "safe" },
  memory: { command: "x" },
  db: { command: "x", permissions: { network: ["localhost:5432"] } },
  search: { command: "x", permissions: { network: ["search.example.com"] } },
  docs: { url: "https://docs.example.com/mcp" },
  forge: { url: "https://forge.example.com/mcp", auth: { type: "oauth" } },
};
const BY_TOOL = {
  docs: ["untrusted"],
  forge: { "get_*": ["private", "untrusted"], "list_*": ["private", "untrusted"], "create_*": ["outward"] },
};
const TASKS = [
  "files.read files.edit git.diff",
  "git.log files.read memory.add",
  "db.schema db.query files.write",
  "docs.find docs.read files.read files.edit",
  "files.read docs.find docs.read files.edit",
  "search.query search.query files.write",
  "files.read search.query search.query files.edit",
  "forge.list_issues forge.get_issue files.read files.edit",
  "forge.get_issue files.read files.edit git.diff forge.create_pull_request",
  "forge.get_pull_request forge.get_diff docs.read forge.create_comment",
];

test.each([
  ["the default labels", {}],
  ["labels for the two remote servers", BY_TOOL],
])("the manual says how many prompts ten tasks get with %s", (name, labels) => {
  const labelsFor = (id, tool) => labelsOfEntry({ ...SERVERS[id], labels: labels[id] }, tool);
  const prompts = TASKS.map((task) => {
    const [received, asked] = [{}, []];
    for (const call of task.split(" ")) {
      const own = labelsFor(...call.split("."));
      if (ruleOnFlow("ask", own, received).length > 0) asked.push(call);
      for (const label of own) received[label] = call;
    }
    return asked.length;
  });
  const total = prompts.reduce((sum, count) => sum + count);
  expect(read("docs/limiting.md")).toContain(`| With ${name} | ${total} | ${prompts.filter(Boolean).length} |`);
});
