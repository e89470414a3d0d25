import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { expect } from "vitest";
import { writeFiles } from "../support/scratch.js";
import { CLI, withoutAdvice, world } from "../support/world.js";

export const TRUSTED = { hasTrustDialogAccepted: true };
const TRUSTING = {
  "~/.claude.json": { projects: { PROJECT: TRUSTED } },
  "~/.claude/settings.json": { enableAllProjectMcpServers: true },
};

/**
 * A user with hosts' files, by their paths from HOME (`~/`) or from the project. `SCRIPT` in one stands for the
 * scriptable server, kept in HOME. Unless the files say otherwise, Claude Code trusts the project and runs its servers.
 */
export function machine(files, variables = {}) {
  const w = world(null, {}, variables);
  const script = join(w.home, "tools/scriptable.mjs");
  mkdirSync(join(w.home, "tools"));
  copyFileSync(join(w.project, "scriptable.mjs"), script);
  const pathOf = (name) => (name.startsWith("~/") ? join(w.home, name.slice(2)) : join(w.project, name));
  const write = (name, content) => {
    const text = typeof content === "string" ? content : JSON.stringify(content, null, 2);
    writeFiles("/", { [pathOf(name)]: text.replaceAll("SCRIPT", script).replaceAll("PROJECT", w.project) });
  };
  for (const [name, content] of Object.entries({ ...TRUSTING, ...files })) write(name, content);
  const read = (name) => readFileSync(pathOf(name), "utf8");
  return {
    ...w,
    pathOf,
    put: write,
    read,
    git: (line, cwd = w.project) =>
      execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@example.com", ...line.split(" ")], {
        cwd,
        env: w.env,
        stdio: "pipe",
      }),
    /** Each host's entry by its name, as `status` sees it. */
    states: async (options) =>
      Object.fromEntries(
        (await w.cli("status --json", options)).json.hostEntries.map(({ name, state }) => [name, state]),
      ),
    /** As a global install does. */
    putOnPath() {
      mkdirSync(join(w.root, "bin"));
      symlinkSync(CLI, join(w.root, "bin/soba-gate"));
      w.env.PATH += `:${w.root}/bin`;
    },
    texts: () => Object.fromEntries(Object.keys(files).map((name) => [name, read(name)])),
    parsed: (name) => (name.endsWith(".toml") ? parseToml : parseJsonc)(read(name).replace(/^\ufeff/, "")),

    /** Starts an entry as a desktop's host does: with the system's PATH, and nothing of the terminal's but `exported`. */
    async asHost(entry, { cwd = w.project, exported = {}, inherited = {}, tool = "run", code = "return 1" } = {}) {
      const filled = (text) =>
        text.replace(/^\$?\{?(?:env:|ENV:|input:)?([\w-]+)\}?$/, (all, name) => exported[name] ?? all);
      const own = Object.entries(entry.env ?? entry.environment ?? {}).map(([name, value]) => [name, filled(value)]);
      const passed = (entry.env_vars ?? []).map((name) => [name, exported[name]]);
      const [command, ...args] = [entry.command, entry.args ?? []].flat();
      const env = { HOME: w.home, PATH: "/usr/bin:/bin", ...inherited, ...Object.fromEntries([...passed, ...own]) };
      const client = new Client({ name: "host", version: "1" });
      await client.connect(new StdioClientTransport({ command, args, env, cwd, stderr: "ignore" }));
      try {
        const tools = (await client.listTools()).tools.map(({ name }) => name);
        return {
          tools,
          text: withoutAdvice(await client.callTool({ name: tool, arguments: tool === "run" ? { code } : {} })),
        };
      } finally {
        await client.close();
      }
    },
  };
}

/** A host's entry for the scriptable server. `name` makes it a server of its own. */
export const local = (name, more = {}) => ({ command: "node", args: ["SCRIPT", name], ...more });

export const reasonsIn = ({ json }) =>
  Object.fromEntries(json.leftAlone.map(({ name, file, reason }) => [name ?? file, reason.message]));
export const because = (words) => expect.stringContaining(words);
/** Code for the scriptable server. Reversed, since a token that is repeated as it is would be masked. */
export const TOKEN_BACKWARDS = 'return [...(process.env.TOKEN ?? "")].reverse().join("")';
export const backwards = (text) => [...text].reverse().join("");
