import type { Draft } from "../../config/edit.js";
import { convert } from "../../config/import/convert.js";
import { type Fields, readForeignServers } from "../../config/import/foreign.js";
import { GateError } from "../../errors.js";
import { editConfig } from "../../manage/editing.js";
import { printableJson, printableLine } from "../../redact/printable.js";
import { counted, keyText, leaves } from "../../words/layout.js";
import { Additions } from "../additions.js";
import type { Session } from "../session.js";

interface Flags {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function importServers(session: Session, file: string, flags: Flags): Promise<undefined> {
  return editConfig(session.core().project, (draft) => importInto(draft, session, file, flags));
}

/** Importing approves nothing, so with nobody to ask it goes ahead. */
async function importInto(draft: Draft, session: Session, file: string, flags: Flags): Promise<undefined> {
  const core = session.core();
  const { projectRoot } = core.project.places;
  const additions = new Additions(core, draft);
  const added: { id: string; entry: Fields; notes: string[] }[] = [];
  const skipped: { name: string; reason: string }[] = [];
  for (const server of readForeignServers(file, projectRoot)) {
    try {
      const converted = convert(server, { projectRoot, isSet: (name) => core.variables.isSet(name) });
      let { id } = converted;
      for (let count = 2; added.some((other) => other.id === id); count++) id = `${converted.id.slice(0, 60)}-${count}`;
      added.push({ id, entry: additions.add(id, converted.entry), notes: converted.notes });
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
  if (flags.dryRun || added.length === 0)
    return session.print(`${preview}\nNothing was written.`, { added, skipped, written: false });

  const asking = session.interactive && !flags.yes;
  if (asking) session.note(preview);
  if (asking && !(await (await import("../prompt.js")).agreed(`Add ${counted(added.length, "server")}?`))) {
    throw new GateError("denied", "Nothing was imported.", "The config file is as it was.");
  }
  const secrets = await additions.save(session, flags.yes);
  const done = `Added ${counted(added.length, "server")} to ${core.project.configFile}.\nNext, run soba-gate approve`;
  return session.print(asking ? done : `${preview}\n${done}`, { added, skipped, written: true, ...secrets });
}

function linesOf(entry: Fields): string[] {
  return Object.entries(entry).flatMap(([key, value]) =>
    Array.isArray(value)
      ? `${key}: ${value.map((item) => printableJson(item)).join(" ")}`
      : leaves(keyText(key), value).map((leaf) => leaf.join(": ")),
  );
}
