/** Searches the granted folders for what the rules must be told, and for the secrets to mask. */

import { basename, dirname, join, resolve } from "node:path";
import { linksOnTheWay, realDisk, realPath, upwards } from "../../base/disk.js";
import type { Steps } from "../../base/steps.js";
import { isWithin } from "../../policy/paths.js";
import { repositoryOf } from "../inside/repository.js";
import type { Arrival } from "../linux/inotify.js";
import { type Mask, MOST_MASKS } from "../plan.js";
import { gitFilesOf } from "./git-files.js";
import { Histories } from "./history.js";
import { FileRules, type Findings, NO_FINDINGS, PACKAGE_FOLDERS, type Subject } from "./rules.js";
import { runsOnRequest } from "./run-later.js";
import { maybeSecret, SECRET_NAMES, shownForSecret } from "./secrets.js";
import { DirectoryIndex, type Interest, type Kind, NOT_UTF8, type Visitor } from "./tree.js";

export interface Search {
  /** `core.hooksPath` in the user's own git config. */
  readonly hooksPaths?: readonly string[];
  /** Asked to tell of changes in a folder from now on. False if it cannot. */
  readonly watch: (folder: string) => boolean;
  /** Whether to keep in the state directory what makes the next search fast. */
  readonly remembers: boolean;
}

const NOT_ENTERED = [...PACKAGE_FOLDERS, ".git"];
/** A clone could bring a symlink named `.env` that leads to the code of a server. */
const CODE = /\.([cm]?[jt]sx?|py|rb|sh|jar|node|so)$|\/package\.json$|\/(node_modules|site-packages|bin)\//;

export class Examiner {
  /** The folders that cannot be searched, and are therefore hidden. */
  readonly closed = new Set<string>();
  readonly #subject: Subject;
  readonly #search: Search;
  readonly #rules: FileRules;
  readonly #interest: Interest;
  readonly #trees: DirectoryIndex[];
  readonly #histories: Histories;
  readonly #entries = new Map<string, Kind>();
  /** Git's own folders are watched, and not searched. */
  #gitFolders = new Set<string>();
  #found = NO_FINDINGS;
  #isPartial = false;

