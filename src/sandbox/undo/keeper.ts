/** In the supervisor: keeps what is about to be changed, and at a seal reports what has come of it. */

import { closeSync, lstatSync, mkdirSync, openSync, readdirSync, readSync, writeSync } from "node:fs";
import { basename, join } from "node:path";
import { attempt } from "../../base/errors.js";
import { refusal } from "../linux/libc.js";
import { runFromManifest } from "../project/run-later.js";
import { folded, type Tell, type Touched } from "../supervisor/messages.js";
import { asBuffer, asText } from "../supervisor/view.js";
import {
  CONTENTS,
  type FileState,
  inspect,
  isSame,
  JOURNAL,
  JOURNAL_VERSION,
  type Line,
  MB,
  pruneJournals,
  removeJournal,
  type State,
  UNDO_LIMITS,
} from "./journal.js";

interface OpenJournal {
  readonly name: string;
  readonly lines: number;
  contents?: number;
  bytes: number;
  readonly changes: Touched[];
}

const MOST_PATHS = 200_000;
const MOST_OPEN_FILES = 64;
const MOST_EDITS_TOLD = 100;
const PRUNE_EVERY_MS = 5_000;

/** Paths are the user's, with one character for each byte. */
export class Keeper {
  readonly #directory: string;
  readonly #runOnRequest: (path: string) => string | undefined;
  readonly #tell: Tell;
  /** How each path stood before it was first changed, since the last seal or move. */
  readonly #touched = new Map<string, State>();
  /** Files that were open for writing at the last seal, as they were then. */
  readonly #leftOpen = new Map<string, FileState>();
  readonly #edited = new Set<string>();
  #journal: OpenJournal | undefined;
  #isFull = false;
  #prunedAt = Number.NEGATIVE_INFINITY;

  constructor(directory: string, runOnRequest: (path: string) => string | undefined, tell: Tell) {
    this.#directory = directory;
    this.#runOnRequest = runOnRequest;
    this.#tell = tell;
  }

