/** Takes back what one call did to the user's files. A path is touched only if it is still as the server left it. */

import { join } from "node:path";
import { attempt, errnoOf, GateError, messageOf } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { withLock } from "../../base/lock.js";
import {
  hasSameContent,
  isSame,
  journalsIn,
  pruneJournals,
  type State,
  UNDO_DIRECTORY,
  UNDO_LIMITS,
} from "../../sandbox/undo/journal.js";
import { REAL_DISK, Rehearsal, type UndoDisk } from "./disks.js";
import { Journal, type Move, type PathChange } from "./journals.js";

export interface Undoing {
  readonly restored: { readonly path: string; readonly action: "restore" | "delete" | "move back" }[];
  readonly left: { readonly path: string; readonly reason: string }[];
}

/** One call's changes, or one stretch of those that a server made between calls. */
export interface Changes {
  readonly id: string;
  /** Absent between calls. */
  readonly tool: string | undefined;
  readonly time: string;
  /** Newest first. */
  readonly journals: readonly Journal[];
}

const OWNER_WRITES = 0o200;
const OPEN = "it is still open for writing: stop the server, and run this again";
const FAILED = "it could not be put back";
const CHANGED = "it has been changed since";
const UNSEALED = "the call is still running, or was cut off, so it is not known how the server left it";
const UNSEEN = "it was changed through a file that was still open, so its old contents were not kept";
const UNKEPT = `its old contents were too large to keep (${UNDO_LIMITS.fileMb} MB each, ${UNDO_LIMITS.serverMb} MB in all), or cannot be read`;
const LAST_COPY = "it may be the only copy of a file that cannot be put back";

export class Undo {
  readonly #id: string;
  readonly #directory: string;

  constructor(id: string, serverDirectory: string) {
    this.#id = id;
    this.#directory = join(serverDirectory, UNDO_DIRECTORY);
  }

