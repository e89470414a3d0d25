/**
 * Whether a repository's history holds a file that is hidden. Git is asked, and then only about what is new since the
 * last time. Whatever cannot be told in a few seconds counts as a yes.
 */

import { hash } from "node:crypto";
import { lstatSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { digestOf } from "../../base/digest.js";
import { realDisk } from "../../base/disk.js";
import { attempt } from "../../base/errors.js";
import { privateDirectory } from "../../base/state-directory.js";
import { outputOf, type Steps } from "../../base/steps.js";
import { CONFIG_DIRECTORY, isWithin } from "../../policy/paths.js";
import { readBeneath } from "../inside/beneath.js";
import { findSystemProgram } from "../machine.js";
import type { FileRules } from "./rules.js";
import { isSecretDirectory, isSecretFile, maybeSecret, SECRET_NAMES } from "./secrets.js";

interface Scanned {
  /** When the objects last changed. 0 if that was too recent to go by. */
  readonly changedAt: number;
  /** What was searched, with all that it descends from. */
  readonly tips: readonly string[];
  /** Paths from the top of the work tree, each with a slash before it. */
  readonly secrets: readonly string[];
  /** Git failed or took too long, and is not asked again before this time. */
  readonly unknownUntil?: number;
}

const FORMAT = 1;
const LONGEST_MS = 3_000;
const LARGEST_OUTPUT = 128 * 1024 * 1024;
/** `git add` writes an object first, and the index that names it a moment later. */
const SETTLES_MS = 2_000;
const RETRY_MS = 3_600_000;
const LARGEST_HASHED = 1024 * 1024;
const MOST_KEPT = 200;
/** Nothing in the repository's own settings may start a program, or fetch an object that is missing. */
const SAFELY = ["-c", "core.fsmonitor=", "-c", "protocol.allow=never", "--no-replace-objects"];
const EVERYTHING = [
  "rev-list",
  "--objects",
  "--all",
  "--reflog",
  "--indexed-objects",
  "--missing=allow-any",
  "--stdin",
];

export class Histories {
  readonly #rules: FileRules;
  readonly #patterns: readonly string[];
  readonly #stateRoot: string | undefined;
  readonly #known = new Map<string, Scanned>();

  /** With `stateRoot`, what it has learnt outlasts the process. */
  constructor(rules: FileRules, patterns: readonly string[], stateRoot?: string) {
    this.#rules = rules;
    this.#patterns = patterns;
    this.#stateRoot = stateRoot;
  }

  /** `hidden` are the secret files that exist now. */
  *holdsSecret(store: string, top: string, hidden: readonly string[] = []): Steps<boolean> {
    const objects = join(store, "objects");
    if (!realDisk.kind(objects)) return false;
    if (hidden.some((path) => isWithin(top, path) && isLooseIn(objects, path))) return true;
    const name = `history-${digestOf([FORMAT, store, top, SECRET_NAMES, this.#patterns]).slice(0, 32)}.json`;
    const times = ["", ...realDisk.list(objects)].map(
      (each) => attempt(() => lstatSync(join(objects, each)).ctimeMs) ?? 0,
    );
    const changedAt = Math.max(...times);
    let scanned = this.#known.get(name) ?? this.#stored(name);
    if (!scanned || (scanned.changedAt !== changedAt && Date.now() > (scanned.unknownUntil ?? 0))) {
      const stamp = Date.now() - changedAt > SETTLES_MS ? changedAt : 0;
      // That fails once the earlier tips have been rewritten and collected, and all is then searched anew.
      const since = scanned?.tips.length ? yield* this.#scan(store, top, stamp, scanned) : undefined;
      scanned = since ??
        (yield* this.#scan(store, top, stamp)) ?? {
          changedAt: 0,
          tips: [],
          secrets: [],
          unknownUntil: Date.now() + RETRY_MS,
        };
      this.#store(name, scanned);
    }
    this.#known.set(name, scanned);
    // A grant may name the one secret that was committed.
    const { secrets, unknownUntil } = scanned;
    return (
      unknownUntil !== undefined ||
      secrets.length >= MOST_KEPT ||
      secrets.some((path) => !this.#rules.isNamed(top + path))
    );
  }

  *#scan(store: string, top: string, changedAt: number, earlier?: Scanned): Steps<Scanned | undefined> {
    const tips = yield* git(store, ["rev-parse", "--all"]);
    const listed = yield* git(store, EVERYTHING, (earlier?.tips ?? []).map((tip) => `^${tip}\n`).join(""));
    if (tips === undefined || listed === undefined) return undefined;
    const found = yield* this.#secretsAmong(Buffer.from(listed, "latin1").toString(), store, top);
    const secrets = [...new Set([...(earlier?.secrets ?? []), ...(found ?? [])])].slice(0, MOST_KEPT);
    return found && { changedAt, tips: tips.split("\n").filter(Boolean), secrets };
  }

  /** `listed` has a line for each object: its id, and for a file or folder its path. */
  *#secretsAmong(listed: string, store: string, top: string): Steps<string[] | undefined> {
    const candidates: { id: string; path: string }[] = [];
    for (const [, id = "", name = ""] of listed.matchAll(/^(\w+) (.+)$/gm)) {
      yield;
      const path = `/${name}`;
      const matters = maybeSecret(path) || this.#rules.matchesPattern(top + path);
      if (matters && !this.#rules.isInstalled(path, "")) candidates.push({ id, path });
    }
    if (candidates.length === 0) return [];
    const objects = yield* git(store, ["cat-file", "--batch"], candidates.map(({ id }) => `${id}\n`).join(""));
    if (objects === undefined) return undefined;
    let at = 0;
    return candidates.flatMap(({ path }) => {
      const start = objects.indexOf("\n", at) + 1;
      const [, type, size] = objects.slice(at, start - 1).split(" ");
      at = size === undefined ? start : start + Number(size) + 1;
      // Teams commit their config, which is hidden from servers whatever it holds.
      const isFolderOfSecrets = isSecretDirectory(path) && !path.endsWith(`/${CONFIG_DIRECTORY}`);
      const isSecret = type === "tree" ? isFolderOfSecrets : isSecretFile(path, () => objects.slice(start, at));
      return isSecret || this.#rules.matchesPattern(top + path) ? path : [];
    });
  }

  #stored(name: string): Scanned | undefined {
    const stateRoot = this.#stateRoot;
    const stored = stateRoot && attempt(() => JSON.parse(readFileSync(join(stateRoot, "trees", name), "utf8")));
    return Array.isArray(stored?.tips) && Array.isArray(stored.secrets) ? stored : undefined;
  }

  #store(name: string, scanned: Scanned): void {
    const stateRoot = this.#stateRoot;
    if (stateRoot)
      attempt(() => writeAtomically(join(privateDirectory(stateRoot, "trees"), name), JSON.stringify(scanned)));
  }
}

/** A file that was added and then taken out of the index stays behind, as an object that nothing names. */
function isLooseIn(objects: string, file: string): boolean {
  const content = readBeneath(dirname(file), basename(file), ({ size }) => size > 0 && size <= LARGEST_HASHED);
  if (!content) return false;
  const id = hash("sha1", Buffer.concat([Buffer.from(`blob ${content.length}\0`), content]));
  return realDisk.kind(join(objects, id.slice(0, 2), id.slice(2))) !== undefined;
}

/** Its output has one character for each byte. */
function git(store: string, args: readonly string[], input = ""): Steps<string | undefined> {
  return outputOf(findSystemProgram("git") ?? "/usr/bin/git", [...SAFELY, `--git-dir=${store}`, ...args], input, {
    cwd: "/",
    env: { GIT_NO_LAZY_FETCH: "1", GIT_CONFIG_NOSYSTEM: "1" },
    encoding: "latin1",
    timeout: LONGEST_MS,
    maxBuffer: LARGEST_OUTPUT,
  });
}
