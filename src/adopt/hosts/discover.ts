/** Finds the servers in every host's files. It changes nothing. */
import { basename, join, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { foldersOf, HOSTS, type KnownHost } from "../../config/hosts.js";
import { ForeignFile, type ForeignServer } from "../../config/import/foreign.js";
import type { Project } from "../../core/project.js";
import { asGateError, type Failure } from "../../errors.js";
import { realDisk, realPath } from "../../sandbox/disk.js";

export interface HostFile {
  readonly host: KnownHost;
  readonly file: string;
  /** Absent for the user's own. */
  readonly projectRoot: string | undefined;
}

export interface Found extends HostFile {
  readonly server: ForeignServer;
  /** Whether one of the host's lists keeps it from running. */
  readonly refused: boolean;
}

export interface Unreadable extends HostFile {
  readonly failure: Failure;
}

/** The user's own servers come first. */
export function discover(project: Project, only: readonly KnownHost[]): { found: Found[]; unreadable: Unreadable[] } {
  const unreadable: Unreadable[] = [];
  const files = hostFiles(project)
    .filter(({ host }) => only.includes(host))
    .flatMap((place) => {
      try {
        const foreign = ForeignFile.read(place.file);
        return foreign ? { ...place, foreign } : [];
      } catch (error) {
        unreadable.push({ ...place, failure: asGateError(error) });
        return [];
      }
    });
  const found = files.flatMap(({ foreign, ...place }) =>
    foreign.servers
      .filter((server) => isListed(server, place))
      .map((server) => {
        // A project's own file speaks for no other project.
        const projectRoot = place.projectRoot ?? (server.project && realPath(server.project));
        const judges = files.filter(
          ({ host, projectRoot: root }) => host === place.host && (!root || root === projectRoot),
        );
        const refused = judges.some((each) => each.foreign.refuses(server.name, projectRoot));
        return { ...place, projectRoot, server, refused };
      }),
  );
  return { found: found.toSorted((a, b) => Number(!!a.projectRoot) - Number(!!b.projectRoot)), unreadable };
}

/** In a file of general settings, whatever else has a command, such as a status line, is no server. */
function isListed({ path, project }: ForeignServer, { host, file }: HostFile): boolean {
  const isOnlyForServers = basename(file).includes("mcp");
  return (
    isOnlyForServers || project !== undefined || host.lists.some((list) => isDeepStrictEqual(list, path.slice(0, -1)))
  );
}

function hostFiles({ places: { home, projectRoot }, env }: Project): HostFile[] {
  const folders = foldersOf(home, env);
  const all = [
    ...HOSTS.flatMap((host) =>
      host
        .userFiles(folders)
        .flatMap(expanded)
        .map((file) => ({ host, file, projectRoot: undefined })),
    ),
    ...HOSTS.flatMap((host) => host.projectFiles.map((name) => ({ host, file: join(projectRoot, name), projectRoot }))),
  ];
  // In HOME, a project's file is the user's, and people link one host's file to another's.
  return all.filter(({ file }, index) => all.findIndex((other) => realPath(other.file) === realPath(file)) === index);
}

function expanded(pattern: string): string[] {
  const [folder = "", rest] = pattern.split(`${sep}*${sep}`);
  return rest === undefined ? [pattern] : realDisk.list(folder).map((name) => join(folder, name, rest));
}
