/** Claude Code's layers of settings, as they stand for one project. */
import { join } from "node:path";
import { type Fields, record } from "../import/foreign.js";
import { type Machine, upToRepository } from "./found.js";

export interface ClaudeSettings {
  /** The administrator's, the user's, the project's shared and the project's local ones. */
  readonly all: readonly Fields[];
  /** Without the project's, unless the user trusts it. */
  readonly believed: readonly Fields[];
  /** What the user's own file holds for the project. */
  readonly project: Fields;
  readonly isTrusted: boolean;
}

const MANAGED: Partial<Record<NodeJS.Platform, string>> = {
  darwin: "/Library/Application Support/ClaudeCode",
  win32: "C:\\Program Files\\ClaudeCode",
};

export function claudeSettings(machine: Machine, projectRoot: string): ClaudeSettings {
  const projects = record(machine.read(claudeFile(machine)).projects);
  const known = upToRepository(projectRoot).map((folder) => record(projects[folder.replaceAll("\\", "/")]));
  const isTrusted = known.some(({ hasTrustDialogAccepted }) => hasTrustDialogAccepted === true);
  const all = [
    join(managedFolder(), "managed-settings.json"),
    join(claudeFolder(machine), "settings.json"),
    join(projectRoot, ".claude/settings.json"),
    join(projectRoot, ".claude/settings.local.json"),
  ].map(machine.read);
  return { all, believed: isTrusted ? all : all.slice(0, 2), project: known[0] ?? {}, isTrusted };
}

export function claudeFile({ folders: { home, env } }: Machine): string {
  return join(env.CLAUDE_CONFIG_DIR || home, ".claude.json");
}

export function claudeFolder({ folders: { home, env } }: Machine): string {
  return env.CLAUDE_CONFIG_DIR || join(home, ".claude");
}

export function managedFolder(): string {
  return MANAGED[process.platform] ?? "/etc/claude-code";
}
