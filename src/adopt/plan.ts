/** What `protect` would do with each entry of each host. Working that out changes nothing. */
import { accessSync, constants, statSync } from "node:fs";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { KnownHost } from "../config/hosts.js";
import { type Converted, convert } from "../config/import/convert.js";
import type { Fields } from "../config/import/foreign.js";
import { Literals } from "../config/import/literals.js";
import { loggingInWhenAsked } from "../config/import/remote.js";
import { namesIn, variablesIn } from "../config/placeholders.js";
import { type Failure, GateError } from "../errors.js";
import type { GatewayCore } from "../manage/gateway.js";
import { isWithin } from "../policy/paths.js";
import type { Secret } from "../redact/secret.js";
import { kindBehind, realDisk, realPath } from "../sandbox/disk.js";
import type { Target } from "./destination.js";
import type { Destinations } from "./destinations.js";
import type { Original } from "./entries/originals.js";
import { launchOf } from "./entries/rewrite.js";
import { commandLineIn, commandOf, entryFor, goesThroughUs, refuseIfNotPassed, sessionFor } from "./entries/serving.js";
import { discover, type Found, type Unreadable } from "./hosts/discover.js";

/** One entry of one host. */
export interface Item extends Found {
  /** What lies in it in clear text, by the name of its place. */
  readonly tokens: ReadonlyMap<string, Secret>;
}

/** What one entry is to launch from now on: the server `id` of `configFile`. */
export interface Rewrite extends Item {
  readonly launch: Fields;
  readonly id: string;
  readonly configFile: string;
}

export interface Move extends Rewrite {
  readonly target: Target;
  readonly notes: readonly string[];
}

export interface Left extends Item {
  readonly failure: Failure;
}

export interface Plan {
  readonly moves: readonly Move[];
  readonly left: readonly Left[];
  readonly already: readonly Found[];
  /** Protected entries that name a Node or a soba-gate which is no longer there. */
  readonly stale: readonly Rewrite[];
  readonly unreadable: readonly Unreadable[];
}

export interface Planning {
  readonly core: GatewayCore;
  readonly hosts: readonly KnownHost[];
  readonly destinations: Destinations;
  /** The absolute command line of this CLI. */
  readonly program: readonly string[];
  readonly originals: readonly Original[];
  /** The ids or names of the servers that are to run with no sandbox. */
  readonly unsandboxed: readonly string[];
}

export async function plan(planning: Planning): Promise<Plan> {
  const { core, hosts, destinations, program } = planning;
  const { found, unreadable } = discover(core.project, hosts);
  const [moves, left, already, stale]: [Move[], Left[], Found[], Rewrite[]] = [[], [], [], []];
  const unspent = new Set(planning.unsandboxed);
  for (const each of found) {
    const line = commandLineIn(each.server.fields);
    // Any program can be called soba-gate, and a cloned project can bring one.
    const starts = (words: readonly string[]): boolean => isDeepStrictEqual(line.slice(0, words.length), words);
    const original = planning.originals.findLast((other) => other.file === each.file && starts(other.line));
    if (original || (goesThroughUs(each.server.fields) && [["soba-gate"], program].some(starts))) {
      const isStale = original && line.slice(0, program.length).some((path) => !kindBehind(path));
      if (isStale) stale.push(repointed(each, original, program));
      else already.push(each);
      continue;
    }
    if (await destinations.isApprovedInPlace(each)) continue;
    const item = { ...each, tokens: tokensIn(each) };
    for (const token of item.tokens.values()) core.outlet.redactor.addFound(token);
    try {
      moves.push(await moveOf(item, planning, unspent));
    } catch (error) {
      left.push({ ...item, failure: core.outlet.error(error) });
    }
  }
  return { moves, left, already, stale, unreadable };
}

