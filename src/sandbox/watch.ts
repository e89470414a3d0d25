/** A mask for a missing path would leave a file in the project, so a protected path that appears is reported instead. */
import { type FSWatcher, lstatSync, watch } from "node:fs";
import { join } from "node:path";
import { CONFIG_DIRECTORY, isEnvFile, PROTECTED_IN_PROJECT } from "../policy/paths.js";
import { realDisk } from "./disk.js";

/** Returns the function that ends the watch, after one last look. */
export function watchProtectedPaths(projectRoot: string, onAppeared: (path: string) => void): () => void {
  const matters = (name: string): boolean =>
    PROTECTED_IN_PROJECT.includes(name) || name === CONFIG_DIRECTORY || isEnvFile(name);
  const known = new Map<string, string>();
  const look = (report: (path: string) => void): void => {
    for (const path of realDisk
      .list(projectRoot)
      .filter(matters)
      .map((name) => join(projectRoot, name))) {
      // A symlink cannot be mounted over, so one that is replaced counts as new.
      const stats = lstatSync(path, { throwIfNoEntry: false });
      const identity = stats?.isSymbolicLink() ? `link ${stats.ino} ${stats.ctimeMs}` : "present";
      if (known.get(path) !== identity) report(path);
      known.set(path, identity);
    }
  };
  look(() => {});
  let watcher: FSWatcher | undefined;
  let timer: NodeJS.Timeout | undefined;
  const lookSoon = (): void => {
    timer ??= setTimeout(() => {
      timer = undefined;
      look(onAppeared);
    }, 500);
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
    look(onAppeared);
  };
}
