/** Runs the README, the tutorial and the how-to guides as they are written. */
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { privateKeyring } from "../support/keyring.js";
import { blocksOf, read } from "../support/manual.js";
import { writeFiles } from "../support/scratch.js";
import { CLI, REPOSITORY, scriptable, world } from "../support/world.js";

const { TEST_REGISTRY, NODE_EXTRA_CA_CERTS, HTTPS_PROXY, NO_PROXY } = process.env;
const [PROJECT] = blocksOf("docs/tutorial.md", "sh");
const TOKEN = "q7Zr2LmX9vKd4TnB8wYc3HsF";

/** A user with soba-gate installed, whose shell keeps its folder from one command to the next. */
function reader(variables = {}) {
  const registry = { npm_config_registry: TEST_REGISTRY, NODE_EXTRA_CA_CERTS, HTTPS_PROXY, NO_PROXY };
  const w = world(null, {}, { ...registry, ...variables });
  for (const directory of ["bin", "node_modules"]) mkdirSync(join(w.root, directory));
  symlinkSync(CLI, join(w.root, "bin/soba-gate"));
  symlinkSync(REPOSITORY, join(w.root, "node_modules/soba-gate"));
  Object.assign(w.env, { PATH: `${w.root}/bin:${w.env.PATH}`, npm_config_prefix: join(w.root, "npm") });
  let cwd = w.home;

  /** The reader answers yes to each question, and types the token at each prompt for one. */
  w.type = (script, under = []) => {
    const answered = script.replace(/soba-gate (approve|protect|unprotect|allow|undo|update)\b/g, "$& --yes");
    const [command, ...args] = [
      ...under,
      "bash",
      "-ec",
      `exec 2>&1; trap 'pwd >&3' EXIT; exec 3>${w.root}/cwd\n${answered}`,
    ];
    return new Promise((resolve) => {
      execFile(command, args, { cwd, env: w.env }, (error, output) => {
        cwd = readFileSync(join(w.root, "cwd"), "utf8").trim();
        resolve({ failed: error !== null, output });
      })
        .stdin.on("error", () => {})
        .end(`${TOKEN}\n`);
    });
  };

  w.follow = async (language, text) => {
    if (language === "console") {
      for (const [, command, shown] of text.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm))
        expect((await w.type(command)).output, command).toMatch(patternOf(shown));
      return;
    }
    if (language === "js") writeFiles(cwd, { "example.mjs": text });
    const { failed, output } = await w.type(language === "js" ? "node example.mjs" : text);
    expect(failed, `${text}\n${output}`).toBe(false);
  };
  return w;
}

/** `…` stands for any text, and a line of its own for any number of lines. */
function patternOf(shown) {
  const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  return new RegExp(`^${shown.replace(/^…\n/gm, "…").split("…").map(literal).join("[^]*")}$`);
}

const stepsOf = (page) => [...read(page).matchAll(/^```(sh|console|js)\n(.*?)^```/gms)].map((match) => match.slice(1));

test("the README's example gives what it shows, and CI runs its npm commands", async () => {
  const w = reader();
  await w.follow("sh", PROJECT);
  await w.follow("console", blocksOf("README.md", "console")[0]);
  // The package's own test packs it, and installs the tarball elsewhere.
  const commands = blocksOf("README.md", "sh").flatMap((text) => text.match(/^npm (run )?\w+/gm));
  const checked = `${read(".ci/run")} ${read("scripts/test-package.mjs").replace(/", \[\s*"/g, " ")}`;
  expect(commands.filter((command) => !checked.includes(command))).toEqual([]);
});

test("the tutorial gives what it shows", async () => {
  const w = reader();
  for (const step of stepsOf("docs/tutorial.md")) await w.follow(...step);
});

test("the how-to guides work one after another, and so do the reference's programs", async () => {
  const w = reader({ ...(await privateKeyring()).variables, CI_TOKEN: TOKEN });
  await w.follow("sh", `${PROJECT}git init -q; git config user.name Ada; git config user.email ada@example.com`);
  const demo = join(w.home, "demo");
  const { mcpServers } = JSON.parse(readFileSync(join(demo, ".cursor/mcp.json"), "utf8"));
  mcpServers.tracker = scriptable({ env: { API_TOKEN: "Hs3cYw8BnT4dKv9XmL2rZ7qF" } });
  writeFiles(demo, {
    ".cursor/mcp.json": JSON.stringify({ mcpServers }),
    "scriptable.mjs": read("tests/fixtures/scriptable.mjs"),
  });
  await w.follow("sh", "soba-gate protect");

  const steps = stepsOf("docs/how-to.md");
  const uninstall = steps.pop();
  for (const step of steps) {
    await w.follow(...step);
    // The guide to moving says that such a server is approved again.
    if (step[1].startsWith("mv ")) await w.follow("sh", "soba-gate approve everything");
  }
  expect((await w.type("git show HEAD:.cursor/mcp.json")).output).not.toContain(w.root);
  for (const step of [...stepsOf("docs/library.md"), ...stepsOf("docs/audit.md"), uninstall]) await w.follow(...step);
  expect((await w.type("cat .cursor/mcp.json")).output).toContain(TOKEN);
});

test("the guide's headless keyring works", async () => {
  const script = blocksOf("docs/how-to.md", "bash").find((text) => text.includes("gnome-keyring-daemon"));
  // In namespaces of its own, its daemons end with it, and it can find no bus of the user's.
  const alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--as-pid-1", "--proc", "/proc", "--tmpfs", "/run"];
  expect((await reader().type(script, alone)).output).toContain("keychain: ok");
});

test("the guide's rsyslog config delivers every record", async () => {
  const w = world();
  await (await w.approved()).close();
  let received = "";
  const collector = createServer((socket) => socket.on("data", (text) => (received += text)));
  await once(collector.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void collector.close());
  const config = blocksOf("docs/how-to.md", "rsyslog")[0]
    .replace("/home/ada/.local/state/soba-gate", w.state)
    .replace("logs.example.com", "127.0.0.1")
    .replace("5140", collector.address().port);
  writeFiles(w.root, { "rsyslog.conf": `global(workDirectory="${w.root}")\n${config}` });
  const rsyslog = spawn("/usr/sbin/rsyslogd", ["-n", "-i", "NONE", "-f", join(w.root, "rsyslog.conf")]);
  onTestFinished(() => void rsyslog.kill("SIGKILL"));
  await w.cli("call s echo text=hello");

  await vi.waitFor(() => {
    const records = received.match(/\{.*/g).map((line) => JSON.parse(line));
    expect(records).toEqual(expect.arrayContaining(w.records()));
  }, 30_000);
});
