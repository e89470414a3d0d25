import { join } from "node:path";
import { describeUndo } from "../../../advice/words/surroundings.js";
import { GateError } from "../../../base/errors.js";
import { shortTime } from "../../../base/local-time.js";
import { type Changes, isUndone, Undo, type Undoing } from "../../../hosts/undo/undo.js";
import type { Places } from "../../../policy/paths.js";
import { counted } from "../../../redact/layout.js";
import { printableLine } from "../../../redact/printable.js";
import { short } from "../../../setup/screens/columns.js";
import type { Session } from "../../session.js";

interface Flags {
  readonly call?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

const MOST_RESTORED_SHOWN = 40;
const MOST_OTHERS_SHOWN = 10;

export async function undo(session: Session, id: string, flags: Flags): Promise<number | undefined> {
  const gateway = await session.open();
  const { places } = gateway.project;
  const undoer = new Undo(id, join(places.stateRoot, gateway.fleet.get(id).directory));
  const all = undoer.list();
  const changes = undoer.choose(all, flags.call);
  const others = all.filter((each) => each !== changes && !isUndone(each));
  const kept = others.map(({ id: call, tool, time }) => ({ call, tool, time }));
  const rest = [
    ...(others.length > 0 ? ["Also kept, for --call:"] : []),
    ...others.slice(0, MOST_OTHERS_SHOWN).map((each) => `  ${titleOf(each)}`),
    describeUndo(),
  ];
  if (!changes)
    return session.print([`No call of ${id} has changes to take back.`, ...rest].join("\n"), {
      restored: [],
      left: [],
      kept,
    });

  const planned = undoer.rehearse(changes);
  const plan = [`${id}: ${titleOf(changes)}`, ...cautions(changes), ...linesOf(planned, places)].join("\n");
  const about = { call: changes.id, tool: changes.tool, time: changes.time };
  if (flags.dryRun)
    return session.print([plan, "Nothing was changed.", ...rest].join("\n"), {
      ...about,
      ...planned,
      kept,
      dryRun: true,
    });
  if (!flags.yes && planned.restored.length > 0) await insist(session, plan);

  const outcome = await undoer.carryOut(changes);
  const { restored, left } = outcome;
  gateway.record(id, { type: "undo", callId: changes.id, restored: restored.length, left: left.length });
  const isShown = !flags.yes && planned.restored.length > 0;
  const lines = [
    ...(isShown
      ? linesOf({ restored: [], left }, places)
      : [`${id}: ${titleOf(changes)}`, ...cautions(changes), ...linesOf(outcome, places)]),
    `Took back ${counted(restored.length, "change")}${left.length > 0 ? `, and left ${left.length}` : ""}.`,
  ];
  session.print(lines.join("\n"), { ...about, ...outcome });
  return left.length > 0 ? 1 : undefined;
}

async function insist(session: Session, plan: string): Promise<void> {
  session.note(plan);
  if (!session.interactive)
    throw new GateError(
      "denied",
      "Nothing was changed: there is nobody to ask.",
      "Run this in a terminal, or add --yes.",
    );
  if (!(await (await import("../../prompt.js")).agreed("Take these back?")))
    throw new GateError("denied", "Nothing was changed.", "Your files stay as they are.");
}

function titleOf({ id, tool, time }: Changes): string {
  return printableLine(`${id.slice(0, 8)}  ${shortTime(time)}  ${tool ?? "(between calls)"}`);
}

function cautions({ id, journals }: Changes): string[] {
  const others = new Set(journals.flatMap(({ calls }) => [...calls.keys()]).filter((each) => each !== id));
  return [
    others.size > 0 &&
      `${counted(others.size, "other call")} ran at the same time, and may have made some of these changes.`,
    journals.some(({ isFull }) => isFull) && "It changed more paths than can be kept. Only the first are here.",
  ].filter((line) => line !== false);
}

/** Every path that is left is named. */
function linesOf({ restored, left }: Undoing, places: Places): string[] {
  const more = restored.length - MOST_RESTORED_SHOWN;
  return [
    ...restored
      .slice(0, MOST_RESTORED_SHOWN)
      .map(({ path, action }) => `  ${action.padEnd(10)}${printableLine(short(path, places))}`),
    ...(more > 0 ? [`  and ${more} more`] : []),
    ...left.map(({ path, reason }) => `  ${"leave".padEnd(10)}${printableLine(short(path, places))}: ${reason}`),
  ];
}
