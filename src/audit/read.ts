/** Reads the records of all processes as one timeline, holding one block for each file that overlaps in time. */
import { statSync } from "node:fs";
import { chainsIn, LOG_DIRECTORY, LOG_SUFFIX, logPath, startOf } from "./chain.js";
import type { AuditRecord } from "./events.js";
import { LineCursor } from "./lines.js";

export interface Filter {
  readonly project?: string;
  /** Times as `toISOString` writes them, which sort as text. */
  readonly since?: string;
  readonly until?: string;
  readonly denied?: boolean;
  readonly where?: (record: AuditRecord) => boolean;
}

/** No file takes records for longer, with a margin for a clock that was set. */
const LONGEST_OPEN_MS = 25 * 3600 * 1000;

interface Reading {
  readonly chain: string;
  readonly cursor: LineCursor;
  record: AuditRecord;
}

export class Timeline {
  /** Lines that were not records. `audit verify` says where. */
  unreadable = 0;
  readonly #stateRoot: string;
  readonly #filter: Filter;
  readonly #cursors = new Map<string, LineCursor>();
  readonly #closed = new Set<string>();

  constructor(stateRoot: string, filter: Filter) {
    this.#stateRoot = stateRoot;
    this.#filter = filter;
  }

  /** The matching records that have been written since the last time this was read to its end. */
  *records(): Generator<AuditRecord> {
    const waiting = chainsIn(this.#stateRoot, LOG_DIRECTORY, LOG_SUFFIX).filter((chain) => !this.#closed.has(chain));
    waiting.reverse();
    const open: Reading[] = [];
    for (;;) {
      const earliest = open.length === 0 ? undefined : open.reduce((a, b) => (b.record.time < a.record.time ? b : a));
      const chain = waiting.at(-1);
      if (chain !== undefined && (!earliest || startOf(chain) <= earliest.record.time)) {
        waiting.pop();
        if (this.#endedEarlier(chain)) {
          this.#closed.add(chain);
          continue;
        }
        const cursor = this.#cursors.get(chain) ?? new LineCursor(logPath(this.#stateRoot, chain));
        this.#cursors.set(chain, cursor);
        const record = this.#nextMatch(chain, cursor);
        if (record) open.push({ chain, cursor, record });
        continue;
      }
      if (!earliest) return;
      yield earliest.record;
      const record = this.#nextMatch(earliest.chain, earliest.cursor);
      if (record) earliest.record = record;
      else open.splice(open.indexOf(earliest), 1);
    }
  }

  /** So that asking for the last minute does not read the last three months. */
  #endedEarlier(chain: string): boolean {
    const since = Date.parse(this.#filter.since ?? "");
    if (!(Date.parse(startOf(chain)) + LONGEST_OPEN_MS < since)) return false;
    return (statSync(logPath(this.#stateRoot, chain), { throwIfNoEntry: false })?.mtimeMs ?? 0) < since;
  }

  #nextMatch(chain: string, cursor: LineCursor): AuditRecord | undefined {
    for (let line = cursor.next(); line !== undefined; line = cursor.next()) {
      const record = parseRecord(line);
      if (!record) this.unreadable++;
      else if (record.type === "close") this.#closed.add(chain);
      else if (record.type !== "open" && matches(record, this.#filter)) return record;
    }
    return undefined;
  }
}

export function parseRecord(line: string): AuditRecord | undefined {
  try {
    const record = JSON.parse(line);
    return typeof record.time === "string" && typeof record.type === "string" ? record : undefined;
  } catch {
    return undefined;
  }
}

function matches(record: AuditRecord, { project, since, until, denied, where }: Filter): boolean {
  return (
    (project === undefined || record.project === project) &&
    (since === undefined || record.time >= since) &&
    (until === undefined || record.time <= until) &&
    (!denied || record.decision === "deny") &&
    (!where || where(record))
  );
}
