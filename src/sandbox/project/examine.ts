/** Looks through the project, and the folders that a server may write, for what must be hidden, kept read-only or watched. */
import { basename, dirname, join, resolve } from "node:path";
import { realDisk, realPath, upwards } from "../../base/disk.js";
import { mountsProject } from "../../policy/derive.js";
import { CONFIG_DIRECTORY, isWithin, outermost, type Places } from "../../policy/paths.js";
import type { Permissions } from "../../policy/permissions.js";
import { repositoryOf } from "../inside/repository.js";
import { type Mask, type Thinned, thin } from "./crowds.js";
import { gitFilesOf } from "./git-files.js";
import { matcherOf } from "./patterns.js";
import { RUN_LATER_NAMES, runsOnRequest, runsUnasked } from "./run-later.js";
import { isSecretDirectory, isSecretFile, maybeSecret, SECRET_NAMES } from "./secrets.js";
import { DirectoryIndex, type Kind } from "./tree.js";

export interface Subject {
  readonly places: Places;
  readonly permissions: Pick<Permissions, "read" | "write" | "trustMode">;
  readonly patterns: readonly string[];
  /** `core.hooksPath` in the user's own git config. */
  readonly hooksPaths?: readonly string[];
}

export interface Findings {
  readonly secrets: string[];
  /** Git config files that hold credentials, each with the rest of its text. */
  readonly censored: Map<string, string | undefined>;
  /** Where the server may write: what runs unasked, and what the user runs. Symlinks and missing paths are among them. */
  readonly guarded: string[];
  readonly watched: string[];
  readonly closed: string[];
  readonly garbled: string[];
}

/** Hidden folders, each with the names in it that stay. */
type PartlyHidden = Map<string, string[]>;

/** Installed packages hold other people's files, and most of a project's directories. */
const NOT_ENTERED = ["node_modules", "site-packages", ".git"];
/** A writer could plant a symlink named `.env` that leads to the code of another server. */
const CODE = /\.([cm]?[jt]sx?|py|rb|sh|jar|node|so)$|\/package\.json$|\/(node_modules|site-packages|bin)\//;

export class Examiner {
  readonly #subject: Subject;
  readonly #isHidden: (path: string) => boolean;
  readonly #trees: DirectoryIndex[];

