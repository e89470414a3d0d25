/** Finds the servers of every host, and whether the host would run each. It changes nothing. */
import { statSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { realDisk, realPath } from "../../base/disk.js";
import { asGateError, attempt, type Failure } from "../../base/errors.js";
import type { Project } from "../../gate/project.js";
import { fitsGlob } from "../../policy/calls.js";
import { LAUNCH_KEYS } from "../import/convert.js";
import { type Fields, ForeignFile, type ForeignServer } from "../import/foreign.js";
import { CLAUDE_CODE } from "./claude-code.js";
import { type Found, type HostFile, type HostRules, type Machine, type Obstacle, turnedOff } from "./found.js";
import { GEMINI } from "./gemini.js";
import { CODEX, layered, OPENCODE } from "./merging.js";
import { foldersOf, HOSTS, type KnownHost } from "./table.js";

export interface Unreadable extends HostFile {
  readonly failure: Failure;
}

const RULES: Readonly<Record<string, HostRules>> = {
  "claude-code": CLAUDE_CODE,
  gemini: GEMINI,
  codex: CODEX,
  opencode: OPENCODE,
};

export class Discovery {
  /** The user's own servers come first. */
  readonly found: readonly Found[];
  readonly unreadable: Unreadable[] = [];
  readonly #machine: Machine;
  readonly #files = new Map<string, ForeignFile | undefined>();

  constructor({ places: { home, projectRoot }, env }: Project, only: readonly KnownHost[] = HOSTS) {
    this.#machine = { folders: foldersOf(home, env), projectRoot, read: (file) => this.#read(file)?.root ?? {} };
    const files = hostFiles(this.#machine);
    this.found = only
      .flatMap((host) => this.#serversOf(host, files))
      .toSorted((a, b) => Number(!!a.projectRoot) - Number(!!b.projectRoot));
  }

  /** Why the host would not run the entry if it held these keys. Rules that cannot be read refuse everything. */
  refusalOf(found: Found, fields: Fields = found.server.fields): Obstacle | undefined {
    try {
      return RULES[found.host.id]?.refusal?.({ ...found, server: { ...found.server, fields } }, this.#machine);
    } catch (error) {
      const { message, hint } = asGateError(error);
      return { message, hint };
    }
  }

  #serversOf(host: KnownHost, all: readonly HostFile[]): Found[] {
    const rules = RULES[host.id] ?? {};
    const files = all
      .filter((place) => place.host === host)
      .flatMap((place) => {
        const foreign = this.#noting(place, () => this.#read(place.file));
        return foreign ? { place, foreign } : [];
      });
    const entries = files.flatMap(({ place, foreign }) =>
      foreign.servers
        .filter((server) => isListed(server, place))
        .map(
          (server): Found => ({
            ...place,
            projectRoot: place.projectRoot ?? (server.project && realPath(server.project)),
            server,
          }),
        ),
    );
    const ownFile = { host, file: host.userFiles(this.#machine.folders)[0] ?? "", projectRoot: undefined };
    const plugins = this.#noting(ownFile, () => rules.plugins?.(host, this.#machine)) ?? [];

    const judged = withOverrides(entries, plugins).map((each): Found => {
      const { name, fields } = each.server;
      // A project's own file speaks for no other project.
      const judges = files.filter(({ place }) => !place.projectRoot || place.projectRoot === each.projectRoot);
      const isOff =
        fields.disabled === true ||
        fields.enabled === false ||
        judges.some(({ foreign }) => foreign.refuses(name, each.projectRoot));
      return { ...each, refusal: this.refusalOf(each) ?? (isOff ? turnedOff(host) : undefined) };
    });
    if (host.merges) return layered(judged, this.#machine.projectRoot);
    return plugins.length === 0
      ? judged
      : judged.map((each) => ({ ...each, obstacle: each.obstacle ?? rules.obstacle?.(each, judged) }));
  }

  #read(file: string): ForeignFile | undefined {
    if (!this.#files.has(file)) this.#files.set(file, ForeignFile.read(file));
    return this.#files.get(file);
  }

  #noting<T>(place: HostFile, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      const failure = asGateError(error);
      if (!this.unreadable.some((other) => other.failure.message === failure.message))
        this.unreadable.push({ ...place, failure });
      return undefined;
    }
  }
}

/** Whether the host's files say if the user has agreed to run a project's servers. */
export function tellsConsent(host: KnownHost): boolean {
  return RULES[host.id]?.refusal !== undefined;
}

/** A plugin's server whose place an entry has taken is known only through that entry. */
function withOverrides(entries: readonly Found[], plugins: readonly Found[]): Found[] {
  const isAt = ({ file, server }: Found, { override }: Found): boolean =>
    file === override?.file && isDeepStrictEqual(server.path, override.path);
  return [
    ...entries.map((entry) => ({ ...entry, overrides: plugins.find((plugin) => isAt(entry, plugin)) })),
    ...plugins.filter((plugin) => !entries.some((entry) => isAt(entry, plugin))),
  ];
}

/** In a file of general settings, whatever else has a command, such as a status line, is no server. */
function isListed({ path, project, fields }: ForeignServer, { host, file }: HostFile): boolean {
  // Such an entry only turns another on or off, or gives it more time.
  if (host.merges && !LAUNCH_KEYS.some((key) => key in fields)) return false;
  const isOnlyForServers = basename(file).includes("mcp");
  return (
    isOnlyForServers || project !== undefined || host.lists.some((list) => isDeepStrictEqual(list, path.slice(0, -1)))
  );
}

function hostFiles(machine: Machine): HostFile[] {
  const { folders, projectRoot } = machine;
  const all = [
    ...HOSTS.flatMap((host) =>
      host
        .userFiles(folders)
        .flatMap(expanded)
        .map((file) => ({ host, file, projectRoot: undefined })),
    ),
    ...HOSTS.flatMap((host) => host.projectFiles.map((name) => ({ host, file: join(projectRoot, name), projectRoot }))),
    ...HOSTS.flatMap((host) => attempt(() => RULES[host.id]?.moreFiles?.(host, machine)) ?? []),
  ];
  // In HOME, a project's file is the user's, and people link one host's file to another's.
  const identities = all.map(({ file }) => {
    const stats = attempt(() => statSync(file, { bigint: true }));
    return stats ? `${stats.dev} ${stats.ino}` : file;
  });
  return all.filter((_, index) => identities.indexOf(identities[index] as string) === index);
}

function expanded(pattern: string): string[] {
  const star = pattern.indexOf("*");
  if (star < 0) return [pattern];
  const end = pattern.indexOf(sep, star);
  const folder = dirname(pattern.slice(0, end));
  const wanted = basename(pattern.slice(0, end));
  const names = realDisk.list(folder).filter((name) => fitsGlob(wanted, name));
  return names.map((name) => join(folder, name, pattern.slice(end)));
}
