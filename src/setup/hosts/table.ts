/** What differs between MCP hosts, a row each. What takes code to say is in `adopt/hosts`. */
import { join, resolve, sep } from "node:path";
import { GateError } from "../../base/errors.js";
import { isRecord } from "../../base/values.js";
import { fitsGlob } from "../../policy/calls.js";
import type { KeyPath } from "../../policy/config/source.js";

/** Where this user's programs keep their settings. */
export interface Folders {
  readonly home: string;
  /** By XDG, on every system. */
  readonly config: string;
  /** Where this system's desktop applications keep theirs. */
  readonly desktop: string;
  readonly env: NodeJS.ProcessEnv;
}

export interface KnownHost {
  /** As `--host` takes it. */
  readonly id: string;
  readonly name: string;
  /** A folder with `*` in its name stands for each of those that are there. */
  userFiles(folders: Folders): string[];
  readonly projectFiles: readonly string[];
  /** For a host that reads our own config file: the file in HOME which shows that it is in use. */
  readonly installedAs?: string;
  /** A file of its own that holds `{ "name": { "enabled": false } }`, by names in lower case. */
  switchFile?(folders: Folders): string;
  /** The folder in which it keeps copies of the user's file. */
  backups?(folders: Folders): string;
  /** Whether it makes one server of the entries of one name in all its files, key by key. */
  readonly merges?: true;
  /** The keys under which a file holds its servers. */
  readonly lists: readonly KeyPath[];
  /** What marks an entry as a local program. */
  readonly localMark?: Readonly<Record<string, string>>;
  /** Whether `command` is the whole command line, and the variables are under `environment`. */
  readonly commandIsList?: true;
  /** How its files spell the variable NAME. */
  readonly placeholder?: string;
  /** For a host with no placeholders: the key of an entry that lists the variables to pass on. */
  readonly passList?: string;
  /** Where it sends a login back to, which is what a client was registered with. Port 0 is any free one. */
  readonly redirectUri?: string;
  /** How its files spell the open project. */
  readonly workspace?: string;
  /** How much of its own environment a server gets. `basic` is `BASIC_VARIABLES`, and perhaps a few more. */
  readonly passes: "all" | "all but credentials" | "basic";
  /** For a host that has been run against `serve`. */
  readonly client?: Client;
}

export interface Screen {
  readonly lines: number;
  /** In a terminal that has 80. */
  readonly columns: number;
}

interface Client {
  /** In its `clientInfo`. */
  readonly name: string;
  /** When it asks the user about a call, as it is installed. */
  readonly prompts: "always" | "on warnings" | "never";
  readonly addsMcpPrefix?: true;
  /** It shows only this much of a question. */
  readonly screen?: Screen;
  /** What its limit on a tool's name leaves, beside its prefix for an entry with a name of 16 characters. */
  readonly longestName?: number;
  /** It ignores `list_changed`. This is a little less than it waits. */
  readonly listsOnceWithinMs?: number;
  /** It takes no tool until it has the resources too, and begins a turn without them soon after this time. */
  readonly wantsResourcesWithinMs?: number;
  /** By a request's `_meta`, or our variables: whether it offers to ask but has no user, and would cancel each question by itself. */
  isUnattended?(meta: Readonly<Record<string, unknown>>, env: NodeJS.ProcessEnv): boolean;
}

