/**
 * Masks are set at start. A missing path gets none, since its mount point would be left in the project, and the kernel
 * drops one when its file is replaced from outside. So a protected path that is new or replaced is reported, and so is
 * an edit to a file that the user runs.
 */

import { type FSWatcher, lstatSync, statSync, watch } from "node:fs";
import { basename, dirname, join } from "node:path";
import { realDisk } from "../base/disk.js";
import { readManifest } from "../base/manifest.js";
import { CONFIG_DIRECTORY, isEnvFile, PROTECTED_IN_PROJECT } from "../policy/paths.js";

export type Change = "created" | "replaced" | "edited";
export type Watched = Readonly<Record<"secrets" | "guarded" | "run", readonly string[]>>;

/** Of each kind. A server that makes endless `.env.N` files must not be able to flood the log. */
const MOST_REPORTS = 100;
const SETTLE_MS = 500;
const IDLE_MS = 30_000;
/** However large the project, looking takes no more than this share of the time. */
const BUSY_SHARE = 0.02;
const RUN_FROM_MANIFEST = ["scripts", "husky", "simple-git-hooks", "lint-staged", "packageManager"];
const NO_SCRIPTS = "no scripts";

/** What is protected in the project's root. It is known without a search. */
export function inRootOf(projectRoot: string, writable: boolean): Watched {
  const paths = (names: readonly string[]): string[] => names.map((name) => join(projectRoot, name));
  return {
    secrets: paths(realDisk.list(projectRoot).filter(isEnvFile)),
    guarded: paths(writable ? [CONFIG_DIRECTORY, ...PROTECTED_IN_PROJECT] : []),
    run: [],
  };
}

export class Watch {
  readonly #find: () => Watched | undefined;
  readonly #report: (path: string, change: Change, isLast: boolean) => void;
  readonly #known = new Map<string, string>();
  readonly #reported = { secrets: 0, guarded: 0, run: 0 };
  readonly #idle = setInterval(() => this.lookSoon(), IDLE_MS).unref();
  #watcher: FSWatcher | undefined;
  #timer: NodeJS.Timeout | undefined;
  #pauseMs = SETTLE_MS;
  #ended = false;

  /** `first` is what the masks were made from. After a report that `isLast`, no more of its kind follow. */
  constructor(
    projectRoot: string,
    first: Watched,
    find: () => Watched | undefined,
    report: (path: string, change: Change, isLast: boolean) => void,
  ) {
    this.#find = find;
    this.#report = report;
    for (const [, path, mark] of marksOf(first)) this.#known.set(path, mark);
    try {
      this.#watcher = watch(projectRoot, { persistent: false }, () => this.lookSoon()).on("error", () => {});
    } catch {
      // Out of inotify watches: the other looks still report.
    }
  }

  lookSoon(): void {
    if (!this.#ended) this.#timer ??= setTimeout(() => this.#look(), this.#pauseMs).unref();
  }

  /** After one last look. */
  end(): void {
    this.#ended = true;
    this.#watcher?.close();
    clearInterval(this.#idle);
    clearTimeout(this.#timer);
    this.#look();
  }

  #look(): void {
    this.#timer = undefined;
    const startedAt = performance.now();
    const watched = this.#find();
    for (const [kind, path, mark] of watched ? marksOf(watched) : []) {
      const before = this.#known.get(path);
      if (mark === before || this.#reported[kind] === MOST_REPORTS) continue;
      this.#known.set(path, mark);
      if (before === undefined && mark === NO_SCRIPTS) continue;
      const change = kind === "run" ? "edited" : before === undefined ? "created" : "replaced";
      this.#report(path, change, ++this.#reported[kind] === MOST_REPORTS);
    }
    this.#pauseMs = Math.max(SETTLE_MS, (performance.now() - startedAt) / BUSY_SHARE);
  }
}

function marksOf(watched: Watched): [kind: keyof Watched, path: string, mark: string][] {
  const kinds = new Map(
    (["run", "secrets", "guarded"] as const).flatMap((kind) => watched[kind].map((path) => [path, kind] as const)),
  );
  return [...kinds].flatMap(([path, kind]) => {
    const mark = markOf(path, kind === "run");
    return mark === undefined ? [] : [[kind, path, mark]];
  });
}

function markOf(path: string, ofContent: boolean): string | undefined {
  try {
    const stats = (ofContent ? statSync : lstatSync)(path, { throwIfNoEntry: false });
    if (!stats || !ofContent) return stats && `${stats.ino} ${stats.birthtimeMs}`;
    const manifest = basename(path) === "package.json" && readManifest(dirname(path));
    if (!manifest) return `${stats.ino} ${stats.ctimeMs}`;
    const run = Object.entries(manifest).filter(([key]) => RUN_FROM_MANIFEST.includes(key));
    return run.length > 0 ? JSON.stringify(run) : NO_SCRIPTS;
  } catch {
    // The server can take away our right to look, which is worth a report too.
    return "unreadable";
  }
}
