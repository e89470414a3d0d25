/** Reads what a server's supervisors have kept. */
import { appendFileSync, closeSync, openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";
import { attempt, GateError } from "../../base/errors.js";
import {
  CONTENTS,
  digestOfContent,
  type FileState,
  JOURNAL,
  JOURNAL_VERSION,
  type Line,
  type State,
} from "../../sandbox/undo/journal.js";

export interface PathChange {
  readonly path: string;
  readonly before: State;
  /** Absent while the call runs, and for good if the supervisor was killed. */
  after?: State;
}

export interface Move {
  readonly from: string;
  readonly to: string;
  readonly inode: number;
}

/** The changes between two moves can be taken back in any order. */
export type Stage = Map<string, PathChange> | Move;

export class Journal {
  readonly name: string;
  /** By id, the tool of each call that was running. Empty for what a server did between calls. */
  readonly calls = new Map<string, string>();
  readonly stages: Stage[] = [];
  readonly undone = new Set<number | "all">();
  time = "";
  isFull = false;
  readonly #base: string;

  constructor(directory: string, name: string) {
    this.name = name;
    this.#base = join(directory, name);
    // A running server may have pruned it just now.
    for (const text of (attempt(() => readFileSync(this.#base + JOURNAL, "utf8")) ?? "").split("\n")) {
      // A kill can leave half a line, and the change that it tells of was then not made.
      const line: Line | undefined = attempt(() => JSON.parse(text));
      if (typeof line === "object" && line) this.#take(line);
    }
  }

  /** Undefined if they were not kept, or are damaged. */
  contentsOf({ at, size, digest }: FileState): Buffer | undefined {
    const fd = at === undefined ? undefined : attempt(() => openSync(this.#base + CONTENTS, "r"));
    if (fd === undefined) return undefined;
    try {
      const content = Buffer.alloc(size);
      readSync(fd, content, 0, size, at as number);
      return digestOfContent(content) === digest ? content : undefined;
    } finally {
      closeSync(fd);
    }
  }

  markUndone(undone: number | "all"): void {
    appendFileSync(this.#base + JOURNAL, `\n${JSON.stringify({ undone } satisfies Line)}\n`);
  }

  #take(line: Line): void {
    const last = this.stages.at(-1);
    if ("version" in line) {
      if (line.version > JOURNAL_VERSION)
        throw new GateError(
          "state_unavailable",
          `${this.#base + JOURNAL} was written by a newer soba-gate.`,
          "Upgrade soba-gate.",
        );
      this.time = line.time;
    } else if ("call" in line) this.calls.set(line.call, line.tool);
    else if ("undone" in line) this.undone.add(line.undone);
    else if ("isFull" in line) this.isFull = true;
    else if ("from" in line) this.stages.push(line);
    else if ("after" in line) Object.assign((last instanceof Map && last.get(line.path)) || {}, line);
    else if (last instanceof Map) last.set(line.path, line);
    else this.stages.push(new Map([[line.path, line]]));
  }
}
