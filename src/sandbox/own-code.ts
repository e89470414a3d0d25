/** The gateway's own files: what its helper needs to read, and what no server may write. */
import { join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { realDisk, realPath, upwards } from "../base/disk.js";
import type { Places } from "../policy/paths.js";
import { isSystemPath } from "./system.js";
import { modulesAround, toolchainOf } from "./toolchain.js";

/** The runtime that runs the gateway also runs the network helper, even from inside the project or a dot directory. */
export function ownRuntime(places: Places): string[] {
  const runtime = realPath(process.execPath);
  const layout = modulesAround(runtime).length > 0 ? [] : toolchainOf(runtime, places);
  return isSystemPath(runtime) ? [] : [...layout, runtime];
}

function ownFile(): string {
  return realPath(fileURLToPath(import.meta.url));
}

export function ownCode(): string[] {
  const file = ownFile();
  // There is none if a host has bundled the gateway into one file.
  const root = upwards(file).find((directory) => realDisk.kind(join(directory, "package.json")));
  const parts = root ? [relative(root, file).split(sep)[0] as string, "node_modules", "package.json"] : [];
  return [...modulesAround(file), ...parts.map((part) => realPath(join(root ?? "", part))), file];
}
