/** The roots that a server is told: never a path that it may not see. */

import { basename, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { kindBehind, realPath } from "../../base/disk.js";
import { attempt } from "../../base/errors.js";
import type { Root } from "../../client/messages.js";
import type { StdioEntry } from "../../policy/config/entry.js";
import { isWithin, outermost } from "../../policy/paths.js";
import type { Proposal } from "../approval/proposal.js";

/** `local` is the entry with its placeholders filled in. A remote server has none, and sees no file. */
export function rootsFor(
  ofHost: readonly Root[],
  { permissions, sandboxed }: Proposal,
  local: StdioEntry | undefined,
  projectRoot: string,
): Root[] {
  if (!local) return [];
  const visible = sandboxed ? outermost([...permissions.read, ...permissions.write]).filter(isDirectory) : ["/"];
  const isVisible = (path: string): boolean => visible.some((each) => isWithin(each, path) || isWithin(path, each));
  const wanted = ofHost.length > 0 ? ofHost : ownDirectories(local, projectRoot, isVisible).map(rootAt);
  const roots = wanted.flatMap((root) => {
    const written = pathOf(root);
    if (written === undefined) return [];
    const path = realPath(written);
    if (!visible.some((each) => isWithin(each, path)))
      return visible.filter((each) => isWithin(path, each)).map(rootAt);
    return { ...rootAt(path), name: root.name, ...(path === written && { uri: root.uri }) };
  });
  return [...new Map(roots.map((root) => [root.uri, root])).values()];
}

/** Servers take roots in the place of their own folders, so under a host with none they are told those again. */
function ownDirectories(
  { args, env, cwd }: StdioEntry,
  projectRoot: string,
  isVisible: (path: string) => boolean,
): string[] {
  const directoriesIn = (words: readonly string[]): string[] =>
    words
      .filter((word) => word !== "")
      .map((word) => realPath(resolve(projectRoot, cwd, word)))
      .filter((path) => isDirectory(path) && isVisible(path));
  const named = directoriesIn(args);
  const settings = [...args.flatMap((arg) => /^--[\w-]+=(.*)/.exec(arg)?.[1] ?? []), ...Object.values(env)];
  return outermost([...(named.length > 0 ? named : [projectRoot]), ...directoriesIn(settings)]);
}

function isDirectory(path: string): boolean {
  return kindBehind(path) === "directory";
}

function rootAt(path: string): Root {
  return { uri: pathToFileURL(path).href, name: basename(path) };
}

export function pathOf({ uri }: Root): string | undefined {
  return attempt(() => resolve(fileURLToPath(uri)));
}
