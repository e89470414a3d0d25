/** Version managers put a shim on PATH that needs all of HOME. This finds what it would run, without running it. */
import { basename, dirname, join } from "node:path";
import { readText } from "../../config/source.js";
import { realDisk, upwards } from "../disk.js";

/** The real program behind a volta, asdf, mise or pyenv shim, or undefined if `path` is none or names nothing installed. */
export function behindShim(path: string, cwd: string, home: string): string | undefined {
  const [name, directory, root] = [basename(path), basename(dirname(path)), dirname(dirname(path))];
  const nearest = (file: string): string[] => [...upwards(cwd), home].map((place) => textOf(join(place, file)));
  // A project's file only picks among the versions that are installed: it cannot name a path.
  const pick = (installs: string, wanted: (string | undefined)[]): string | undefined => {
    const installed = realDisk.list(installs).sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
    return wanted
      .flatMap((version) => installed.filter((each) => each === version || each.startsWith(`${version}.`)))
      .map((version) => join(installs, version, "bin", name))
      .find((program) => realDisk.kind(program));
  };

  if (directory === "bin" && basename(realDisk.realPath(path)) === "volta-shim") {
    const pinned = nearest("package.json").map((text) => /"volta"\s*:\s*\{[^}]*"node"\s*:\s*"([^"]+)"/.exec(text)?.[1]);
    const fallback = /"runtime"\s*:\s*"([^"]+)"/.exec(textOf(join(root, "tools/user/platform.json")))?.[1];
    return pick(join(root, "tools/image/node"), [...pinned, fallback]);
  }
  if (directory !== "shims") return undefined;
  if (basename(realDisk.realPath(path)) === "mise") {
    const settings = [
      ...["mise.toml", ".mise.toml", ".tool-versions"].flatMap(nearest),
      textOf(join(home, ".config/mise/config.toml")),
    ];
    const versionsOf = (tool: string): (string | undefined)[] =>
      settings.map((text) => new RegExp(`^${tool}[ =\t]+"?([^"\\s]+)`, "m").exec(text)?.[1]);
    const tools = realDisk.list(join(root, "installs")).filter((tool) => /^[\w-]+$/.test(tool));
    return tools.map((tool) => pick(join(root, "installs", tool), versionsOf(tool))).find(Boolean);
  }
  const [, plugin, version] = /^# asdf-plugin: ([\w-]+) (\S+)/m.exec(textOf(path)) ?? [];
  if (plugin) {
    const wanted = nearest(".tool-versions").map((text) => new RegExp(`^${plugin}\\s+(\\S+)`, "m").exec(text)?.[1]);
    return pick(join(root, "installs", plugin), [...wanted, version]);
  }
  const wanted = [...nearest(".python-version"), textOf(join(root, "version"))];
  return pick(
    join(root, "versions"),
    wanted.flatMap((text) => text.split(/\s+/)),
  );
}

function textOf(file: string): string {
  try {
    return readText(file) ?? "";
  } catch {
    return "";
  }
}
