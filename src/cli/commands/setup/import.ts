import { realPath } from "../../../base/disk.js";
import { exitCodeOf, GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import { counted, keyText, leaves } from "../../../redact/layout.js";
import { printableJson, printableLine } from "../../../redact/printable.js";
import { Additions } from "../../../setup/additions/additions.js";
import { labelled } from "../../../setup/additions/grants.js";
import type { Draft } from "../../../setup/config/edit.js";
import { editConfig } from "../../../setup/config/editing.js";
import { foldersOf, hostOfFile } from "../../../setup/hosts/table.js";
import { convert, freeId } from "../../../setup/import/convert.js";
import { type Fields, ForeignFile, type ForeignServer } from "../../../setup/import/foreign.js";
import { offerToKeychain } from "../../additions.js";
import type { Session } from "../../session.js";

interface Flags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function importServers(session: Session, file: string, flags: Flags): Promise<number | undefined> {
  return editConfig(session.gateway({ user: false }).project, (draft) => importInto(draft, session, file, flags));
}

/** Importing approves nothing, so with nobody to ask it goes ahead. */
async function importInto(draft: Draft, session: Session, file: string, flags: Flags): Promise<number | undefined> {
  const gateway = session.gateway();
  const { projectRoot } = gateway.project.places;
  const additions = new Additions(gateway, draft);
  const added: { id: string; entry: Fields; notes: string[] }[] = [];
  const skipped: { name: string; reason: string }[] = [];
  const { foreign, servers } = read(file);
  const folders = foldersOf(gateway.project.places.home, gateway.project.env);
  const around = {
    projectRoot: gateway.project.personal ? undefined : projectRoot,
    host: hostOfFile(file, folders),
    hostSettings: () => foreign.root,
    isSet: (name: string) => gateway.variables.isSet(name),
  };
  const switchFile = around.host?.switchFile?.(folders);
  const switches = switchFile === undefined ? undefined : ForeignFile.read(switchFile);
  for (const server of servers) {
    try {
      refuseIfUnused(server, servers, projectRoot);
      const converted = convert(server, around);
      const id = freeId(converted.id, new Set(additions.entries.keys()));
      const isSwitchedOff = switches?.at([server.name.toLowerCase(), "enabled"]) === false;
      const off = (isSwitchedOff || foreign.refuses(server.name, projectRoot)) && { enabled: false };
      const { entry, grants } = additions.add(id, { ...converted.launch, ...converted.settings, ...off });
      added.push({
        id,
        entry,
        notes: [...converted.losses, ...converted.changes, ...converted.notes, ...labelled(grants)].map((text) =>
          gateway.sanitizer.diagnostic(text),
        ),
      });
    } catch (error) {
      const { message, hint } = session.safe(error);
      skipped.push({ name: server.name, reason: `${message.replace(/^.*?:\d+:\d+: /, "")} ${hint}` });
    }
  }
  const preview = [
    ...added.flatMap(({ id, entry, notes }) => [
      `+ ${id}`,
      ...[...linesOf(entry), ...notes.map((note) => `Note: ${note}`)].map((line) => `    ${line}`),
    ]),
    ...skipped.map(({ name, reason }) => `- ${name} is skipped. ${reason}`),
  ]
    .map(printableLine)
    .join("\n");
  if (flags.dryRun || added.length === 0) {
    const refused = new GateError("config_invalid", `No server of ${file} can be imported.`, "See each one's reason.");
    const error = added.length === 0 ? refused : undefined;
    session.print(`${preview}\nNothing was written.`, { added, skipped, written: false, error });
    return error && exitCodeOf(error.code);
  }

  const asking = session.interactive && !flags.yes;
  if (asking) session.note(preview);
  if (asking && !(await (await import("../../prompt.js")).agreed(`Add ${counted(added.length, "server")}?`))) {
    throw new GateError("denied", "Nothing was imported.", "The config file is as it was.");
  }
  draft.addServers(additions.entries);
  draft.save();
  const secrets = await offerToKeychain(session, additions.tokens, flags.yes);
  const done = advise`Added ${counted(added.length, "server")} to ${gateway.project.configFile}.\nNext, run ${cli("approve")}`;
  return session.print(asking ? done : `${preview}\n${done}`, { added, skipped, written: true, ...secrets });
}

function read(file: string): { foreign: ForeignFile; servers: ForeignServer[] } {
  const foreign = ForeignFile.read(file);
  if (!foreign)
    throw new GateError(
      "usage",
      `There is no file ${file}.`,
      advise`To find your agents' config files, run ${cli("status")}`,
    );
  const { servers } = foreign;
  if (servers.length > 0) return { foreign, servers };
  const hint = 'Give a file with "mcpServers", "servers" or [mcp_servers].';
  throw new GateError("usage", `${file} lists no MCP servers.`, hint);
}

function refuseIfUnused(server: ForeignServer, all: readonly ForeignServer[], projectRoot: string): void {
  const here = all.filter(({ project }) => project === undefined || realPath(project) === projectRoot);
  if (!here.includes(server))
    throw new GateError("usage", `It belongs to the project ${server.project}.`, "Import it there.");
  if (here.findLast(({ name }) => name === server.name) !== server)
    throw new GateError("usage", "A later entry of that name takes its place.", "Rename one to keep both.");
}

function linesOf(entry: Fields): string[] {
  return Object.entries(entry).flatMap(([key, value]) =>
    Array.isArray(value)
      ? `${key}: ${value.map((item) => printableJson(item)).join(" ")}`
      : leaves(keyText(key), value).map((leaf) => leaf.join(": ")),
  );
}
