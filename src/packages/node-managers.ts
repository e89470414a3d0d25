/** npm and Bun. Both fetch with scripts off; the scripts run afterwards, when the registry's credentials are gone. */
import { dirname, join } from "node:path";
import { realDisk, realPath } from "../sandbox/disk.js";
import { requireExecutable, type Search, together } from "../sandbox/programs/executable.js";
import { type PackageRequest, registrySpec } from "../sandbox/programs/launchers.js";
import { defaultBin, readManifest } from "../sandbox/programs/program.js";
import { SANDBOX_PACKAGE } from "../sandbox/system.js";
import type { Contents, Manager } from "./manager.js";
import { nodeSettings } from "./node-settings.js";
import type { Runtime } from "./runtime.js";

const INSTALL_SCRIPTS = ["preinstall", "install", "postinstall"];

export function nodeManager(
  request: PackageRequest,
  { interpreter }: Runtime,
  search: Search,
  env: NodeJS.ProcessEnv,
): Manager {
  const bun = request.launcher === "bunx";
  const named = registrySpec("npx", request.specs[0] as string);
  const prefix = dirname(dirname(realPath(interpreter.path)));
  const npm = bun ? undefined : requireExecutable("npm", search);
  const builtIn = npm && join(realPath(npm.path), "../../npmrc");
  const shared = {
    settings: nodeSettings(env, search.places, { prefix, builtIn }, bun),
    inspect: (directory: string) => contentsOf(directory, named?.name),
    exactly: (spec: string, version: string) => (named ? `${named.name}@${version}` : spec),
  };
  if (!npm) {
    return {
      ...shared,
      tool: interpreter,
      env: {},
      survey: () => ["info", named?.name ?? "bun", "dist.tarball"],
      install: (specs) => [["add", "--ignore-scripts", "--exact", "--no-progress", ...specs]],
      scripts: (directory) => (hasInstallScripts(directory) ? ["pm", "trust", "--all"] : undefined),
    };
  }
  const quiet = ["--prefix", SANDBOX_PACKAGE, "--no-audit", "--no-fund", "--no-update-notifier"];
  return {
    ...shared,
    tool: together(npm, interpreter),
    env: {},
    survey: ([spec = ""]) => [...(named ? ["cache", "add", spec] : ["ping"]), "--fetch-retries=0", ...quiet],
    // npm builds a git dependency even with scripts off, so git is withheld while credentials are at hand.
    install: (specs, withCredentials) => [
      [
        "install",
        "--ignore-scripts",
        "--save-exact",
        "--fetch-retries=1",
        "--fetch-retry-mintimeout=500",
        ...(withCredentials ? ["--git=false"] : []),
        ...quiet,
        ...specs,
      ],
    ],
    scripts: (directory) =>
      hasInstallScripts(directory)
        ? ["rebuild", "--dangerously-allow-all-scripts=true", `--nodedir=${prefix}`, ...quiet]
        : undefined,
  };
}

function contentsOf(directory: string, wanted: string | undefined): Contents | undefined {
  const name = wanted ?? Object.keys(readManifest(directory)?.dependencies ?? {})[0] ?? "";
  const manifest = readManifest(join(directory, "node_modules", name));
  return manifest && { name, version: String(manifest.version), bin: defaultBin(manifest) };
}

function hasInstallScripts(directory: string): boolean {
  const inside = (parent: string): string[] => realDisk.list(parent).map((name) => join(parent, name));
  const packages = inside(join(directory, "node_modules")).flatMap((path) =>
    /\/@[^/]+$/.test(path) ? inside(path) : path,
  );
  return packages.some((path) => {
    if (realDisk.kind(path) !== "directory") return false;
    const scripts = readManifest(path)?.scripts ?? {};
    return (
      INSTALL_SCRIPTS.some((name) => scripts[name]) ||
      realDisk.kind(join(path, "binding.gyp")) ||
      hasInstallScripts(path)
    );
  });
}