  /** With `remembers`, it keeps in the state directory what makes the next look fast. */
  constructor(subject: Subject, remembers: boolean) {
    const { places, permissions, patterns } = subject;
    const matches = matcherOf(patterns);
    const project = mountsProject({ places }) ? [places.projectRoot] : [];
    const written = permissions.trustMode === "dangerous" ? [] : outermost(permissions.write);
    const roots = [...project, ...written.filter((path) => !project.some((root) => isWithin(root, path)))];
    this.#subject = subject;
    this.#isHidden = (path) => matches(path.slice(places.projectRoot.length));
    this.#trees = roots.map((root) => {
      const own = project.includes(root);
      const interest = {
        key: [own ? [SECRET_NAMES, patterns] : project, RUN_LATER_NAMES, NOT_ENTERED],
        wants: (path: string, name: string): boolean =>
          runsUnasked(name) ||
          runsOnRequest(name) ||
          name === CONFIG_DIRECTORY ||
          (own && (maybeSecret(path) || matches(path))),
        enters: (path: string, name: string): boolean => !NOT_ENTERED.includes(name) && !project.includes(root + path),
      };
      return new DirectoryIndex(root, interest, remembers ? places.stateRoot : undefined);
    });
  }

  look(): Findings {
    const { places, permissions, hooksPaths = [] } = this.#subject;
    const sightings = this.#trees.map((tree) => tree.look());
    const entries = sightings.flatMap((sighting) => sighting.entries);
    const named = [...permissions.read, ...permissions.write];
    const tops = entries.filter(([path]) => basename(path) === ".git").map(([path]) => dirname(path));
    const around = permissions.write.flatMap(
      (path) => upwards(path).find((each) => realDisk.kind(join(each, ".git"))) ?? [],
    );
    const git = gitFilesOf([repositoryOf(places)?.top ?? [], named, tops, around].flat(), places.home, hooksPaths);
    const unasked = entries.filter(
      ([path, kind]) => runsUnasked(basename(path)) || (kind === "link" && this.#liesInUnasked(path)),
    );
    const opened = (path: string): boolean =>
      basename(path) === ".git" && permissions.trustMode === "dangerous" && permissions.write.includes(path);
    const guarded = [...unasked.map(([path]) => path).filter((path) => !opened(path)), ...git.obeyed].flatMap(
      withTarget,
    );
    const secrets = entries.flatMap(([path, kind]) => this.#secretAt(path, kind) ?? []);
    const watched = [
      ...entries.map(([path]) => path).filter((path) => runsOnRequest(basename(path))),
      ...(permissions.write.some((path) => basename(path) === ".git") ? git.configs : []),
    ];
    return {
      secrets: [...new Set(secrets)].filter((path) => !named.includes(path)),
      censored: new Map(git.censored.filter(([path]) => !named.includes(path))),
      // A secret that `read` names can still not be changed.
      guarded: [
        ...new Set([
          ...guarded,
          ...permissions.read.filter(
            (path) =>
              permissions.write.some((each) => isWithin(each, path)) &&
              !permissions.write.includes(path) &&
              secrets.some((secret) => isWithin(secret, path)),
          ),
        ]),
      ].filter((path) => this.#touchesWritable(path)),
      watched: watched.filter((path) => this.#touchesWritable(path)),
      closed: sightings.flatMap((sighting) => sighting.closed),
      garbled: sightings.flatMap((sighting) => sighting.garbled),
    };
  }

  /** The masks for these findings, reduced to fit the limit on mounts. */
  masksFor({
    secrets,
    censored,
    guarded,
    closed,
    garbled,
  }: Findings): Omit<Thinned, "cost"> & { partlyHidden: PartlyHidden } {
    const { read, write } = this.#subject.permissions;
    const partlyHidden = partlyHiddenIn(secrets, [...read, ...write]);
    const marked = (paths: readonly string[], how: Mask[1]): Mask[] => paths.map((path) => [path, how]);
    let rest = [
      ...marked([...secrets.filter((path) => !partlyHidden.has(path)), ...censored.keys(), ...closed], "hide"),
      ...marked(
        guarded.filter((path) => ["file", "directory"].includes(realDisk.kind(path) ?? "") && realPath(path) === path),
        "guard",
      ),
      ...marked(garbled, "remake"),
    ];
    const parts = [...this.#trees.map(({ root }) => root), ...outermost([...read, ...write])].map((root) => {
      const within = rest.filter(([path]) => isWithin(root, path));
      rest = rest.filter(([path]) => !isWithin(root, path));
      return thin(root, within, (directory) => this.#touchesWritable(directory));
    });
    return {
      masks: [...parts.flatMap((part) => part.masks), ...rest],
      crowded: parts.flatMap((part) => part.crowded),
      whole: parts.flatMap((part) => part.whole),
      partlyHidden,
    };
  }

  /** The real path to hide for an entry, if any. */
  #secretAt(path: string, kind: Kind): string | undefined {
    const { projectRoot } = this.#subject.places;
    const inProject = isWithin(projectRoot, path);
    const always = basename(path) === CONFIG_DIRECTORY || (inProject && this.#isHidden(path));
    if (!always && !(inProject && maybeSecret(path))) return undefined;
    const real = kind === "link" ? realPath(path) : path;
    const realKind = kind === "link" ? realDisk.kind(real) : kind;
    if (kind === "link" && (!realKind || realKind === "link" || !this.#mayBeHiddenThroughLink(real, path)))
      return undefined;
    return always || (realKind === "directory" ? isSecretDirectory(path) : isSecretFile(path)) ? real : undefined;
  }

  #mayBeHiddenThroughLink(real: string, link: string): boolean {
    const { places, permissions } = this.#subject;
    const grant = [...permissions.read, ...permissions.write].find((each) => isWithin(each, real));
    const isFolder = realDisk.kind(real) === "directory";
    if (grant === undefined || isWithin(real, link) || isWithin(real, places.projectRoot)) return false;
    return isFolder ? this.#isHidden(link) : !CODE.test(real.slice(grant.length));
  }

  #liesInUnasked(path: string): boolean {
    const root = this.#trees.find((tree) => isWithin(tree.root, path))?.root ?? "";
    return dirname(path).slice(root.length).split("/").some(runsUnasked);
  }

  #touchesWritable(path: string): boolean {
    return this.#subject.permissions.write.some((each) => isWithin(each, path) || isWithin(path, each));
  }
}

/** A hidden folder shows only the way to the paths in it that grants name. */
function partlyHiddenIn(hidden: readonly string[], named: readonly string[]): PartlyHidden {
  const partlyHidden: PartlyHidden = new Map();
  for (const folder of hidden) {
    for (const path of outermost(named.filter((each) => isWithin(folder, each) && realDisk.kind(each)))) {
      for (const step of upwards(path).filter((each) => isWithin(folder, dirname(each))))
        partlyHidden.set(dirname(step), [...new Set([...(partlyHidden.get(dirname(step)) ?? []), basename(step)])]);
    }
  }
  return partlyHidden;
}

/** The path, and where it leads. Not a folder above it: a planted symlink would make all of that read-only. */
function withTarget(path: string): string[] {
  const real = realPath(path);
  // It leads to nothing yet.
  if (realDisk.kind(real) === "link") return [path, resolve(dirname(real), targetOf(real))];
  return real === path || isWithin(real, path) ? [path] : [path, real];
}

function targetOf(link: string): string {
  try {
    return realDisk.linkTarget(link);
  } catch {
    // A running server has removed it.
    return link;
  }
}
