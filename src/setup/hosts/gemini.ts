/** Which servers Gemini CLI runs. An entry of the user's with the name of an extension's server takes its place. */
import { dirname, join } from "node:path";
import { realDisk, realPath } from "../../base/disk.js";
import { fitsGlob } from "../../policy/calls.js";
import { isWithin } from "../../policy/paths.js";
import { record, words } from "../import/foreign.js";
import { type Found, filledIn, type HostRules, type Machine, turnedOff, untrusted } from "./found.js";
import type { KnownHost } from "./table.js";

const INSTEAD = "Turn the extension off, and add its server as an entry of your own.";

export const GEMINI: HostRules = {
  plugins: extensions,

  refusal({ host, server, projectRoot }, machine) {
    const switches = machine.read(host.switchFile?.(machine.folders) as string);
    if (record(switches[server.name.toLowerCase()]).enabled === false) return turnedOff(host);
    return projectRoot && !isTrusted(projectRoot, machine) ? untrusted(host) : undefined;
  },
};

/** The longest rule decides. */
function isTrusted(projectRoot: string, machine: Machine): boolean {
  const { security } = machine.read(join(folderOf(machine), "settings.json"));
  if (record(record(security).folderTrust).enabled === false) return true;
  if (machine.folders.env.GEMINI_CLI_TRUST_WORKSPACE === "true") return true;
  const [rule] = Object.entries(machine.read(join(folderOf(machine), "trustedFolders.json")))
    .filter(([path, level]) => isWithin(realPath(level === "TRUST_PARENT" ? dirname(path) : path), projectRoot))
    .sort(([a], [b]) => b.length - a.length);
  return rule?.[1] === "TRUST_FOLDER" || rule?.[1] === "TRUST_PARENT";
}

function extensions(host: KnownHost, machine: Machine): Found[] {
  const folder = join(folderOf(machine), "extensions");
  const enablement = machine.read(join(folder, "extension-enablement.json"));
  const installed = realDisk.list(folder).filter((name) => realDisk.kind(join(folder, name)) !== "file");
  return installed.flatMap((name) => {
    const { type, source } = machine.read(join(folder, name, ".gemini-extension-install.json"));
    const root = type === "link" ? String(source) : join(folder, name);
    const file = join(root, "gemini-extension.json");
    const manifest = machine.read(file);
    const rules = words(record(enablement[String(manifest.name)]).overrides);
    const deciding = rules.findLast((rule) => fitsGlob(rule.replace(/^!/, ""), `${machine.projectRoot}/`));
    if (deciding?.startsWith("!")) return [];

    return Object.entries(record(manifest.mcpServers)).map(([key, written]) => {
      const fields = filledIn(record(written), { extensionPath: root });
      const message = [
        rules.some((rule) => rule.startsWith("!")) &&
          "Its extension is off in some folders, and an entry of yours would run there too.",
        words(manifest.settings).length > 0 && "It takes settings that Gemini CLI gives only to an extension.",
        !fields.command && "Gemini CLI would keep the extension's URL beside an entry of yours.",
      ].find((cause) => cause !== false);
      return {
        host,
        file,
        projectRoot: undefined,
        server: { name: key, path: ["mcpServers", key], fields },
        override: { file: join(folderOf(machine), "settings.json"), path: ["mcpServers", key] },
        obstacle: message ? { message, hint: INSTEAD } : undefined,
      };
    });
  });
}

function folderOf({ folders: { home, env } }: Machine): string {
  return join(env.GEMINI_CLI_HOME || home, ".gemini");
}
