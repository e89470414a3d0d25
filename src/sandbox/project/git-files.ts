/** What git runs or obeys in a work tree, wherever its config puts that, and which of its files hold credentials. */
import { dirname, join, resolve } from "node:path";
import { realDisk, realPath } from "../../base/disk.js";
import { expandHome } from "../../policy/config/placeholders.js";
import { isWithin } from "../../policy/paths.js";
import { couldBePath, isGitConfig, readGitFile, valuesIn, withoutCredentials } from "../inside/git-config.js";
import { configFilesOf, storeOf } from "../inside/repository.js";

export interface GitFiles {
  /** Each work tree, with the directory that holds its objects. */
  readonly repositories: { readonly top: string; readonly store: string }[];
  readonly obeyed: string[];
  readonly configs: string[];
  /** Each with the rest of its text. One that cannot be read has none. */
  readonly censored: [path: string, rest: string][];
}

const MOST_VALUES = 64;
const HOOK = /\/(pre|post|commit|prepare|reference)-[\w-]+$/;

/** `hooksPaths` come from the user's own config, and hold for every repository. */
export function gitFilesOf(tops: readonly string[], home: string, hooksPaths: readonly string[]): GitFiles {
  const from = (directory: string, path: string): string => resolve(directory, expandHome(path, home));
  const repositories = [...new Set(tops)].flatMap((top) => {
    const entry = realPath(join(top, ".git"));
    const store = realDisk.kind(entry) === "directory" ? entry : storeOf(top);
    if (!store) return [];
    const own = configFilesOf(store);
    const included = own.flatMap((file) =>
      settingsIn(file, "include.path", "includeif.path").map((path) => from(dirname(file), path)),
    );
    // A planted config can name any file as part of itself, such as another server's program.
    const configs = [...own, ...included]
      .map(realPath)
      .filter((path) => realDisk.kind(path) === "file" && (own.includes(path) || isGitConfig(readGitFile(path) ?? "")));
    const hooks = [
      join(store, "hooks"),
      ...hooksPaths,
      ...configs.flatMap((file) => settingsIn(file, "core.hookspath")),
    ];
    const programs = configs.flatMap((file) => settingsIn(file, "core.fsmonitor")).filter((path) => path.includes("/"));
    const obeyed = [
      ...hooks.flatMap((folder) => hooksIn(from(top, folder), top)),
      ...programs.map((path) => from(top, path)),
      ...included,
    ];
    return { top, store, obeyed, configs };
  });
  const configs = [...new Set(repositories.flatMap((each) => each.configs))];
  const censored = configs.flatMap((path): GitFiles["censored"] => {
    const text = readGitFile(path);
    const rest = withoutCredentials(text ?? "");
    return text === undefined || rest !== undefined ? [[path, rest ?? ""]] : [];
  });
  return { repositories, obeyed: repositories.flatMap((each) => each.obeyed), configs, censored };
}

/** Where the hooks' folder is the work tree itself, only the hooks in it can be kept. */
function hooksIn(folder: string, top: string): string[] {
  const inside = realDisk.list(folder).map((name) => join(folder, name));
  if (isWithin(realPath(folder), top)) return inside.filter((path) => HOOK.test(path));
  return [folder, ...inside.filter((path) => realDisk.kind(path) === "link")];
}

function settingsIn(file: string, ...keys: string[]): string[] {
  const text = readGitFile(file) ?? "";
  return keys
    .flatMap((key) => valuesIn(text, key))
    .filter(couldBePath)
    .slice(-MOST_VALUES);
}
