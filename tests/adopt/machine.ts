import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { writeFiles } from "../support/scratch.js";
import { textOf, world } from "../support/world.js";

/**
 * A user with hosts' files, by their paths from HOME (`~/`) or from the project. `SCRIPT` in one stands for the
 * scriptable server, kept in HOME.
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
  for (const [name, content] of Object.entries(files)) write(name, content);
  const read = (name) => readFileSync(pathOf(name), "utf8");
  return {
    ...w,
    pathOf,
    put: write,
    read,
    texts: () => Object.fromEntries(Object.keys(files).map((name) => [name, read(name)])),
    parsed: (name) => (name.endsWith(".toml") ? parseToml : parseJsonc)(read(name).replace(/^\ufeff/, "")),

    /** Starts an entry as a desktop's host does: with the system's PATH, and nothing of the terminal's but `exported`. */
    async asHost(entry, { cwd = w.project, exported = {}, tool = "run", code = "return 1" } = {}) {
      const filled = (text) =>
        text.replace(/^\$?\{?(?:env:|ENV:|input:)?([\w-]+)\}?$/, (all, name) => exported[name] ?? all);
      const own = Object.entries(entry.env ?? entry.environment ?? {}).map(([name, value]) => [name, filled(value)]);
      const passed = (entry.env_vars ?? []).map((name) => [name, exported[name]]);
      const [command, ...args] = [entry.command, entry.args ?? []].flat();
      const env = { HOME: w.home, PATH: "/usr/bin:/bin", ...Object.fromEntries([...passed, ...own]) };
      const client = new Client({ name: "host", version: "1" });
      await client.connect(new StdioClientTransport({ command, args, env, cwd, stderr: "ignore" }));
      try {
        const tools = (await client.listTools()).tools.map(({ name }) => name);
        return {
          tools,
          text: textOf(await client.callTool({ name: tool, arguments: tool === "run" ? { code } : {} })),
        };
      } finally {
        await client.close();
      }
    },
  };
}

/** A host's entry for the scriptable server. `name` makes it a server of its own. */
export const local = (name, more = {}) => ({ command: "node", args: ["SCRIPT", name], ...more });
