/** A server's output on disk: numbered files that any number of gateways append to, of which the newest are kept. */
import { appendFileSync, mkdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { LineCursor } from "../../audit/lines.js";
import { attempt } from "../../base/errors.js";
import { decodeNote, encodeNote, namesIn } from "./notes.js";

const FILE_BYTES = 512 * 1024;
const FILES_KEPT = 4;
const SUFFIX = ".jsonl";

const entrySchema = z.object({
  time: z.string(),
  host: z.string(),
  /** `log` is the protocol's log messages. */
  source: z.enum(["stderr", "log"]),
  lines: z.array(z.string()),
});

export type LogEntry = z.infer<typeof entrySchema>;

export class LogFiles {
  readonly directory: string;
  #cursors = new Map<string, LineCursor>();

  constructor(stateRoot: string, server: string) {
    this.directory = join(stateRoot, server, "logs");
  }

  append(entry: LogEntry): void {
    attempt(() => mkdirSync(this.directory, { mode: 0o700 }));
    const names = namesIn(this.directory, SUFFIX);
    const last = names.at(-1);
    if (!last || statSync(join(this.directory, last)).size >= FILE_BYTES)
      names.push(String(Number.parseInt(last ?? "0", 10) + 1).padStart(10, "0") + SUFFIX);
    appendFileSync(join(this.directory, names.at(-1) as string), encodeNote(entry), { mode: 0o600 });
    for (const name of names.slice(0, -FILES_KEPT)) rmSync(join(this.directory, name), { force: true });
  }

  /** What has been written since this was last read to its end. */
  *entries(): Generator<LogEntry> {
    const paths = namesIn(this.directory, SUFFIX).map((name) => join(this.directory, name));
    this.#cursors = new Map(paths.map((path) => [path, this.#cursors.get(path) ?? new LineCursor(path)]));
    for (const cursor of this.#cursors.values()) {
      for (let line = cursor.next(); line !== undefined; line = cursor.next()) {
        const entry = decodeNote(line, entrySchema);
        if (entry) yield entry;
      }
    }
  }
}
