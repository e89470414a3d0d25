import { setTimeout as sleep } from "node:timers/promises";
import { GateError } from "../../../base/errors.js";
import { localTime } from "../../../base/local-time.js";
import { type LogEntry, LogFiles } from "../../../hosts/live/log-files.js";
import { printableLine } from "../../../redact/printable.js";
import type { Session } from "../../session.js";

const FOLLOW_MS = 200;

export async function logs(session: Session, id: string, { follow }: { follow?: boolean }): Promise<undefined> {
  if (follow && session.flags.json) {
    throw new GateError("usage", "--follow never ends, so it cannot give one document.", "Leave out --json.");
  }
  const { project, directory } = (await session.open()).fleet.get(id);
  const files = new LogFiles(project.places.stateRoot, directory);
  const format = entryWriter();
  const printNew = (): number => {
    const entries = [...files.entries()];
    const lines = entries.flatMap(({ lines, ...origin }) => lines.map((text) => ({ ...origin, text })));
    session.print(entries.map(format).join(""), { lines }, "verbatim");
    return lines.length;
  };
  if (printNew() === 0 && !session.flags.json)
    session.note(`${id} has printed and logged nothing${follow ? " yet" : ""}.`);
  while (follow) await sleep(FOLLOW_MS).then(printNew);
}

/** Gives a heading whenever the day or the host changes. Each line of the server's starts with a time, so none can pose as one. */
function entryWriter(): (entry: LogEntry) => string {
  let heading = "";
  return ({ time: when, host, lines }) => {
    const { day, time } = localTime(when);
    const now = printableLine(`${day}, under ${host}`);
    const above = now === heading ? "" : `${now}\n`;
    heading = now;
    return above + lines.map((line) => `${time}  ${printableLine(line)}\n`).join("");
  };
}