  /** Throws if the change cannot be written down, and it must then not be made. */
  touch(path: string): void {
    if (this.#touched.has(path)) return;
    const journal = this.#open();
    if (this.#touched.size + journal.changes.length >= MOST_PATHS) return void this.#overflow(path);
    const room = Math.min(UNDO_LIMITS.fileMb * MB, UNDO_LIMITS.serverMb * MB - journal.bytes);
    const { state, content } = inspect(asBuffer(path), { largest: room, asksIfOpen: false });
    // Through a descriptor that was open all along, it may have been changed already.
    const earlier = this.#leftOpen.get(path);
    const before = earlier && !isSame(earlier, state) ? earlier : this.#kept(state, content, journal);
    this.#note(path, before);
  }

  /** `rename` carries it out. `arrivals` are the new paths of what a folder holds, as text. */
  move(from: string, to: string, rename: () => void, arrivals: readonly string[]): void {
    const stats = lstatSync(asBuffer(from));
    const isMovedWhole = stats.isDirectory() || stats.size > UNDO_LIMITS.fileMb * MB;
    // A file that was made since the last seal has no past to keep.
    if (!isMovedWhole || (stats.isFile() && this.#touched.get(from)?.kind === "absent")) {
      this.touch(from);
      this.touch(to);
      return void rename();
    }
    const target = lstatSync(asBuffer(to), { throwIfNoEntry: false });
    // The journal is written first, so the usual failures have to be foreseen.
    if (target && target.isDirectory() !== stats.isDirectory())
      throw refusal(stats.isDirectory() ? "ENOTDIR" : "EISDIR");
    if (target?.isDirectory() && from !== to && readdirSync(asBuffer(to)).length > 0) throw refusal("ENOTEMPTY");
    if (from === to) return;
    this.touch(to);
    const replaced = this.#touched.get(to) ?? { kind: "absent" };
    this.#touched.delete(to);
    this.#settle();
    this.#write({ path: asText(to), after: { kind: "absent" } });
    this.#write({ from: asText(from), to: asText(to), inode: stats.ino });
    rename();
    this.#changed(asText(from), "delete");
    this.#changed(asText(to), replaced.kind === "absent" ? "create" : "change");
    for (const path of arrivals) this.#noteIfRun(path);
  }

  seal(): void {
    for (const [path, before] of this.#leftOpen) {
      const { state } = inspect(asBuffer(path), { largest: 0 });
      if (!this.#touched.has(path) && !isSame(before, state)) this.#note(path, before);
      if (state.kind !== "file" || !state.isOpen) this.#leftOpen.delete(path);
    }
    const journal = this.#journal;
    if (journal) {
      this.#settle();
      this.#journal = undefined;
      for (const fd of [journal.lines, journal.contents]) if (fd !== undefined) closeSync(fd);
      if (journal.changes.length === 0) removeJournal(this.#directory, journal.name);
      for (const change of folded(journal.changes)) this.#tell({ type: "changed", change });
      for (const path of [...this.#edited].slice(0, MOST_EDITS_TOLD)) this.#tell({ type: "edited", path });
      this.#edited.clear();
      this.#isFull = false;
      if (journal.bytes > MB || performance.now() - this.#prunedAt > PRUNE_EVERY_MS) this.#prune();
    }
    this.#tell({ type: "sealed", keepsOpen: this.#leftOpen.size > 0 });
  }

  /** Writes down how each touched path stands now. */
  #settle(): void {
    const lines: Line[] = [];
    for (const [path, before] of this.#touched) {
      const { state: after, content } = inspect(asBuffer(path));
      lines.push({ path: asText(path), after });
      if (after.kind === "file" && after.isOpen && this.#leftOpen.size < MOST_OPEN_FILES)
        this.#leftOpen.set(path, after);
      if (isSame(before, after)) continue;
      const action = before.kind === "absent" ? "create" : after.kind === "absent" ? "delete" : "change";
      this.#changed(
        asText(path),
        action,
        () => basename(path) === "package.json" && this.#runsTheSame(before, content),
      );
    }
    this.#touched.clear();
    attempt(() => this.#write(lines));
  }

  #changed(path: string, action: Touched["action"], isHarmless = (): boolean => false): void {
    this.#journal?.changes.push({ path, action, count: 1 });
    const run = action === "delete" ? undefined : this.#runOnRequest(path);
    if (run && !(run === path && isHarmless())) this.#edited.add(run);
  }

  #runsTheSame(before: State, now: Buffer | undefined): boolean {
    const contents = this.#journal?.contents;
    const isKept = before.kind === "file" && before.at !== undefined && contents !== undefined;
    if (!now || (!isKept && before.kind !== "absent")) return false;
    const old = Buffer.alloc(isKept ? before.size : 0);
    if (isKept) readSync(contents, old, 0, old.length, before.at as number);
    return runFromManifest(old.toString()) === runFromManifest(now.toString());
  }

  /** A full disk costs the old contents, and not the change. */
  #kept(state: State, content: Buffer | undefined, journal: OpenJournal): State {
    if (state.kind !== "file" || !content) return state;
    const at = journal.bytes;
    const written = attempt(() => {
      journal.contents ??= openSync(join(this.#directory, journal.name + CONTENTS), "wx+", 0o600);
      return writeSync(journal.contents, content, 0, content.length, at);
    });
    if (written !== content.length) return state;
    journal.bytes += written;
    return { ...state, at };
  }

  #note(path: string, before: State): void {
    this.#open();
    this.#write({ path: asText(path), before });
    this.#touched.set(path, before);
  }

  /** The change is still made, and one to something that the user runs is still told. */
  #overflow(path: string): void {
    this.#noteIfRun(asText(path));
    if (!this.#isFull) this.#write({ isFull: true });
    this.#isFull = true;
  }

  #noteIfRun(path: string): void {
    const run = this.#runOnRequest(path);
    if (run && this.#edited.size < MOST_EDITS_TOLD) this.#edited.add(run);
  }

  #open(): OpenJournal {
    if (this.#journal) return this.#journal;
    const time = new Date().toISOString();
    const name = `${time.replace(/[-:.]/g, "")}-${Math.random().toString(16).slice(2, 8)}`;
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    const journal = {
      name,
      lines: openSync(join(this.#directory, name + JOURNAL), "ax", 0o600),
      bytes: 0,
      changes: [],
    };
    this.#journal = journal;
    this.#write({ version: JOURNAL_VERSION, time });
    this.#tell({ type: "changing", journal: name });
    return journal;
  }

  #write(lines: Line | Line[]): void {
    const text = [lines]
      .flat()
      .map((line) => `${JSON.stringify(line)}\n`)
      .join("");
    if (this.#journal && writeSync(this.#journal.lines, text) < Buffer.byteLength(text)) throw refusal("ENOSPC");
  }

  #prune(): void {
    this.#prunedAt = performance.now();
    attempt(() => pruneJournals(this.#directory));
  }
}