async function moveOf(item: Item, { core, destinations, program }: Planning, unsandboxed: Set<string>): Promise<Move> {
  const { host, server, projectRoot } = item;
  refuseIfUntouchable(item);
  const own = await destinations.of(item);
  const converted = convert(server, { projectRoot, host, isSet: (name) => own.core.variables.isSet(name) });
  const [loss] = converted.losses;
  if (loss) throw new GateError("config_invalid", loss, "");
  const written = ourEntryOf(converted);
  const fromHost = (names: string[], { destination }: Pick<Target, "destination">): string[] =>
    names.filter((name) => !destination.holds(name));
  refuseIfNotPassed(host, fromHost(namesIn(JSON.stringify(written)), { destination: own }));
  // A name counts once, and the user's own come first: a project cannot get it by using the same one.
  const isOpen = [server.name, converted.id].some((name) => unsandboxed.delete(name));
  // A fault in the user's own file is for that file's entries to report.
  const users = await destinations.users().catch(() => own);
  const target = users.find(written, isOpen) ?? own.find(written, isOpen) ?? own.add(converted.id, written, isOpen);

  const { entry } = target.proposal;
  const needed = variablesIn(entry);
  const passed = fromHost(needed, target);
  const logsIn = entry.transport !== "stdio" && entry.auth.type === "oauth";
  const session = sessionFor(host, core.project.env, logsIn || passed.length < needed.length);
  const workspace =
    host.workspace && JSON.stringify(server.fields).includes(host.workspace) ? host.workspace : undefined;
  const project = projectRoot ?? workspace;
  const { flags, configFile } = target.destination.core.project;
  const launch = entryFor(host, {
    line: [...program, ...(project ? ["--project", project] : []), ...flags, "serve", target.id, "--bare-names"],
    fixed: session.fixed,
    passed: new Map([...session.passed, ...passed.map((name) => [name, converted.spellings.get(name)] as const)]),
  });
  return { ...item, launch, id: target.id, configFile, target, notes: converted.changes };
}

function repointed(found: Found, { id, configFile }: Original, program: readonly string[]): Rewrite {
  const { host, server } = found;
  const line = [...program, ...commandLineIn(server.fields).slice(program.length)];
  return {
    ...found,
    tokens: new Map(),
    launch: { ...launchOf(server.fields), ...commandOf(host, line) },
    id,
    configFile,
  };
}

/** The host goes on applying its own lists and timeouts, so hosts that differ in those can share one server. */
function ourEntryOf({ launch, settings: { startupTimeoutMs } }: Converted): Fields {
  return { ...loggingInWhenAsked(launch), ...(startupTimeoutMs !== undefined && { startupTimeoutMs }) };
}

function refuseIfUntouchable({ host, file, projectRoot, refused }: Found): void {
  const real = realPath(file);
  const refuse = (cause: string, hint: string): never => {
    throw new GateError("config_invalid", cause, hint);
  };
  if (refused) refuse(`${host.name} is set not to run it, so it was not started.`, "Turn it on there, or delete it.");
  if (projectRoot && realDisk.kind(projectRoot) !== "directory")
    refuse(`Its project, ${projectRoot}, is gone.`, "Delete the entry.");
  if (projectRoot && isWithin(projectRoot, file) && !isWithin(projectRoot, real))
    refuse(`The file is a link out of the project, to ${real}.`, "A cloned project can bring such a link.");
  if (!isWritable(real)) refuse("The file is read-only.", "Make it and its folder writable.");
}

/** A file is replaced, which its own mode would not stop, least of all for root. */
function isWritable(file: string): boolean {
  try {
    for (const path of [file, dirname(file)]) accessSync(path, constants.W_OK);
    return (statSync(file).mode & constants.S_IWUSR) !== 0;
  } catch {
    return false;
  }
}

function tokensIn({ server, host, projectRoot }: Found): Map<string, Secret> {
  const literals = new Literals(() => false);
  try {
    const { id, launch } = convert(server, { projectRoot, host, isSet: () => false });
    literals.lift(id, launch);
  } catch {
    // An entry that cannot be converted still shows its tokens in the usual places.
    literals.lift("server", server.fields);
  }
  return literals.found;
}
