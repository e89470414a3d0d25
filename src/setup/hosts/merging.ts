/** Codex and opencode make one server of the entries of one name in all their files, key by key. */
import { join } from "node:path";
import { isRecord } from "../../base/values.js";
import { type Fields, record } from "../import/foreign.js";
import {
  type Found,
  filesAbove,
  type HostRules,
  type Machine,
  type Obstacle,
  untrusted,
  upToRepository,
} from "./found.js";
import type { KnownHost } from "./table.js";

/** opencode reads this file of the user's last. */
const OUTRANKS_PROJECTS = join(".opencode", "opencode.json");

const SPREAD: Obstacle = {
  message: "Its settings are spread over more than one user-level file and one project file.",
  hint: "Put them in one entry, then run soba-gate protect",
};

export const CODEX: HostRules = {
  refusal({ host, projectRoot }, machine) {
    const projects = codexProjects(host, machine);
    const level =
      projectRoot &&
      upToRepository(projectRoot)
        .map((folder) => record(projects[folder]).trust_level)
        .find(Boolean);
    return projectRoot && level !== "trusted" ? untrusted(host) : undefined;
  },

  moreFiles(host, machine) {
    // The file of another project that Codex trusts may override a key of the user's entries.
    const others = Object.keys(codexProjects(host, machine)).flatMap((projectRoot) =>
      host.projectFiles.map((name) => ({ host, file: join(projectRoot, name), projectRoot })),
    );
    return [...filesAbove(host, aboveInRepository(machine.projectRoot), host.projectFiles), ...others];
  },
};

export const OPENCODE: HostRules = {
  moreFiles: (host, { projectRoot }) => filesAbove(host, aboveInRepository(projectRoot), host.projectFiles),
};

/** Tells each entry which others lie beneath it. `found` are those of one host. */
export function layered(found: readonly Found[], here: string): Found[] {
  const byName = new Map<string, Found[]>();
  for (const each of found) byName.set(each.server.name, [...(byName.get(each.server.name) ?? []), each]);
  return [...byName.values()].flatMap((all) => {
    const users = all.filter(({ projectRoot }) => !projectRoot);
    const isOverlay = ({ refusal }: Found): boolean => users.length > 0 && !refusal?.isUnread;
    const same = all.filter(
      (each) => !each.projectRoot || each.projectRoot === here || each.obstacle || isOverlay(each),
    );
    const read = same.filter(({ refusal }) => !refusal?.isUnread);
    const scopes = new Set(read.map(({ projectRoot, obstacle }) => (obstacle ? here : projectRoot)));
    const isSpread =
      scopes.size < read.length || (read.length > 1 && users.some(({ file }) => file.endsWith(OUTRANKS_PROJECTS)));
    return same.map((each) => ({
      ...each,
      beneath: each.projectRoot ? users : [],
      obstacle: each.obstacle ?? (isSpread ? SPREAD : undefined),
    }));
  });
}

/** Objects are merged, and anything else is replaced. */
export function merged(below: Fields, above: Fields): Fields {
  const own = Object.entries(above).map(([key, value]) => [
    key,
    isRecord(value) && isRecord(below[key]) ? merged(below[key], value) : value,
  ]);
  return { ...below, ...Object.fromEntries(own) };
}

function codexProjects(host: KnownHost, machine: Machine): Fields {
  return record(machine.read(host.userFiles(machine.folders)[0] as string).projects);
}

function aboveInRepository(projectRoot: string): string[] {
  const folders = upToRepository(projectRoot);
  return folders.at(-1) === "/" ? [] : folders.slice(1);
}