  /** Newest first. */
  list(): Changes[] {
    pruneJournals(this.#directory);
    const all = new Map<string, Changes>();
    for (const journal of journalsIn(this.#directory).map((name) => new Journal(this.#directory, name))) {
      const owners =
        journal.calls.size > 0 ? [...journal.calls].reverse() : [[journal.name.slice(-6), undefined] as const];
      for (const [id, tool] of journal.stages.length > 0 ? owners : [])
        all.set(id, { id, tool, time: journal.time, journals: [...(all.get(id)?.journals ?? []), journal] });
    }
    return [...all.values()];
  }

  /** The one that `call` starts, or else the last call that has not been taken back. */
  choose(all: readonly Changes[], call: string | undefined): Changes | undefined {
    if (call === undefined) return all.find((each) => each.tool !== undefined && !isUndone(each));
    const [found, other] = all.filter(({ id }) => id.startsWith(call));
    if (found && !other) return found;
    const cause = found
      ? `Several calls start with "${call}".`
      : `No changes of ${this.#id} are kept for the call "${call}".`;
    throw new GateError("usage", cause, advise`To see which are, run ${cli(`undo ${this.#id} --dry-run`)}`);
  }

  rehearse(changes: Changes): Undoing {
    return takeBack(changes, new Rehearsal(), () => {});
  }

  carryOut(changes: Changes): Promise<Undoing> {
    return withLock(this.#directory, () => {
      const outcome = takeBack(changes, REAL_DISK, (journal, stage) => journal.markUndone(stage));
      // The next `undo` goes on to the call before, unless trying this one again could help.
      if (!outcome.left.some(({ reason }) => reason === OPEN || reason === UNSEALED || reason.startsWith(FAILED)))
        for (const journal of changes.journals) journal.markUndone("all");
      return outcome;
    });
  }
}

export function isUndone({ journals }: Changes): boolean {
  return journals.every(({ undone }) => undone.has("all"));
}

function takeBack({ journals }: Changes, disk: UndoDisk, mark: (journal: Journal, stage: number) => void): Undoing {
  const outcome: Undoing = { restored: [], left: [] };
  // A program may have copied such a file before it changed or deleted it.
  const sparesNewFiles = journals.some(({ stages }) =>
    stages.some((stage) => stage instanceof Map && [...stage.values()].some(isLost)),
  );
  for (const journal of journals) {
    for (const [index, stage] of [...journal.stages.entries()].reverse()) {
      if (journal.undone.has(index)) continue;
      const left = outcome.left.length;
      if (stage instanceof Map) restore([...stage.values()], { journal, disk, outcome, sparesNewFiles });
      else moveBack(stage, disk, outcome);
      if (outcome.left.length === left) mark(journal, index);
    }
  }
  return outcome;
}

function isLost({ before, after }: PathChange): boolean {
  return before.kind === "file" && before.at === undefined && after !== undefined && !isOnlyMode(before, after);
}

function moveBack(move: Move, disk: UndoDisk, outcome: Undoing): void {
  const { from, to, inode } = move;
  if (disk.inodeOf(from) === inode) return;
  if (disk.inodeOf(to) !== inode || disk.stateOf(from).kind !== "absent")
    return void outcome.left.push({ path: to, reason: CHANGED });
  if (succeeds(to, outcome, () => disk.moveBack(move))) outcome.restored.push({ path: from, action: "move back" });
}

interface Restoring {
  readonly journal: Journal;
  readonly disk: UndoDisk;
  readonly outcome: Undoing;
  readonly sparesNewFiles: boolean;
}

/** First what is in the way goes, deepest first. Then what is missing comes back, shallowest first. */
function restore(changes: readonly PathChange[], restoring: Restoring): void {
  const { journal, disk, outcome } = restoring;
  const absent: State = { kind: "absent" };
  const due = new Map<PathChange, State>();
  // Where the user has since edited a file, the server's backup of it stays.
  const staying = new Set(
    changes.flatMap(({ path, before, after }) => {
      const now = before.kind === "file" && after ? disk.stateOf(path) : undefined;
      return now && after && before.kind === "file" && !isSame(now, after) && !isSame(now, before)
        ? (before.digest ?? [])
        : [];
    }),
  );
  for (const { path, before, after } of changes)
    if (before.kind === "absent" && after?.kind === "folder" && (after.mode & OWNER_WRITES) === 0) unlock(path, disk);
  for (const change of changes.toSorted((a, b) => b.path.length - a.path.length)) {
    const { path, before, after } = change;
    let now = disk.stateOf(path);
    if (isSame(before, after ?? now) || isSame(before, now)) continue;
    const isBackup = before.kind === "absent" && now.kind === "file" && now.size > 0 && staying.has(now.digest ?? "");
    const reason = isBackup ? LAST_COPY : obstacle(change, now, restoring);
    if (reason) {
      outcome.left.push({ path, reason });
      continue;
    }
    if (before.kind !== now.kind && now.kind !== "absent") {
      if (!succeeds(path, outcome, () => disk.put(path, now, absent))) continue;
      now = absent;
    }
    if (before.kind === "absent") outcome.restored.push({ path, action: "delete" });
    else due.set(change, now);
  }
  for (const [{ path, before }, now] of [...due].reverse()) {
    const content = before.kind === "file" && !isOnlyMode(before, now) ? journal.contentsOf(before) : undefined;
    if (succeeds(path, outcome, () => disk.put(path, now, before, content)))
      outcome.restored.push({ path, action: "restore" });
  }
}

/** A folder that the server made read-only could not be emptied. */
function unlock(path: string, disk: UndoDisk): void {
  const now = disk.stateOf(path);
  if (now.kind === "folder") attempt(() => disk.put(path, now, { ...now, mode: now.mode | OWNER_WRITES }));
}

function obstacle(
  { path, before, after }: PathChange,
  now: State,
  { journal, disk, sparesNewFiles }: Restoring,
): string | undefined {
  if (!after) return UNSEALED;
  if (before.kind === "file" && !isOnlyMode(before, after) && !journal.contentsOf(before))
    return before.isOpen ? UNSEEN : UNKEPT;
  if (now.kind === "file" && now.isOpen) return OPEN;
  // An earlier try was killed between removing the one and putting back the other.
  const isHalfDone = now.kind === "absent" && (before.kind !== after.kind || before.kind === "link");
  const isNewFolder = before.kind === "absent" && after.kind === "folder" && now.kind === "folder";
  if (!isSame(now, after) && !isHalfDone && !isNewFolder) return CHANGED;
  if (before.kind === "other") return "it was a socket or a FIFO";
  if (before.kind === "absent" && now.kind === "file" && sparesNewFiles) return LAST_COPY;
  return now.kind === "folder" && before.kind !== "folder" && !disk.isEmpty(path) ? "it is not empty" : undefined;
}

function isOnlyMode(before: State, other: State): boolean {
  return before.kind === "file" && other.kind === "file" && hasSameContent(before, other);
}

function succeeds(path: string, { left }: Undoing, step: () => void): boolean {
  try {
    step();
    return true;
  } catch (error) {
    left.push({ path, reason: `${FAILED}: ${errnoOf(error) ?? messageOf(error)}` });
    return false;
  }
}