export const BASIC_VARIABLES: readonly string[] = ["HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];

export const HOSTS: readonly KnownHost[] = [
  {
    id: "claude-code",
    name: "Claude Code",
    redirectUri: "http://localhost:0/callback",
    userFiles: ({ home, env }) => [join(env.CLAUDE_CONFIG_DIR || home, ".claude.json")],
    projectFiles: [".mcp.json", ".claude/settings.local.json"],
    backups: ({ home, env }) => join(env.CLAUDE_CONFIG_DIR || join(home, ".claude"), "backups"),
    lists: [["mcpServers"]],
    localMark: { type: "stdio" },
    placeholder: "${NAME}",
    passes: "all",
    client: {
      name: "claude-code",
      prompts: "always",
      screen: { lines: 4, columns: 72 },
      wantsResourcesWithinMs: 1_000,
      isUnattended: (_, env) => env.CLAUDE_CODE_ENTRYPOINT === "sdk-cli",
    },
  },
  {
    id: "claude-desktop",
    name: "Claude Desktop",
    userFiles: ({ desktop, home, env }) =>
      // The MSIX build for Windows has a folder of its own.
      [desktop, join(env.LOCALAPPDATA || join(home, "AppData/Local"), "Packages/Claude_*/LocalCache/Roaming")].map(
        (folder) => join(folder, "Claude/claude_desktop_config.json"),
      ),
    projectFiles: [],
    lists: [["mcpServers"]],
    passes: "basic",
  },
  {
    id: "cursor",
    name: "Cursor",
    redirectUri: "http://localhost:8787/callback",
    userFiles: ({ home }) => [join(home, ".cursor/mcp.json")],
    projectFiles: [".cursor/mcp.json"],
    lists: [["mcpServers"]],
    localMark: { type: "stdio" },
    placeholder: "${env:NAME}",
    workspace: "${workspaceFolder}",
    passes: "basic",
  },
  {
    id: "vscode",
    name: "VS Code",
    redirectUri: "http://127.0.0.1:33418/",
    userFiles: ({ desktop, home }) =>
      [join(desktop, "Code"), join(desktop, "Code - Insiders"), join(home, ".vscode-server/data")].flatMap((edition) =>
        ["mcp.json", "profiles/*/mcp.json", "settings.json"].map((file) => join(edition, "User", file)),
      ),
    projectFiles: [".vscode/mcp.json"],
    lists: [["servers"], ["mcp", "servers"], ["mcp.servers"]],
    localMark: { type: "stdio" },
    placeholder: "${env:NAME}",
    workspace: "${workspaceFolder}",
    passes: "all",
  },
  {
    id: "gemini",
    redirectUri: "http://localhost:0/oauth/callback",
    name: "Gemini CLI",
    userFiles: ({ home, env }) => [join(env.GEMINI_CLI_HOME || home, ".gemini/settings.json")],
    projectFiles: [".gemini/settings.json"],
    switchFile: ({ home, env }) => join(env.GEMINI_CLI_HOME || home, ".gemini/mcp-server-enablement.json"),
    lists: [["mcpServers"]],
    placeholder: "$NAME",
    passes: "all but credentials",
    client: { name: "gemini-cli-mcp-client", prompts: "always", addsMcpPrefix: true, longestName: 42 },
  },
  {
    id: "codex",
    name: "Codex",
    userFiles: ({ home, env }) => [join(env.CODEX_HOME || join(home, ".codex"), "config.toml")],
    projectFiles: [".codex/config.toml"],
    lists: [["mcp_servers"]],
    merges: true,
    passList: "env_vars",
    client: {
      name: "codex-mcp-client",
      prompts: "on warnings",
      listsOnceWithinMs: 25_000,
      isUnattended: ({ "x-codex-turn-metadata": turn }) => isRecord(turn) && turn.turn_trigger === "exec",
    },
    passes: "basic",
  },
  {
    id: "windsurf",
    name: "Windsurf",
    userFiles: ({ home, config }) => [
      join(home, ".codeium/windsurf/mcp_config.json"),
      join(config, "devin/mcp_config.json"),
    ],
    projectFiles: [".devin/mcp_config.json"],
    lists: [["mcpServers"]],
    placeholder: "${env:NAME}",
    passes: "basic",
  },
  {
    id: "zed",
    name: "Zed",
    redirectUri: "http://127.0.0.1:0/callback",
    userFiles: ({ config, desktop }) => [join(config, "zed/settings.json"), join(desktop, "Zed/settings.json")],
    projectFiles: [".zed/settings.json"],
    lists: [["context_servers"]],
    passes: "all",
  },
  {
    id: "opencode",
    redirectUri: "http://127.0.0.1:19876/mcp/oauth/callback",
    name: "opencode",
    userFiles: ({ config, home }) => [
      ...["config.json", "opencode.json", "opencode.jsonc"].map((file) => join(config, "opencode", file)),
      join(home, ".opencode/opencode.json"),
    ],
    merges: true,
    projectFiles: ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
    lists: [["mcp"], ["mcp", "servers"]],
    localMark: { type: "local" },
    commandIsList: true,
    placeholder: "{env:NAME}",
    client: { name: "opencode", prompts: "never", longestName: 47 },
    passes: "all",
  },
  {
    id: "soba",
    name: "SOBA",
    userFiles: () => [],
    projectFiles: [".soba/mcp.json"],
    installedAs: ".soba/config.json",
    lists: [["servers"], ["mcpServers"]],
    placeholder: "${ENV:NAME}",
    passes: "all",
  },
];

/** `Claude Code`, `claude-code` and `claudecode` are one. */
export function hostsNamed(names: readonly string[]): KnownHost[] {
  const plain = (text: string): string => text.toLowerCase().replace(/[^a-z]/g, "");
  return names.map((given) => {
    const host = HOSTS.find(({ id, name }) => [id, name].map(plain).includes(plain(given)));
    if (host) return host;
    throw new GateError(
      "usage",
      `Unknown agent "${given}".`,
      `--host takes one of: ${HOSTS.map(({ id }) => id).join(", ")}.`,
    );
  });
}

/** By where the file is, as far as that tells. */
export function hostOfFile(file: string, folders: Folders): KnownHost | undefined {
  const path = resolve(file);
  return (
    HOSTS.find((host) => host.userFiles(folders).some((pattern) => fitsGlob(pattern, path))) ??
    HOSTS.find(({ projectFiles }) => projectFiles.some((name) => path.endsWith(join(sep, name))))
  );
}

export function foldersOf(home: string, env: NodeJS.ProcessEnv): Folders {
  const config = env.XDG_CONFIG_HOME || join(home, ".config");
  const desktops: Partial<Record<NodeJS.Platform, string>> = {
    darwin: join(home, "Library/Application Support"),
    win32: env.APPDATA || join(home, "AppData/Roaming"),
  };
  return { home, config, desktop: desktops[process.platform] ?? config, env };
}
