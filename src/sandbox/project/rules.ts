/**
 * The rules for the user's files: what is secret, and what runs unasked. The search, the supervisor and the suggestions
 * all ask here. A path is real and absolute, and only its part below the deepest grant is judged, so a grant that names a
 * file opens it.
 */
import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { realDisk, upwards } from "../../base/disk.js";
import { attempt } from "../../base/errors.js";
import { isWithin, type Places } from "../../policy/paths.js";
import { matcherOf } from "./patterns.js";
import { runsOnRequest, runsUnasked } from "./run-later.js";
import { isSecretDirectory, isSecretFile, isSecretOnDisk, shownForSecret } from "./secrets.js";

export interface Subject {
  readonly places: Places;
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** `permissions.hide`. */
  readonly patterns: readonly string[];
  /** Only then does a `write` that names something which runs unasked open it. */
  readonly isDangerous: boolean;
}

/** What a path does not tell by itself, and a search has found. */
export interface Findings {
  /** Among them are what a secret's symlink leads to, and folders that cannot be searched. */
  readonly secrets: readonly string[];
  /** Git directories whose history holds a secret, or more than the project. */
  readonly histories: readonly string[];
  /** Git config files that hold credentials, each with the rest of its text. */
  readonly censored: readonly (readonly [path: string, rest: string])[];
  /** What git's settings or a symlink make run unasked, and on request. Missing paths are among them. */
  readonly guarded: readonly string[];
  readonly watched: readonly string[];
  /** Whether masks cannot be relied on: there are too many secrets or folders, or a name is not UTF-8. */
  readonly isPartial: boolean;
}

export interface Objection {
  readonly rule: "secret" | "history" | "runs unasked";
  /** The path, or the folder above it that the rule is about. */
  readonly about: string;
}

/** Undefined for a file that is about to be made. */
export type FileKind = "file" | "directory" | "link" | undefined;

export const NO_FINDINGS: Findings = {
  secrets: [],
  histories: [],
  censored: [],
  guarded: [],
  watched: [],
  isPartial: false,
};

/** Installed packages are other people's files, with their test keys and their editors' settings. */
export const PACKAGE_FOLDERS: readonly string[] = ["node_modules", "site-packages"];
/** Git takes any folder with a HEAD for a repository, and obeys these in it. */
const BESIDE_HEAD = ["config", "config.worktree", "commondir", "hooks"];
const MOST_REMEMBERED = 10_000;

export class FileRules {
  readonly #subject: Subject;
  readonly #grants: readonly string[];
  readonly #matches: (path: string) => boolean;
  readonly #ignoresCase: boolean;
  /** For each folder, what is against reading anything in it. */
  readonly #folders = new Map<string, Objection | undefined>();
  #hidden = new Map<string, Objection["rule"]>();
  #censored = new Map<string, string>();
  #guarded = new Set<string>();
  #watched = new Set<string>();
  #anchors = new Set<string>();

  constructor(subject: Subject, findings = NO_FINDINGS) {
    this.#subject = subject;
    this.#grants = [...subject.read, ...subject.write];
    this.#ignoresCase = this.#grants.some(ignoresCase);
    this.#matches = matcherOf(subject.patterns.map((pattern) => this.#fold(pattern)));
    this.learn(findings);
  }

