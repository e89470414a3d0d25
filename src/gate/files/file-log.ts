/** Records what one running server has done to files and been refused, and remembers what it should be told. */
import { type FileRefusal, folded, type Touched } from "../../sandbox/supervisor/messages.js";
import type { Reporter } from "../reporter.js";

export interface RefusedFile extends FileRefusal {
  readonly at: number;
}

const MOST_UNRECORDED = 5_000;
const MOST_REMEMBERED = 32;
const EDITED = "was changed, and your tools run what it says. Look at it before they do.";

export class FileLog {
  /** The latest refusal of each path. */
  refused: readonly RefusedFile[] = [];
  /** The call that is taken to cause what is reported now. */
  callId: string | undefined;
  readonly #reporter: Reporter;
  readonly #unrecorded = new Map<string, Touched & { rule: string; callId: string | undefined }>();
  readonly #untold = new Set<string>();

  constructor(reporter: Reporter) {
    this.#reporter = reporter;
  }

  changed(change: Touched): void {
    this.#reporter.recordIfAble({ type: "file", ...change, decision: "allow", rule: "write", callId: this.callId });
  }

  edited(path: string): void {
    this.#reporter.recordIfAble({ type: "protected_path", path, change: "edited" });
    this.#reporter.notice(`${path} ${EDITED}`);
    if (this.#untold.size < MOST_REMEMBERED) this.#untold.add(path);
  }

  /** Refusals cost a server nothing, so they are counted, and recorded together by `flush`. */
  refuse(refusal: FileRefusal): void {
    const { action, rule } = refusal;
    const isCrowded = this.#unrecorded.size >= MOST_UNRECORDED;
    const path = isCrowded ? "/" : refusal.path;
    const key = `${this.callId} ${action} ${rule} ${path}`;
    const count = (this.#unrecorded.get(key)?.count ?? 0) + 1;
    this.#unrecorded.set(key, { path, action, rule, count, callId: this.callId });
    const others = this.refused.filter((each) => each.path !== refusal.path || each.action !== action);
    this.refused = [...others.slice(1 - MOST_REMEMBERED), { ...refusal, at: Date.now() }];
  }

  flush(): void {
    for (const each of folded([...this.#unrecorded.values()], ({ action, rule }) => `${action} ${rule}`))
      this.#reporter.recordIfAble({ type: "file", ...each, decision: "deny" });
    this.#unrecorded.clear();
  }

  /** What a result should say of the edits since the last one. */
  takeEdits(): string[] {
    if (this.#untold.size === 0) return [];
    const paths = [...this.#untold];
    this.#untold.clear();
    return [`The server changed ${paths.join(", ")}, which your tools run. Look at that before they do.`];
  }
}
