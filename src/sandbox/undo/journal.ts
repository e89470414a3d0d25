/**
 * What is kept so that changes can be taken back. A journal covers one stretch of changes, usually one call's. It is a
 * file of JSON lines, with the old contents one after another in a second file beside it.
 */
import { closeSync, constants, lstatSync, openSync, readlinkSync, readSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { realDisk } from "../../base/disk.js";
import { attempt } from "../../base/errors.js";
import { isOpenElsewhere } from "../linux/lease.js";

export type State =
  | { readonly kind: "absent" | "other" }
  | { readonly kind: "folder"; readonly mode: number }
  | { readonly kind: "link"; readonly target: string }
  | FileState;

export interface FileState {
  readonly kind: "file";
  readonly mode: number;
  readonly size: number;
  readonly modifiedAt: number;
  /** Absent if it was not read. */
  readonly digest?: string;
  /** Where its contents start in the second file, if they were kept. */
  readonly at?: number;
  /** Somebody had it open for writing. */
  readonly isOpen?: boolean;
}

export type Line =
  | { readonly version: number; readonly time: string }
  /** A call that was running during some of these changes. The gateway adds it. */
  | { readonly call: string; readonly tool: string }
  /** Written before the path is first changed. */
  | { readonly path: string; readonly before: State }
  /** Written when the changes are sealed, and before a move. */
  | { readonly path: string; readonly after: State }
  /** A folder, or a file that is too large to keep. */
  | { readonly from: string; readonly to: string; readonly inode: number }
  /** There were more changes than a journal holds. */
  | { readonly isFull: true }
  /** `undo` has dealt with this stage, or with all of them. */
  | { readonly undone: number | "all" };

export const JOURNAL_VERSION = 1;
export const JOURNAL = ".jsonl";
export const CONTENTS = ".old";
export const UNDO_DIRECTORY = "undo";
export const UNDO_LIMITS = { fileMb: 16, serverMb: 256, days: 7, journals: 500 } as const;
export const MB = 1024 * 1024;

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = constants;
const DAY_MS = 86_400_000;

/** What is at a path now, with the contents of a file of at most `largest` bytes. */
export function inspect(
  path: string | Buffer,
  { largest = UNDO_LIMITS.fileMb * MB, asksIfOpen = true } = {},
): { state: State; content?: Buffer } {
  const stats = attempt(() => lstatSync(path, { throwIfNoEntry: false }));
  if (!stats) return { state: { kind: "absent" } };
  const mode = stats.mode & 0o7777;
  if (stats.isDirectory()) return { state: { kind: "folder", mode } };
  if (stats.isSymbolicLink()) return { state: { kind: "link", target: readlinkSync(path) } };
  if (!stats.isFile()) return { state: { kind: "other" } };
  const fd = attempt(() => openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  if (fd === undefined) return { state: { kind: "file", mode, size: stats.size, modifiedAt: stats.mtimeMs } };
  try {
    const content = stats.size <= largest ? Buffer.allocUnsafe(stats.size) : undefined;
    const isRead = content !== undefined && readSync(fd, content) === content.length;
    const digest = isRead ? digestOfContent(content) : undefined;
    const isOpen = (asksIfOpen && isOpenElsewhere(fd, "for writing")) || undefined;
    return {
      state: { kind: "file", mode, size: stats.size, modifiedAt: stats.mtimeMs, digest, isOpen },
      content: isRead ? content : undefined,
    };
  } finally {
    closeSync(fd);
  }
}

export function digestOfContent(content: Buffer): string {
  // Loading it takes a tenth of a supervisor's start, and most servers never write.
  return process.getBuiltinModule("node:crypto").hash("sha256", content, "base64");
}

export function isSame(a: State, b: State): boolean {
  if (a.kind === "file" && b.kind === "file") return a.mode === b.mode && hasSameContent(a, b);
  if (a.kind === "folder" && b.kind === "folder") return a.mode === b.mode;
  if (a.kind === "link" && b.kind === "link") return a.target === b.target;
  return a.kind === b.kind;
}

export function hasSameContent(a: FileState, b: FileState): boolean {
  return a.digest && b.digest ? a.digest === b.digest : a.size === b.size && a.modifiedAt === b.modifiedAt;
}

/** Newest first. A name starts with its time. */
export function journalsIn(directory: string): string[] {
  const names = realDisk.list(directory).filter((name) => name.endsWith(JOURNAL));
  return names
    .map((name) => name.slice(0, -JOURNAL.length))
    .sort()
    .reverse();
}

export function removeJournal(directory: string, name: string): void {
  for (const ending of [CONTENTS, JOURNAL]) rmSync(join(directory, name + ending), { force: true });
}

/** Removes the oldest until the rest are within the limits. The newest goes only by age. */
export function pruneJournals(directory: string): void {
  let bytes = 0;
  for (const [index, name] of journalsIn(directory).entries()) {
    const files = [JOURNAL, CONTENTS].map((ending) =>
      statSync(join(directory, name + ending), { throwIfNoEntry: false }),
    );
    for (const file of files) bytes += file?.size ?? 0;
    const isOld = Date.now() - (files[0]?.mtimeMs ?? 0) > UNDO_LIMITS.days * DAY_MS;
    const isOver = index >= UNDO_LIMITS.journals || (index > 0 && bytes > UNDO_LIMITS.serverMb * MB);
    if (isOld || isOver) removeJournal(directory, name);
  }
}
