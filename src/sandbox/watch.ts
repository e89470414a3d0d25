/**
 * Masks are set at start. A missing path gets none, since its mount point would be left in the project, and the kernel
 * drops one when its file is replaced from outside. So a protected path that is new or replaced is reported.
 */
import { type FSWatcher, lstatSync, watch } from "node:fs";
import { join } from "node:path";
import { CONFIG_DIRECTORY, isEnvFile, PROTECTED_IN_PROJECT } from "../policy/paths.js";
import { realDisk } from "./disk.js";

/** A server that makes endless `.env.N` files must not be able to flood the log. */
const MOST_REPORTS = 50;
const SETTLE_MS = 500;

/** Returns the function that ends the watch, after one last look. */
export function watchProtectedPaths(
  projectRoot: string,
  writable: boolean,
  onUnmasked: (path: string) => void,
): () => void {
  const guarded = writable ? [CONFIG_DIRECTORY, ...PROTECTED_IN_PROJECT] : [];
  const matters = (name: string): boolean => guarded.includes(name) || isEnvFile(name);
  const known = new Map<string, string>();
  const reports = { guarded: 0, env: 0 };
  const look = (report: (path: string) => void): void => {
    for (const name of [...guarded, ...realDisk.list(projectRoot).filter(isEnvFile).slice(0, MOST_REPORTS)]) {
      const path = join(projectRoot, name);
      const [identity, kind] = [identityOf(path), isEnvFile(name) ? "env" : "guarded"] as const;
      if (identity === undefined || identity === known.get(name) || reports[kind]++ > 2 * MOST_REPORTS) continue;
      known.set(name, identity);
      report(path);
    }
  };
  look(() => {});
  let watcher: FSWatcher | undefined;
  let timer: NodeJS.Timeout | undefined;
  const lookSoon = (): void => {
    timer ??= setTimeout(() => {
      timer = undefined;
      look(onUnmasked);
    }, SETTLE_MS);
  };
  try {
    watcher = watch(projectRoot, { persistent: false }, (_event, name) => matters(name ?? "") && lookSoon()).on(
      "error",
      () => {},
    );
  } catch {
    // Out of inotify watches: the last look still reports.
  }
  return () => {
    watcher?.close();
    clearTimeout(timer);
    look(onUnmasked);
  };
}

function identityOf(path: string): string | undefined {
  try {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats && `${stats.ino} ${stats.birthtimeMs}`;
  } catch {
    // The server can take away our right to look, which is worth a report too.
    return "unreadable";
  }
}
