/** uv. It builds a source package in the middle of installing, so with credentials at hand it takes wheels only. */
import { join } from "node:path";
import { readText } from "../config/source.js";
import { realDisk } from "../sandbox/disk.js";
import { requireExecutable, type Search, together } from "../sandbox/programs/executable.js";
import { type PackageRequest, registrySpec } from "../sandbox/programs/launchers.js";
import type { Contents, Manager } from "./manager.js";
import type { Runtime } from "./runtime.js";
import { uvSettings } from "./uv-settings.js";

export function uvManager(
  request: PackageRequest,
  { interpreter }: Runtime,
  search: Search,
  env: NodeJS.ProcessEnv,
): Manager {
  const named = registrySpec("uvx", request.specs[0] as string);
  return {
    tool: together(requireExecutable("uv", search), interpreter),
    settings: uvSettings(env, search.places),
    env: { UV_PYTHON_DOWNLOADS: "never", UV_LINK_MODE: "copy", UV_NO_PROGRESS: "1" },
    survey: ([spec = ""]) => [
      ...["pip", "install", "--no-deps", "--no-build", "--target", "/tmp/survey", "--python", interpreter.path],
      named ? requirement(spec) : "pip",
    ],
    install: (specs, withCredentials) => [
      ["venv", "--python", interpreter.path, "venv"],
      // The package is read-only once it runs, so Python could not cache its bytecode then.
      [
        "pip",
        "install",
        "--python",
        "venv",
        ...(withCredentials ? ["--no-build"] : ["--compile-bytecode"]),
        ...specs.map(requirement),
      ],
    ],
    scripts: () => undefined,
    inspect: (directory) => contentsOf(directory, named?.name),
    exactly: (spec, version) => (named ? `${named.name}${named.extras}==${version}` : spec),
  };
}

/** `name@1.2` and `name@latest` are uvx's own spellings. */
function requirement(spec: string): string {
  return registrySpec("uvx", spec) ? spec.replace(/@latest$/, "").replace("@", "==") : spec;
}

function contentsOf(directory: string, wanted: string | undefined): Contents | undefined {
  const plain = (name: string): string => name.toLowerCase().replace(/[-_.]+/g, "_");
  const library = join(directory, "venv/lib");
  const site = join(library, realDisk.list(library).find((name) => name.startsWith("python")) ?? "", "site-packages");
  const record = realDisk
    .list(site)
    .filter((name) => name.endsWith(".dist-info"))
    .find((name) =>
      wanted
        ? plain(name.split("-")[0] as string) === plain(wanted)
        : realDisk.kind(join(site, name, "direct_url.json")),
    );
  if (!record) return undefined;
  const [name = "", version = ""] = record.replace(/\.dist-info$/, "").split("-");
  const section =
    /^\[console_scripts\]([^[]*)/m.exec(readText(join(site, record, "entry_points.txt")) ?? "")?.[1] ?? "";
  const scripts = section.match(/^[\w.-]+(?=\s*=)/gm) ?? [];
  return {
    name: wanted ?? name,
    version,
    bin: scripts.find((each) => plain(each) === plain(name)) ?? scripts[0] ?? wanted,
  };
}