  constructor(subject: Subject, search: Search) {
    const { places, read, write, patterns } = subject;
    const rules = new FileRules(subject);
    const grants = [...new Set([...read, ...write])];
    const stateRoot = search.remembers ? places.stateRoot : undefined;
    this.#subject = subject;
    this.#search = search;
    this.#rules = rules;
    this.#histories = new Histories(rules, patterns, stateRoot);
    this.#interest = {
      key: [SECRET_NAMES, patterns, NOT_ENTERED, grants, places.projectRoot],
      wants: (path, name) => name === ".git" || maybeSecret(path) || rules.matchesPattern(path),
      enters: (path, name) => !NOT_ENTERED.includes(name) && !grants.includes(path) && path !== places.stateRoot,
    };
    this.#trees = grants
      .filter((path) => !path.split("/").includes(".git") && (write.includes(path) || !rules.isForLogins(path)))
      .map((root) => new DirectoryIndex(root, this.#interest, stateRoot));
  }

  *look(): Steps<Findings> {
    for (const tree of this.#trees) yield* tree.look(this.#visitor);
    return yield* this.#findings();
  }

  /** Looks only at what has arrived. Undefined if none of it matters. */
  *lookAt(arrivals: readonly Arrival[]): Steps<Findings | undefined> {
    const [before, wasPartial, closed] = [this.#entries.size, this.#isPartial, this.closed.size];
    let matters = false;
    for (const { folder, name, isNew } of arrivals) {
      yield;
      const path = join(folder, name);
      if (this.#gitFolders.has(folder)) {
        matters ||= !name.endsWith(".lock");
        continue;
      }
      const isWanted = this.#interest.wants(path, name);
      const kind = isNew || isWanted ? realDisk.kind(path) : undefined;
      if (isNew && !kind && isWanted && name.includes(NOT_UTF8)) this.#isPartial = true;
      if (kind && (isWanted || kind === "link")) this.#entries.set(path, kind);
      matters ||= isWanted || (kind === "link" && this.#rules.toChanging(path, kind) !== undefined);
      if (isNew && !kind && name.includes(NOT_UTF8)) yield* this.#lookInto(folder);
      else if (kind === "directory" && this.#interest.enters(path, name)) yield* this.#lookInto(path);
    }
    const isDifferent = this.#entries.size !== before || this.#isPartial !== wasPartial || this.closed.size !== closed;
    return matters || isDifferent ? yield* this.#findings() : undefined;
  }

  #lookInto(folder: string): Steps<void> {
    return new DirectoryIndex(folder, this.#interest).look(this.#visitor);
  }

  readonly #visitor: Visitor = {
    entering: (directory) => {
      if (this.#search.watch(directory)) return true;
      this.#isPartial = true;
      // The supervisor judges the rest by name. Only the project is worth a search for what names do not tell.
      return isWithin(this.#subject.places.projectRoot, directory);
    },
    found: (path, kind) => void this.#entries.set(path, kind),
    closed: (directory) => void this.closed.add(directory),
    garbled: () => {
      this.#isPartial = true;
    },
  };

  *#findings(): Steps<Findings> {
    const { places, read, write } = this.#subject;
    const grants = [...read, ...write];
    const secrets = new Set([...this.closed].filter(realDisk.kind));
    const links: string[] = [];
    const tops = [
      ...grants,
      ...write.flatMap((path) => upwards(path).find((each) => realDisk.kind(join(each, ".git"))) ?? []),
    ];
    for (const [path, noted] of this.#entries) {
      yield;
      const kind = realDisk.kind(path);
      if (!kind) this.#entries.delete(path);
      if (!kind || (noted === "link" && kind !== "link" && !this.#interest.wants(path, basename(path)))) continue;
      if (basename(path) === ".git") tops.push(dirname(path));
      if (kind === "link") links.push(path);
      const secret = kind === "link" ? this.#secretBehind(path) : this.#rules.toReading(path, kind)?.about;
      if (secret) secrets.add(secret);
    }

    const repository = repositoryOf(places);
    const git = gitFilesOf(
      [...(repository ? [repository.top] : []), ...tops],
      places.home,
      this.#search.hooksPaths ?? [],
    );
    this.#gitFolders = new Set(git.repositories.flatMap(({ store }) => [store, join(store, "hooks")]));
    for (const folder of this.#gitFolders) this.#isPartial ||= !this.#search.watch(folder);
    const hidden = [...secrets].filter((path) => !grants.includes(path));
    const histories: string[] = [];
    for (const { top, store } of git.repositories) {
      yield;
      if ([store, join(top, ".git")].some((path) => grants.includes(path))) continue;
      const isWider = top === repository?.top && !this.#rules.isGranted(top);
      const isHidden = isWider || this.#found.histories.includes(store);
      if (isHidden || (this.#rules.isGranted(top) && (yield* this.#histories.holdsSecret(store, top, hidden))))
        histories.push(store);
    }

    const guarded = git.obeyed.flatMap((path) => [path, ...behind(path)]);
    const watched = write.some((path) => basename(path) === ".git") ? [...git.configs] : [];
    for (const link of write.length > 0 ? links : []) {
      yield;
      const isObeyed = (): boolean => this.#rules.toChanging(link, "link")?.rule === "runs unasked";
      if (isObeyed() || guarded.some((each) => isWithin(each, link))) guarded.push(link, ...behind(link));
      else if (this.#interest.wants(link, "") && secrets.has(realPath(link)))
        guarded.push(...behind(link).filter((each) => !secrets.has(each)));
      else if (runsOnRequest(link) === link) watched.push(...behind(link));
    }
    const isInHistory = (path: string): boolean => histories.some((store) => isWithin(store, path));
    const censored = git.censored.filter(([path]) => !grants.includes(path) && !isInHistory(path));
    this.#found = merged(this.#found, {
      secrets: hidden,
      histories,
      censored,
      guarded,
      watched,
      isPartial: this.#isPartial,
    });
    return this.#found;
  }

  /** The real path to hide for a symlink, if any. */
  #secretBehind(link: string): string | undefined {
    const { places, read, write } = this.#subject;
    if (!this.#interest.wants(link, "")) return undefined;
    const real = realPath(link);
    const kind = realDisk.kind(real);
    const grant = [...read, ...write].find((each) => isWithin(each, real));
    if (!kind || kind === "link" || grant === undefined || isWithin(real, link) || isWithin(real, places.projectRoot))
      return undefined;
    const mayBeHidden = kind === "directory" ? this.#rules.matchesPattern(link) : !CODE.test(real.slice(grant.length));
    return mayBeHidden && this.#rules.toReading(link, kind)?.about === link ? real : undefined;
  }
}

/** Within a run, nothing is forgotten: what cannot be seen for a moment is still there. */
function merged(earlier: Findings, later: Findings): Findings {
  const both = (key: "secrets" | "histories" | "guarded" | "watched"): string[] => [
    ...new Set([...earlier[key], ...later[key]]),
  ];
  const hidden = {
    secrets: both("secrets"),
    histories: both("histories"),
    censored: [...new Map([...earlier.censored, ...later.censored])],
  };
  const isPartial = later.isPartial || Object.values(hidden).flat().length > MOST_MASKS;
  return { ...hidden, guarded: both("guarded"), watched: both("watched"), isPartial };
}

/** What to lay over each thing that is hidden. */
export function masksOf({ secrets, histories, censored }: Findings): Mask[] {
  return [
    ...censored.filter(([path]) => !secrets.includes(path)).map(([path, shown]) => ({ path, shown })),
    ...secrets.map((path) => ({ path, shown: shownForSecret(path) })),
    ...histories.map((path) => ({ path })),
  ];
}

/** Where a path leads, and the symlinks on the way. Not a folder above it: a planted symlink would make all of that read-only. */
function behind(path: string): string[] {
  const links = linksOnTheWay(path, realDisk);
  const last = links.at(-1);
  if (!last) return [];
  const real = realPath(path);
  // It may lead to nothing yet.
  const end = realDisk.kind(real) === "link" ? realPath(resolve(dirname(last.path), last.target)) : real;
  return [...links.map((link) => link.path), end].filter((each) => each === path || !isWithin(each, path));
}
