/** What is wrong with an entry that goes through soba-gate, if anything is. It starts nothing, and opens no keychain. */

import { isAbsolute, resolve } from "node:path";
import { digestOf } from "../base/digest.js";
import { kindBehind, realPath } from "../base/disk.js";
import { advise, cli } from "../base/hint.js";
import { outsideProject } from "../gate/approval/program.js";
import type { Project } from "../gate/project.js";
import type { ServerWith } from "../gate/servers/server.js";
import type { FullGateway } from "../hosts/gateway.js";
import type { Reported } from "../hosts/manage/status.js";
import { statusOf } from "../hosts/manage/status.js";
import { findExecutable } from "../install/programs/executable.js";
import { FOREIGN_PLACEHOLDER } from "../policy/config/foreign-placeholders.js";
import { variablesIn } from "../policy/config/placeholders.js";
import { isWithin } from "../policy/paths.js";
import { hasSandbox } from "../sandbox/machine.js";
import { bindingsOf, STORED } from "./entries/bindings.js";
import { type GateLine, gateLineOf } from "./entries/gate-line.js";
import { type Original, originalsOf, rootOf } from "./entries/originals.js";
import { environmentOf, OUR_PLACES } from "./entries/serving.js";
import type { Gateways } from "./gateways.js";
import type { Found } from "./hosts/found.js";
import type { Fields } from "./import/foreign.js";

export interface Fault {
  /**
   * The first two leave a server that runs, and is not protected. With `exposed` it is protected, and its token is not.
   * Any other is in the part that it names.
   */
  readonly kind: "steered" | "unconfined" | "exposed" | "entry" | "plugin" | "server";
  readonly reason: string;
  /** Absent where `protect` mends it. */
  readonly cure?: string;
}

export interface Health {
  readonly line: GateLine;
  readonly gateway: FullGateway;
  /** The newest first. */
  readonly originals: readonly Original[];
  /** Where its project was, when it was protected. */
  readonly movedFrom: string | undefined;
  /** Tokens that were written into the entry since, by the names that they are stored under. */
  readonly pasted: ReadonlyMap<string, string>;
  /** Tokens that were left in the entry for want of a keychain, by the same names. They reach the server. */
  readonly left: ReadonlyMap<string, string>;
  /** The variables of the entry that hold either kind. */
  readonly pastedIn: readonly string[];
  /** Whether the entry may speak for its server. A project's does not for the user's, nor the user's for a project's. */
  readonly ownsServer: boolean;
  readonly faults: readonly Fault[];
}

export interface Examining {
  readonly project: Project;
  readonly program: readonly string[];
  readonly gateways: Gateways;
  readonly originals: readonly Original[];
}

/** With one of these, a project would choose what runs as soba-gate, or whose approvals count. */
const STEERING = /^(NODE_OPTIONS|NODE_PATH|LD_\w+|DYLD_\w+|PATH|HOME)$/i;
const FOR_THE_GATE = /^(SOBA_GATE_|XDG_|DBUS_|NODE_|SSL_|LC_|npm_config_|UV_)|_proxy$|^(PATH|HOME|LANG|TZ)$/i;

