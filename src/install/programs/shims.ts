/** Version managers put a shim on PATH that needs all of HOME. This finds what it would run, without running it. */

import { basename, dirname, join } from "node:path";
import { kindBehind, realDisk, upwards } from "../../base/disk.js";
import type { Search } from "../../gate/approval/program.js";
import { asdfVersions, miseVersions, textOf } from "./version-files.js";

/** The names of Node 4, 6, 8 and so on. */
const NODE_LTS = "argon boron carbon dubnium erbium fermium gallium hydrogen iron jod krypton".split(" ");

/** The real program behind a volta, asdf, mise or pyenv shim, or undefined if `path` is none or names nothing installed. */
export function behindShim(path: string, search: Search): string | undefined {
  const name = basename(path);
  const directory = basename(dirname(path));
  const root = dirname(dirname(path));
  const nearest = (file: string): string[] =>
    [...upwards(search.cwd), search.places.home].map((place) => textOf(join(place, file)));
  // A project's file only picks among the versions that are installed: it cannot name a path.
  const pick = (installs: string, wanted: (string | undefined)[]): string | undefined => {
    const installed = realDisk.list(installs).sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
    const beforeSystem = wanted.includes("system") ? wanted.slice(0, wanted.indexOf("system")) : wanted;
    return beforeSystem
      .flatMap((version) => (version ? matching(installed, version) : []))
      .flatMap((version) => programsIn(join(installs, version), name))
      .find((program) => kindBehind(program) === "file");
  };

  if (directory === "bin" && basename(realDisk.realPath(path)) === "volta-shim") {
    const pinned = nearest("package.json").map((text) => /"volta"\s*:\s*\{[^}]*"node"\s*:\s*"([^"]+)"/.exec(text)?.[1]);
    const fallback = /"runtime"\s*:\s*"([^"]+)"/.exec(textOf(join(root, "tools/user/platform.json")))?.[1];
    return pick(join(root, "tools/image/node"), [...pinned, fallback]);
  }
  if (directory !== "shims") return undefined;
  if (basename(realDisk.realPath(path)) === "mise") {
    const versionsOf = miseVersions(search);
    const tools = realDisk.list(join(root, "installs")).filter((tool) => /^[\w-]+$/.test(tool));
    return tools.map((tool) => pick(join(root, "installs", tool), versionsOf(tool))).find(Boolean);
  }
  const providers = [...textOf(path).matchAll(/^# asdf-plugin: ([\w-]+) (\S+)/gm)];
  if (providers.length > 0) {
    const named = providers.map(([, plugin = "", version = ""]) => ({
      plugin,
      wanted: [...asdfVersions(plugin, search), version],
    }));
    return named.map(({ plugin, wanted }) => pick(join(root, "installs", plugin), wanted)).find(Boolean);
  }
  const wanted = [search.env.PYENV_VERSION ?? "", ...nearest(".python-version"), textOf(join(root, "version"))];
  return pick(
    join(root, "versions"),
    wanted.flatMap((text) => text.split(/[\s:]+/)),
  );
}

/** `installed` is newest first. mise keeps an alias such as `lts` there too, as a link. */
function matching(installed: readonly string[], written: string): string[] {
  const wanted = written
    .replace(/^(prefix:|latest:|v(?=\d))|(\.[x*])+$/g, "")
    .replace(/^lts\/\*$/, "lts")
    .replace(/[:/]/, "-");
  const numbered = installed.filter((each) => /^\d/.test(each));
  const [, less, base] = /^sub-(\d+)-(.+)$/.exec(wanted) ?? [];
  if (base) {
    const major = Number.parseInt(matching(numbered, base)[0] ?? base, 10);
    return matching(numbered, String(major - Number(less)));
  }
  const named = installed.filter((each) => each === wanted || each.startsWith(`${wanted}.`));
  if (wanted === "lts") return [...named, ...numbered.filter((each) => Number.parseInt(each, 10) % 2 === 0)];
  const line = NODE_LTS.indexOf(wanted.replace("lts-", "").toLowerCase());
  if (line >= 0) return matching(numbered, String(4 + 2 * line));
  if (wanted === "latest") return [...named, ...numbered];
  const [, operator, major] = /^(\^|~|>=) *(\d+)/.exec(wanted) ?? [];
  if (operator === ">=") return numbered.filter((each) => Number.parseInt(each, 10) >= Number(major));
  return major ? matching(numbered, major) : named;
}

/** A tool that mise unpacks from a release keeps the layout of its archive. */
function programsIn(install: string, name: string): string[] {
  return ["bin", ".", ...realDisk.list(install)].map((directory) => join(install, directory, name));
}