  learn({ secrets, histories, censored, guarded, watched }: Findings): void {
    const fold = (path: string): string => this.#fold(path);
    const hidden = [...secrets, ...censored.map(([path]) => path)];
    this.#hidden = new Map([
      ...histories.map((path) => [fold(path), "history"] as const),
      ...hidden.map((path) => [fold(path), "secret"] as const),
    ]);
    this.#censored = new Map(censored.filter(([path]) => !secrets.includes(path)));
    this.#guarded = new Set(guarded.map(fold));
    this.#watched = new Set(watched.map(fold));
    this.#anchors = new Set([...hidden, ...guarded].flatMap((path) => upwards(dirname(fold(path)))));
    this.#folders.clear();
  }

  toReading(path: string, kind: FileKind): Objection | undefined {
    if (this.isNamed(path)) return undefined;
    const folder = dirname(path);
    if (!this.#folders.has(folder)) {
      if (this.#folders.size >= MOST_REMEMBERED) this.#folders.clear();
      this.#folders.set(folder, folder === path ? undefined : this.toReading(folder, "directory"));
    }
    return this.#folders.get(folder) ?? this.#hiding(path, kind, deepestOf(this.#grants, path));
  }

  /** A secret that `read` names can still not be changed. */
  toChanging(path: string, kind: FileKind): Objection | undefined {
    const { write, read, isDangerous } = this.#subject;
    const writable = deepestOf(write, path);
    const unasked = this.#unasked(path, kind);
    if (unasked && !(isDangerous && writable && isWithin(unasked, writable)))
      return { rule: "runs unasked", about: unasked };
    const grant = writable ?? deepestOf(read, path);
    const steps = stepsBelow(grant ?? "/", path);
    for (const step of steps) {
      const objection = this.#hiding(step, step === path ? kind : "directory", grant);
      if (objection) return objection;
    }
    return undefined;
  }

  /** A folder above something that is hidden or guarded stays where it is. */
  isAnchor(path: string): boolean {
    return this.#anchors.has(this.#fold(path));
  }

  isNamed(path: string): boolean {
    return this.#grants.includes(path);
  }

  holdsGrant(folder: string): boolean {
    return this.#grants.some((grant) => isWithin(folder, grant));
  }

  isGranted(path: string): boolean {
    return deepestOf(this.#grants, path) !== undefined;
  }

  /** Whether it is, or lies in, a folder of installed packages below its grant. */
  isInstalled(path: string, grant = deepestOf(this.#grants, path) ?? ""): boolean {
    return PACKAGE_FOLDERS.some((name) => `${path.slice(grant.length)}/`.includes(`/${name}/`));
  }

  /** Whether a server could make anything there: among packages that it may write, or in its own folders. */
  isUnguarded(path: string): boolean {
    const { write, places } = this.#subject;
    return isWithin(places.stateRoot, path) || (deepestOf(write, path) !== undefined && this.isInstalled(path));
  }

  /** A program's own folder in HOME is granted for the logins in it. */
  isForLogins(grant: string): boolean {
    const { home, projectRoot } = this.#subject.places;
    return grant.startsWith(`${home}/.`) && !isWithin(projectRoot, grant) && !isWithin(grant, projectRoot);
  }

  matchesPattern(path: string): boolean {
    const { patterns, places } = this.#subject;
    if (patterns.length === 0 || !isWithin(places.projectRoot, path)) return false;
    return this.#matches(this.#fold(path.slice(places.projectRoot.length)));
  }

  /** What to name if a change here is to something that the user runs. */
  runOnRequest(path: string): string | undefined {
    if (this.#watched.has(this.#fold(path))) return path;
    const above = dirname(deepestOf(this.#subject.write, path) ?? path);
    const named = runsOnRequest(path.slice(above === "/" ? 0 : above.length));
    return named && join(above, named);
  }

  /** What is read in place of a hidden file, if anything is. */
  shownFor({ path, about, rule }: { path: string; about: string; rule: string }): string | undefined {
    return rule === "secret" && about === path ? (this.#censored.get(path) ?? shownForSecret(path)) : undefined;
  }

  /** Judges the last name alone. */
  #hiding(path: string, kind: FileKind, grant: string | undefined): Objection | undefined {
    const rule = this.#hidden.get(this.#fold(path));
    if (rule) return { rule, about: path };
    if (grant === undefined || isWithin(this.#subject.places.stateRoot, path)) return undefined;
    const below = grant === "/" ? path : path.slice(grant.length);
    const isSecret = (): boolean => {
      if (kind === "directory") return isSecretDirectory(below);
      if (kind === "file") return isSecretOnDisk(path, below);
      // A symlink in a hidden folder's place would be that folder to whoever follows it.
      return isSecretDirectory(below) || isSecretFile(below, () => undefined);
    };
    const isHidden =
      (this.matchesPattern(path) || (!this.isForLogins(grant) && isSecret())) &&
      !this.isInstalled(dirname(path), grant);
    return isHidden ? { rule: "secret", about: path } : undefined;
  }

  /** What runs unasked and is, or holds, this path. A grant of `.git` does not open the hooks in it, so the deeper one counts. */
  #unasked(path: string, kind: FileKind): string | undefined {
    const { projectRoot } = this.#subject.places;
    const guarded = upwards(path).find((each) => this.#guarded.has(this.#fold(each)));
    // The project may itself lie in such a folder, as an agent's worktree does.
    const top = isWithin(projectRoot, path) ? projectRoot : "/";
    let named: string | undefined;
    for (const step of stepsBelow(top, path)) {
      const name = this.#fold(basename(step));
      const makesRepository = name === this.#fold("HEAD") && step === path && kind !== "directory";
      const isOfRepository = (): boolean =>
        BESIDE_HEAD.includes(name) && realDisk.kind(join(step, "../HEAD")) !== undefined;
      const isInPackage = (): boolean => name !== ".git" && this.isInstalled(step, top);
      if (makesRepository || isOfRepository() || (runsUnasked(name, this.#ignoresCase) && !isInPackage())) {
        named = step;
        break;
      }
    }
    return guarded && (!named || guarded.length > named.length) ? guarded : named;
  }

  #fold(path: string): string {
    return this.#ignoresCase ? path.toUpperCase().toLowerCase() : path;
  }
}

function deepestOf(grants: readonly string[], path: string): string | undefined {
  let deepest: string | undefined;
  for (const grant of grants) if (isWithin(grant, path) && grant.length > (deepest?.length ?? 0)) deepest = grant;
  return deepest;
}

/** Each folder on the way from just below `top`, and the path itself. */
function stepsBelow(top: string, path: string): string[] {
  const steps: string[] = [];
  for (let end = top.length; end < path.length && end >= 0; ) {
    end = path.indexOf("/", end + 1);
    steps.push(end < 0 ? path : path.slice(0, end));
  }
  return steps;
}

/** Whether another spelling of its name leads to the same file. */
function ignoresCase(path: string): boolean {
  const name = basename(path);
  const other = name === name.toUpperCase() ? name.toLowerCase() : name.toUpperCase();
  const [a, b] = [name, other].map((each) => attempt(() => lstatSync(join(dirname(path), each)).ino));
  return other !== name && a !== undefined && a === b;
}