/** Undefined unless the entry starts soba-gate. Any program can be called that, and a cloned project can bring one. */
export async function examine(found: Found, examining: Examining): Promise<Health | undefined> {
  const line = gateLineOf(found.server.fields);
  const isPlanted = (word: string): boolean =>
    !examining.program.includes(word) && !!found.projectRoot && isAbsolute(word) && isWithin(found.projectRoot, word);
  if (!line || line.program.some(isPlanted)) return undefined;
  const originals = originalsOf(found, examining.originals);
  const moved = originals.find(({ file }) => file !== found.file);
  const gone = projectLeft(found, line, examining.originals);
  const gateway = await examining.gateways.of(found, line, gone);
  const servers = gateway.fleet.servers.filter(({ id, config }) =>
    line.ids.length > 0 ? line.ids.includes(id) : config.entry?.enabled !== false,
  );
  const { personal, places } = gateway.project;
  const isInScope = personal ? !found.projectRoot || originals.length > 0 : found.projectRoot === places.projectRoot;
  const ownsServer = isInScope && line.ids.length === 1;
  const wasLeft = (name: string): boolean =>
    originals[0]?.left?.includes(name) || !gateway.secrets.list().includes(name);
  const { pasted, left, pastedIn, unused } = variablesOf(found, servers, wasLeft);
  const byHand = ownsServer ? undefined : `Take it out, and run ${gateway.project.spelling({ line: "secret set" })}`;
  const exposed = `Its ${[...left.keys()].join(", ")} is in this file, in clear text.`;
  const broken = (reason: string, cure?: string): Fault => ({ kind: "entry", reason, cure });

  const faults = [
    ...steeringIn(found, examining.project),
    ...programFaults(line, examining.project),
    ...(gone || moved ? [broken(`Its project was at ${gone ?? rootOf(moved as Original)}.`)] : []),
    ...pluginFaults(found, originals[0]),
    ...missingServers(line, gateway, originals[0]),
    ...(pasted.size > 0 ? [broken("A token is written into the entry, in clear text.", byHand)] : []),
    ...(line.ids.length === 1 && unused.length > 0
      ? [
          broken(
            `Its ${unused.join(", ")} does not reach the server.`,
            `Move that to its "env" in ${gateway.project.configFile}`,
          ),
        ]
      : []),
    ...servers.flatMap((server) => serverFaults(server, ownsServer, left)),
    ...(left.size > 0 ? [{ kind: "exposed", reason: exposed, cure: byHand } as const] : []),
  ];
  return { line, gateway, originals, movedFrom: moved && rootOf(moved), pasted, left, pastedIn, ownsServer, faults };
}

/** Never a program that the project supplies. */
export function onUsersPath(command: string, { places, env }: Project): string | undefined {
  const search = { cwd: places.projectRoot, places, env, searchPath: env.PATH ?? "", withheld: [] };
  return findExecutable(command, outsideProject(search))?.path;
}

/** The entry's variables whose values are written out. */
function literalsIn(entry: Fields): [name: string, value: string][] {
  return Object.entries(environmentOf(entry))
    .map(([name, value]): [string, string] => [name, String(value)])
    .filter(([, value]) => !value.match(FOREIGN_PLACEHOLDER));
}

/** The project that the line names, where that is gone, or the entry is in a copy of it. */
function projectLeft({ projectRoot }: Found, { project }: GateLine, all: readonly Original[]): string | undefined {
  if (!projectRoot || !project || !isAbsolute(project) || realPath(project) === projectRoot) return undefined;
  return !kindBehind(project) || all.some((original) => rootOf(original) === project) ? project : undefined;
}

function steeringIn({ host, server: { fields }, projectRoot }: Found, { env }: Project): Fault[] {
  const steers = ([name, value]: [string, unknown]): boolean => {
    if (!OUR_PLACES.includes(name)) return projectRoot !== undefined && STEERING.test(name);
    const isPassedOn = value === host.placeholder?.replace("NAME", name);
    return !isPassedOn && !(env[name] && value === resolve(env[name]));
  };
  const [name] = Object.entries(environmentOf(fields)).find(steers) ?? [];
  if (name === undefined) return [];
  const reason = `It starts soba-gate with a ${name} of its own, so what was approved here may not hold.`;
  return [{ kind: "steered", reason, cure: `Take ${name} out of the entry.` }];
}

function programFaults({ program }: GateLine, project: Project): Fault[] {
  const gone = program.find((word) => (isAbsolute(word) ? !kindBehind(word) : !onUsersPath(word, project)));
  if (gone === undefined) return [];
  if (isAbsolute(gone)) return [{ kind: "entry", reason: `${gone} is gone.` }];
  return [{ kind: "entry", reason: `${gone} is not on your PATH.`, cure: `Install ${gone} so that it is.` }];
}

