/** The check on what the installer asks a sandbox to show. */

import { normalize, relative } from "node:path";
import { realDisk } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import type { Places } from "../../policy/paths.js";
import { isWithin } from "../../policy/paths.js";
import type { Mount } from "../../sandbox/plan.js";
import { SANDBOX_DIRECTORY } from "../../sandbox/system.js";
import { mountable } from "../../sandbox/toolchain.js";

/**
 * `toolchain` may open no credential store, nor the state. `own` may be a package or an image from the state directory,
 * or a file or link under `/sandbox`.
 */
export function checkProposed(toolchain: readonly string[], own: readonly Mount[], places: Places): void {
  const refused = [
    ...toolchain.filter((path) => realDisk.kind(path) && mountable([path], places).length === 0),
    ...own.filter((mount) => !isOwn(mount, places)).map(({ path }) => path),
  ];
  if (refused.length === 0) return;
  throw new GateError(
    "internal",
    `A sandbox may not be given ${refused.join(", ")}.`,
    "This is a fault in soba-gate. Please report it.",
  );
}

/** Whether a path is in a folder that an install or a pull fills. */
function isInstalled(path: string, { stateRoot }: Places): boolean {
  return /^(packages|servers\/[^/]+)\/(package-\w+|resolving)(\/|$)/.test(relative(stateRoot, normalize(path)));
}

function isOwn(mount: Mount, places: Places): boolean {
  if (mount.kind === "read" || mount.kind === "write")
    return mount.path === mount.source && isInstalled(mount.source, places);
  return (mount.kind === "text" || mount.kind === "link") && isWithin(SANDBOX_DIRECTORY, normalize(mount.path));
}
