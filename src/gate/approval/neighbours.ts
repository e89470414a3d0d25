/** Finds the code by which a server could borrow from a neighbour that may do more. */

import { basename, dirname, join, resolve } from "node:path";
import { realDisk, realPath, upwards } from "../../base/disk.js";
import { attempt } from "../../base/errors.js";
import { scriptOf } from "../../policy/command-line.js";
import { startOfRun } from "../../policy/container/command-line.js";
import { type Translated, translate } from "../../policy/container/container.js";
import { isWithin, type Places } from "../../policy/paths.js";
import { hostPathOf, sourcePath } from "../../sandbox/image/host-path.js";
import { rootsOf } from "../../sandbox/toolchain.js";
import type { Located } from "./program.js";
import type { Proposal } from "./proposal.js";
import { exceeds } from "./rank.js";

export interface Neighbour {
  readonly id: string;
  /** Real paths that it runs, which the lesser server could otherwise change. */
  readonly code: readonly string[];
}

type Run = Pick<Translated, "container" | "entry">;

/** The servers that may do more than `writer`, and run code that lies where it may write. */
export function exposedNeighbours(writer: Proposal, others: readonly (() => Proposal)[], places: Places): Neighbour[] {
  const { write } = writer.permissions;
  const overlaps = (path: string): boolean => write.some((each) => isWithin(each, path) || isWithin(path, each));
  return (writer.sandboxed && write.length > 0 ? others : []).flatMap((other) => {
    // An entry that cannot be worked out cannot run either.
    const proposal = attempt(other);
    if (!proposal?.entry.enabled) return [];
    const { id } = proposal.entry;
    if (id === writer.entry.id || !exceeds(proposal, writer)) return [];
    const code = codeOf(proposal, places).filter(overlaps);
    return code.length > 0 ? { id, code } : [];
  });
}

/** The program, its script, and where those load more from. Not the project's root: that would leave nothing to write. */
function codeOf(proposal: Proposal, places: Places): string[] {
  const { projectRoot } = places;
  const { program } = proposal;
  const image = containerOf(proposal);
  const files = [...(program ? filesRunBy(program) : []), ...(image ? mountedCodeOf(image, places) : [])];
  const around = files.flatMap((file) => [
    ...[file, realPath(file)].flatMap((each) => [dirname(each), ...rootsOf(each)]),
    ...(isWithin(projectRoot, file) ? upwards(dirname(file)).map((each) => join(each, "node_modules")) : []),
  ]);
  // A variable such as NODE_OPTIONS is code too.
  const envFiles = (image?.container.envFiles ?? program?.envFiles ?? []).map((file) => sourcePath(file, places));
  return [...new Set([...files, ...around, ...envFiles, ...(program?.mounts ?? [])].map(realPath))].filter(
    (each) => !isWithin(each, projectRoot) && realDisk.kind(each),
  );
}

export function filesRunBy({ path, args, chain, search, request, cwd = search.cwd }: Located): string[] {
  const module = basename(path).startsWith("python") && args.includes("-m") ? args[args.indexOf("-m") + 1] : undefined;
  const named = [scriptOf(path, args), ...(module ? [module.split(".")[0], `${module}.py`] : [])];
  return [...chain, ...(request?.project?.code ?? []), ...named.flatMap((name) => (name ? resolve(cwd, name) : []))];
}

/** Also for an entry that is left to the engine. */
function containerOf({ entry, image }: Proposal): Run | undefined {
  if (image?.container) return image;
  if (entry.transport !== "stdio") return undefined;
  const start = startOfRun(entry.command, entry.args);
  return start === undefined ? undefined : attempt(() => translate(entry, start, {}));
}

/** As far as the command line tells: the image's own entrypoint is not known before a pull. */
function mountedCodeOf({ container, entry }: Run, places: Places): string[] {
  const [command = "", ...args] = [
    ...(container.entrypoint ? [container.entrypoint] : []),
    ...entry.args.slice(container.skipped),
  ];
  return [command, scriptOf(command, args)]
    .flatMap((word) => (word && hostPathOf(container, word, places)) || [])
    .filter((path) => realDisk.kind(realPath(path)) === "file");
}
