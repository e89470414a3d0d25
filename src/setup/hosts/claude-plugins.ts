/** The servers of Claude Code's enabled plugins. An entry of the user's with a server's full name takes its place. */
import { join, resolve } from "node:path";
import { type Fields, record } from "../import/foreign.js";
import { claudeFile, claudeFolder, claudeSettings } from "./claude-settings.js";
import { type Found, filledIn, type Machine, type Obstacle } from "./found.js";
import type { KnownHost } from "./table.js";

const ONLY_FOR_PLUGINS = /\$\{(CLAUDE_PLUGIN_DATA|user_config\.)/;
const NEEDS_PLUGIN: Obstacle = {
  message: "It takes values that Claude Code gives only to a plugin.",
  hint: "Turn the plugin off, and add its server as an entry of your own.",
};

export function claudePlugins(host: KnownHost, machine: Machine): Found[] {
  const { believed } = claudeSettings(machine, machine.projectRoot);
  const enabledBy = (layers: readonly Fields[]): Fields =>
    Object.assign({}, ...layers.map(({ enabledPlugins }) => record(enabledPlugins)));
  const everywhere = enabledBy(believed.slice(0, 2).reverse());
  const here = enabledBy(believed);
  const installed = record(machine.read(join(claudeFolder(machine), "plugins/installed_plugins.json")).plugins);

  return Object.entries(installed).flatMap(([id, installs]) => {
    const root = everywhere[id] || here[id] ? rootOf(id, [installs].flat().map(record), machine) : undefined;
    if (!root) return [];
    const projectRoot = everywhere[id] ? undefined : machine.projectRoot;
    const list = projectRoot ? ["projects", projectRoot, "mcpServers"] : ["mcpServers"];
    return serversIn(root, machine).map(({ file, key, written }) => {
      const name = `plugin:${id.split("@")[0]}:${key}`;
      const fields = filledIn(written, { CLAUDE_PLUGIN_ROOT: root });
      if (fields.command) fields.env = { CLAUDE_PLUGIN_ROOT: root, ...record(fields.env) };
      return {
        host,
        file,
        projectRoot,
        server: { name, path: [key], fields },
        override: { file: claudeFile(machine), path: [...list, name] },
        obstacle: ONLY_FOR_PLUGINS.test(JSON.stringify(fields)) ? NEEDS_PLUGIN : undefined,
      };
    });
  });
}

/** A plugin from a marketplace in a local folder runs from there, and not from its installed copy. */
function rootOf(id: string, installs: readonly Fields[], machine: Machine): string | undefined {
  const install = installs.find(({ projectPath }) => projectPath === machine.projectRoot) ?? installs[0] ?? {};
  const marketplaces = machine.read(join(claudeFolder(machine), "plugins/known_marketplaces.json"));
  const { source, installLocation } = record(marketplaces[id.split("@")[1] ?? ""]);
  const { relativeSource } = record(install.entryDeclarations);
  if (record(source).source === "directory" && typeof relativeSource === "string")
    return resolve(String(installLocation), relativeSource);
  return typeof install.installPath === "string" ? install.installPath : undefined;
}

/** The manifest holds servers, or names files that do. */
function serversIn(root: string, machine: Machine): { file: string; key: string; written: Fields }[] {
  const manifest = join(root, ".claude-plugin/plugin.json");
  const sources = [".mcp.json", machine.read(manifest).mcpServers ?? []].flat();
  const servers = sources.flatMap((source) => {
    const file = typeof source === "string" ? resolve(root, source) : manifest;
    const held = typeof source !== "string" ? record(source) : file.endsWith(".json") ? machine.read(file) : {};
    return Object.entries(record(held.mcpServers ?? held)).map(([key, each]) => ({ file, key, written: record(each) }));
  });
  return [...new Map(servers.map((server) => [server.key, server])).values()];
}