function pluginFaults({ overrides, host }: Found, original: Original | undefined): Fault[] {
  if (original?.plugin === undefined) return [];
  if (!overrides)
    return [{ kind: "plugin", reason: "Its plugin is off or gone.", cure: `Delete the entry in ${host.name}.` }];
  const isCurrent = digestOf(overrides.server.fields) === original.plugin;
  return isCurrent ? [] : [{ kind: "plugin", reason: "Its plugin has changed." }];
}

function missingServers({ ids }: GateLine, { fleet, project }: FullGateway, original: Original | undefined): Fault[] {
  const { configError } = fleet;
  if (configError && (configError.code !== "no_config" || ids.length === 0))
    return [{ kind: "server", reason: configError.message, cure: configError.hint }];
  const again = original
    ? "Run soba-gate unprotect, then soba-gate protect"
    : `Add that server again, with ${project.spelling({ line: "add" })}`;
  return ids
    .filter((id) => !fleet.has(id))
    .map((id) => ({
      kind: "server",
      reason: `There is no server "${id}" in ${project.configFile}.`,
      cure: original?.entry ? undefined : again,
    }));
}

function variablesOf(
  found: Found,
  servers: readonly ServerWith<"config">[],
  wasLeft: (name: string) => boolean,
): Pick<Health, "pasted" | "left" | "pastedIn"> & { unused: string[] } {
  const entries = servers.flatMap(({ config }) => config.entry ?? []);
  const taken = entries.flatMap(variablesIn);
  const own: Fields = Object.assign({}, ...entries.map((entry) => (entry.transport === "stdio" ? entry.env : {})));
  const pasted = new Map<string, string>();
  const left = new Map<string, string>();
  const pastedIn: string[] = [];
  const unused: string[] = [];
  for (const [name, value] of literalsIn(found.server.fields)) {
    const tokens =
      name.startsWith(STORED) && taken.includes(name) ? [[name, value] as const] : [...bindingsOf(own[name], value)];
    for (const [stored, token] of tokens) (stored === name && wasLeft(name) ? left : pasted).set(stored, token);
    if (tokens.length > 0) pastedIn.push(name);
    const isUsed = tokens.length > 0 || taken.includes(name) || own[name] === value || FOR_THE_GATE.test(name);
    if (!isUsed && entries.length > 0) unused.push(name);
  }
  return { pasted, left, pastedIn, unused };
}

function serverFaults(server: Reported, ownsServer: boolean, left: Health["left"]): Fault[] {
  const { config, project, approvals, hasVariable } = server;
  const { id } = config;
  const { spelling } = project;
  const { enabled, approved, sandboxed, transport, withheldTools, error, nextAction } = statusOf(server);
  const broken = (reason: string, cure = nextAction): Fault[] => [{ kind: "server", reason, cure }];
  // `protect` gives a first approval. A change to the entry, or a revocation, is for `approve` to show.
  const isNew = ownsServer && approvals.isNew;
  if (error || !config.entry) return broken(error?.message ?? "Its entry is not valid.");
  if (!enabled) return broken(`"${id}" is disabled in soba-gate's config.`);
  if (!approved && isNew) return [{ kind: "server", reason: `"${id}" is not approved here.` }];
  if (!approved) return broken(`"${id}" is not approved as it is now.`);
  const unset = variablesIn(config.entry).find(
    (name) => name.startsWith(STORED) && !left.has(name) && !hasVariable(name),
  );
  if (unset) return broken(`Its token ${unset} is not stored.`, `Run ${spelling({ line: `secret set ${unset}` })}`);
  if (withheldTools.length > 0) return broken(`Tools of "${id}" have changed, and are withheld.`);
  if (transport !== "stdio" || sandboxed) return [];
  const cure = hasSandbox()
    ? advise`Run ${cli(`revoke ${id}`)}, then ${cli(`approve ${id}`)}`.spelled(spelling)
    : "Nothing on this system can confine it.";
  return [{ kind: "unconfined", reason: "It is behind soba-gate, but has all your files and network.", cure }];
}
