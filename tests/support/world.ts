import { execFile, spawn } from "node:child_process";
import { copyFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { Timeline } from "../../src/audit/read.js";
import { FullGateway } from "../../src/hosts/gateway.js";
import { publicGateway } from "../../src/hosts/library.js";
import { scratch, writeFiles } from "./scratch.js";

export const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");
export const CLI = join(REPOSITORY, "dist/cli/soba-gate.js");

const ADVICE = /^soba-gate: .*(blocked|run: soba-gate|suggest|The server (was not allowed|changed|claims))/;

/** What a server reads in place of a hidden file of variables. */
export const HIDDEN = "# soba-gate hides this file from this server.";

const { SOBA_GATE_BACKEND } = process.env;
const forced = SOBA_GATE_BACKEND && { SOBA_GATE_BACKEND };

/** An entry for the scriptable server. */
export const scriptable = (more = {}) => ({ command: "node", args: ["scriptable.mjs"], ...more });
export const textOf = (result) => result.content.map((block) => block.text).join("\n");
/** What a tool returned, without our advice on what it met along the way; or its whole failure. */
export const withoutAdvice = ({ content, isError }) =>
  textOf({ content: content.filter(({ text }, at) => isError || at === 0 || !ADVICE.test(text)) });
/** The error of a promise that must reject. */
export const failure = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a failure, got ${JSON.stringify(value)?.slice(0, 300)}`)),
    (error) => error,
  );

/** A project, a HOME and a state directory of the test's own. */
export function world(servers = { s: scriptable() }, files = {}, variables = {}) {
  const root = scratch();
  const [project, home, state] = ["project", "home", "state"].map((name) => join(root, name));
  for (const directory of [project, home]) mkdirSync(directory);
  copyFileSync(join(REPOSITORY, "tests/fixtures/scriptable.mjs"), join(project, "scriptable.mjs"));
  const env = {
    PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
    HOME: home,
    SOBA_GATE_HOME: state,
    ...forced,
    ...variables,
  };

  const self = {
    root,
    project,
    home,
    state,
    env,
    config: join(project, ".soba/mcp.json"),
    write: (more) => writeFiles(project, more),
    configure: (entries, top = {}) =>
      self.write({ ".soba/mcp.json": JSON.stringify({ ...top, servers: entries }, null, 2) }),
    /** For a test of something else, in which one server that is online is called again and again. */
    withoutFlows() {
      writeFiles(home, { ".config/soba-gate/mcp.json": '{ "flows": "off" }' });
      return self;
    },
    records: (filter = {}) => [...new Timeline(state, filter).records()],

    async open(options = {}) {
      const full = new FullGateway({ projectRoot: project, env, ...options });
      onTestFinished(() => full.close());
      await full.reload();
      const gateway = publicGateway(full);
      const run = async (code, server = "s", callOptions = {}) =>
        withoutAdvice(await gateway.call({ server, tool: "run" }, { code }, callOptions));
      return { ...gateway, full, run, sh: (command, server) => run(`return sh(${JSON.stringify(command)})`, server) };
    },

    /** Approves every entry, then opens. */
    async approved(options = {}, approval = {}) {
      const gateway = await self.open(options);
      for (const { id } of gateway.status().servers)
        await gateway.full.approve(id, { prompt: () => "always", ...approval });
      return gateway;
    },

    cli(args, { input = "", cwd = project, runtime = process.execPath, start = false, ...more } = {}) {
      const words = typeof args === "string" ? args.split(" ") : args;
      // Most tests approve only to get going, and want the first start to be their own.
      const quick = words[0] === "approve" && !start ? ["--no-start"] : [];
      return new Promise((resolve) => {
        const child = execFile(
          runtime,
          [CLI, ...words, ...quick],
          { cwd, env: { ...env, ...more.env }, maxBuffer: 1 << 28 },
          (_, stdout, stderr) =>
            resolve({
              code: child.exitCode,
              stdout,
              stderr,
              all: stdout + stderr,
              json: words.includes("--json") && stdout.startsWith("{") ? JSON.parse(stdout) : undefined,
            }),
        );
        child.stdin.on("error", () => {}).end(input);
      });
    },

    spawn(args, options = {}) {
      const child = spawn(process.execPath, [CLI, ...args], { cwd: project, env, ...options });
      onTestFinished(() => void child.kill("SIGKILL"));
      return child;
    },

    /** The control for a denial: the same command with no sandbox. */
    async outside(command) {
      const { stdout, stderr } = await promisify(execFile)("sh", ["-c", command], { cwd: project, env }).catch(
        (error) => error,
      );
      return (stdout + stderr).trim();
    },
  };
  if (servers) self.configure(servers);
  self.write(files);
  return self;
}

/** A prompt that gives these answers in turn, then repeats the last, and keeps what it was asked. */
export function answering(...answers) {
  const prompt = (request) => answers[Math.min(prompt.asked.push(request), answers.length) - 1];
  prompt.asked = [];
  return prompt;
}
