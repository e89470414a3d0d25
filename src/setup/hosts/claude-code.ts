/** Which servers Claude Code runs. */
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { realDisk, upwards } from "../../base/disk.js";
import { fitsGlob } from "../../policy/calls.js";
import { commandLineIn } from "../entries/serving.js";
import { type Fields, record, words } from "../import/foreign.js";
import { claudePlugins } from "./claude-plugins.js";
import { claudeSettings, managedFolder } from "./claude-settings.js";
import { type Found, filesAbove, type HostRules, type Machine, type Obstacle, turnedOff, untrusted } from "./found.js";

const MANAGED: Obstacle = { message: "Your administrator has set it.", hint: "Ask them to put it behind soba-gate." };

export const CLAUDE_CODE: HostRules = {
  refusal,
  plugins: claudePlugins,

  moreFiles: (host, { projectRoot }) => [
    { host, file: managedServers(), projectRoot: undefined, obstacle: MANAGED },
    ...filesAbove(host, upwards(projectRoot).slice(1), [".mcp.json"]),
  ],

  /** Claude Code hides a plugin's server while another entry launches the same thing. */
  obstacle(found, all) {
    const twin = all.find(
      (other) =>
        Boolean(other.override) !== Boolean(found.override) &&
        !other.refusal &&
        isDeepStrictEqual(signatureOf(other.server.fields), signatureOf(found.server.fields)),
    );
    if (!twin) return undefined;
    const [plugin, entry] = (twin.override ? [twin, found] : [found, twin]).map(({ server }) => server.name);
    return {
      message: `Claude Code hides ${plugin} only while ${entry} has the same command, and the rules for one name do not hold for the other.`,
      hint: "Delete the entry or turn the plugin off, then run soba-gate protect",
    };
  },
};

function refusal(found: Found, machine: Machine): Obstacle | undefined {
  const { host, file, server, override } = found;
  const { all, believed, project, isTrusted } = claudeSettings(machine, found.projectRoot ?? machine.projectRoot);
  const listed = (layers: readonly Fields[], key: string): unknown[] => layers.flatMap((layer) => layer[key] ?? []);
  if (file !== managedServers() && realDisk.kind(managedServers()))
    return { message: "Claude Code runs only your administrator's servers.", hint: "Delete the entry." };
  // A project's lists say nothing of whether the user's own server runs elsewhere.
  const judges = found.projectRoot ? all : all.slice(0, 2);
  if (listed(judges, "deniedMcpServers").some((rule) => matches(record(rule), found)))
    return { message: "It is among Claude Code's deniedMcpServers.", hint: "Take it off that list, or delete it." };
  if (
    judges.some(({ allowedMcpServers }) => Array.isArray(allowedMcpServers)) &&
    !isAllowed(listed(judges, "allowedMcpServers").map(record), found)
  )
    return { message: "It is not among Claude Code's allowedMcpServers.", hint: "Add it to that list, or delete it." };
  if (found.projectRoot && words(project.disabledMcpServers).includes(server.name)) return turnedOff(host);
  if (!found.projectRoot || server.project !== undefined || override) return undefined;

  if (listed([project, ...all], "disabledMcpjsonServers").includes(server.name)) return turnedOff(host);
  const enables = (layer: Fields): boolean =>
    layer.enableAllProjectMcpServers === true || words(layer.enabledMcpjsonServers).includes(server.name);
  // A clone can bring settings that enable its own servers.
  if (enables(project) || (isTrusted && believed.some(enables))) return undefined;
  if (!isTrusted) return untrusted(host);
  return {
    message: "You have not enabled it in Claude Code, so it was not started.",
    hint: "Enable it there, then run soba-gate protect",
  };
}

/** Once any rule names a command, or a URL, a name is not enough for a server of that kind. */
function isAllowed(rules: readonly Fields[], found: Found): boolean {
  const key = found.server.fields.command === undefined ? "serverUrl" : "serverCommand";
  const strict = rules.filter((rule) => key in rule);
  return (strict.length > 0 ? strict : rules).some((rule) => matches(rule, found));
}

function matches({ serverName, serverCommand, serverUrl }: Fields, { server: { name, fields } }: Found): boolean {
  if (typeof serverUrl === "string") return typeof fields.url === "string" && fitsGlob(serverUrl, fields.url);
  return serverCommand ? isDeepStrictEqual(serverCommand, commandLineIn(fields)) : serverName === name;
}

function signatureOf(fields: Fields): unknown {
  return fields.command === undefined ? fields.url : commandLineIn(fields);
}

function managedServers(): string {
  return join(managedFolder(), "managed-mcp.json");
}
