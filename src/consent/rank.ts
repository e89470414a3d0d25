/** Compares what two servers may do, and finds the code by which the lesser could borrow from the greater. */
import { basename, dirname, join, resolve } from "node:path";
import { credentialNames } from "../config/credentials.js";
import { namesIn, variablesIn } from "../config/placeholders.js";
import { attempt } from "../errors.js";
import { startOfRun } from "../images/command-line.js";
import { type Translated, translate } from "../images/container.js";
import { hostPathOf, sourcePath } from "../images/host-path.js";
import { digestOf } from "../policy/digest.js";
import { formatHostRule } from "../policy/network.js";
import { isWithin, type Places } from "../policy/paths.js";
import { realDisk, realPath, upwards } from "../sandbox/disk.js";
import { scriptOf } from "../sandbox/programs/program.js";
import { rootsOf } from "../sandbox/programs/toolchain.js";
import { maybeSecret } from "../sandbox/project/secrets.js";
import type { Located, Proposal } from "./proposal.js";

export interface Neighbour {
  readonly id: string;
  /** Real paths that it runs, which the lesser server could otherwise change. */
  readonly code: readonly string[];
}

type Run = Pick<Translated, "container" | "entry">;

const OPENNESS = ["deny", "ask", "allow"];

/** Whether `a` may do anything that `b` may not. */
export function exceeds(a: Proposal, b: Proposal): boolean {
  const more = (of: (proposal: Proposal) => readonly string[], covers = (x: string, y: string) => x === y): boolean =>
    of(a).some((wanted) => !of(b).some((given) => covers(given, wanted)));
  if (more(variablesOf, (given, wanted) => wanted === given || wanted.startsWith(`${given} at `))) return true;
  if (!a.sandboxed || !b.sandboxed) return b.sandboxed;
  const [mine, theirs] = [a.permissions, b.permissions];
  return (
    (mine.trustMode === "dangerous" && theirs.trustMode !== "dangerous") ||
    more(grantedPaths, isWithin) ||
    more(({ permissions }) => permissions.write, isWithin) ||
    masksLess(a, b) ||
    more(({ permissions }) => permissions.network.granted.map(formatHostRule)) ||
    OPENNESS.indexOf(mine.network.otherPublicHosts) > OPENNESS.indexOf(theirs.network.otherPublicHosts) ||
    (b.requests.length > 0 && digestOf(a.requests) !== digestOf(b.requests)) ||
    more(({ permissions }) => permissions.listen.map(String)) ||
    OPENNESS.indexOf(mine.sampling) > OPENNESS.indexOf(theirs.sampling) ||
    (mine.unixSockets && !theirs.unixSockets)
  );
}

/** Each variable that it is given: `NAME`, or for a stand-in `NAME at host` for each host. */
function variablesOf({ entry, permissions: { secrets } }: Proposal): string[] {
  const env = entry.transport === "stdio" ? entry.env : {};
  return [...variablesIn(entry), ...credentialNames(entry)].flatMap((name) => {
    const standIns = Object.entries(secrets).filter(([key]) => [key, ...namesIn(env[key] ?? "")].includes(name));
    if (standIns.length === 0) return name;
    return standIns.flatMap(([, hosts]) => hosts.map((host) => `${name} at ${formatHostRule(host)}`));
  });
}

function grantedPaths({ permissions }: Proposal): string[] {
  return [...permissions.read, ...permissions.write];
}

/** What is masked is opened only by a grant of that very path, so a grant of its folder does not cover one. */
function masksLess(a: Proposal, b: Proposal): boolean {
  const [mine = [], theirs = []] = [a, b].map(({ entry }) => entry.permissions.hide);
  const mayBeMasked = (path: string): boolean =>
    theirs.length > 0 || upwards(path).some((each) => maybeSecret(each) || basename(each) === ".git");
  // Also as written, since a secret may be a symlink to a file of any name.
  const named = ({ entry, permissions }: Proposal, key: "read" | "write"): string[] => [
    ...permissions[key],
    ...(entry.permissions[key] ?? []).map((path) => resolve("/", path)),
  ];
  const opens = (wanted: readonly string[], given: readonly string[]): boolean =>
    wanted.some((path) => !given.includes(path) && mayBeMasked(path));
  return (
    a.version < b.version ||
    theirs.some((pattern) => !mine.includes(pattern)) ||
    opens(named(a, "read"), [...named(b, "read"), ...named(b, "write")]) ||
    opens(named(a, "write"), named(b, "write"))
  );
}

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
  const [{ program }, image] = [proposal, containerOf(proposal)];
  const files = [...(program ? filesRunBy(program) : []), ...(image ? mountedCodeOf(image, places) : [])];
  const around = files.flatMap((file) => [
    ...[file, realPath(file)].flatMap((each) => [dirname(each), ...rootsOf(each)]),
    ...(isWithin(projectRoot, file) ? upwards(dirname(file)).map((each) => join(each, "node_modules")) : []),
  ]);
  // A variable such as NODE_OPTIONS is code too.
  const envFiles = (image?.container.envFiles ?? []).map((file) => sourcePath(file, places));
  return [...new Set([...files, ...around, ...envFiles, ...(program?.mounts ?? [])].map(realPath))].filter(
    (each) => !isWithin(each, projectRoot) && realDisk.kind(each),
  );
}

function filesRunBy({ path, args, chain, search, request, cwd = search.cwd }: Located): string[] {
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
