import { basename, dirname, join, resolve } from "node:path";
import { realDisk, realPath, upwards } from "../base/disk.js";
import { readText } from "../base/text-file.js";

/**
 * For a project in a linked git worktree: the same project in the main one. A clone can bring a `.git` file that
 * points anywhere, so the repository must point back.
 */
export function mainWorktreeOf(projectRoot: string): string | undefined {
  const top = upwards(projectRoot).find((directory) => realDisk.kind(join(directory, ".git")));
  if (!top || realDisk.kind(join(top, ".git")) !== "file") return undefined;
  const own = target(join(top, ".git"));
  const repository = own && dirname(dirname(own));
  if (!repository || basename(repository) !== ".git" || target(join(own, "gitdir")) !== join(top, ".git"))
    return undefined;
  return join(dirname(repository), projectRoot.slice(top.length));
}

function target(file: string): string | undefined {
  try {
    const written = readText(file)
      ?.replace(/^gitdir: /, "")
      .trim();
    return written && realPath(resolve(dirname(file), written));
  } catch {
    return undefined;
  }
}
