/**
 * Whether a repository's history holds a file that is hidden. Git is asked, and then only about what is new since the
 * last time. Whatever cannot be told in a few seconds counts as a yes.
 */
import { spawnSync } from "node:child_process";
import { lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeAtomically } from "../../base/atomic.js";
import { digestOf } from "../../base/digest.js";
import { realDisk } from "../../base/disk.js";
import { attempt, errnoOf } from "../../base/errors.js";
import { privateDirectory } from "../../base/state-directory.js";
import { CONFIG_DIRECTORY } from "../../policy/paths.js";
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
  readonly isTooLarge?: boolean;
}

const FORMAT = 1;
const LONGEST_MS = 3_000;
const LARGEST_OUTPUT = 128 * 1024 * 1024;
/** `git add` writes an object first, and the index that names it a moment later. */
const SETTLES_MS = 2_000;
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

  holdsSecret(store: string, top: string): boolean {
    const objects = join(store, "objects");
    if (!realDisk.kind(objects)) return false;
    const name = `history-${digestOf([FORMAT, store, top, SECRET_NAMES, this.#patterns]).slice(0, 32)}.json`;
    const times = ["", ...realDisk.list(objects)].map(
      (each) => attempt(() => lstatSync(join(objects, each)).ctimeMs) ?? 0,
    );
    const changedAt = Math.max(...times);
    let scanned = this.#known.get(name) ?? this.#stored(name);
    if (scanned?.changedAt !== changedAt && !scanned?.isTooLarge) {
      const stamp = Date.now() - changedAt > SETTLES_MS ? changedAt : 0;
      // The earlier tips are gone once the history has been rewritten.
      scanned = (scanned && this.#scan(store, top, stamp, scanned)) ?? this.#scan(store, top, stamp);
      if (!scanned) return true;
      this.#store(name, scanned);
    }
    this.#known.set(name, scanned);
    // A grant may name the one secret that was committed.
    const { secrets, isTooLarge = false } = scanned;
    return isTooLarge || secrets.length >= MOST_KEPT || secrets.some((path) => !this.#rules.isNamed(top + path));
  }

  #scan(store: string, top: string, changedAt: number, earlier?: Scanned): Scanned | undefined {
    try {
      const tips = git(store, ["rev-parse", "--all"]).split("\n").filter(Boolean);
      const listed = git(store, EVERYTHING, (earlier?.tips ?? []).map((tip) => `^${tip}\n`).join(""));
      const found = this.#secretsAmong(Buffer.from(listed, "latin1").toString(), store, top);
      return { changedAt, tips, secrets: [...new Set([...(earlier?.secrets ?? []), ...found])].slice(0, MOST_KEPT) };
    } catch (error) {
      const isTooLarge = ["ETIMEDOUT", "ENOBUFS"].includes(errnoOf(error) ?? "");
      return isTooLarge ? { changedAt, tips: [], secrets: [], isTooLarge } : undefined;
    }
  }

  /** `listed` has a line for each object: its id, and for a file or folder its path. */
  #secretsAmong(listed: string, store: string, top: string): string[] {
    const candidates = [...listed.matchAll(/^(\w+) (.+)$/gm)]
      .map(([, id = "", path = ""]) => ({ id, path: `/${path}` }))
      .filter(
        ({ path }) =>
          (maybeSecret(path) || this.#rules.matchesPattern(top + path)) && !this.#rules.isInstalled(path, ""),
      );
    if (candidates.length === 0) return [];
    const objects = git(store, ["cat-file", "--batch"], candidates.map(({ id }) => `${id}\n`).join(""));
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

/** Its output has one character for each byte. */
function git(store: string, args: readonly string[], input = ""): string {
  const { stdout, status, error } = spawnSync(
    findSystemProgram("git") ?? "/usr/bin/git",
    [...SAFELY, `--git-dir=${store}`, ...args],
    {
      cwd: "/",
      env: { GIT_NO_LAZY_FETCH: "1", GIT_CONFIG_NOSYSTEM: "1" },
      input,
      encoding: "latin1",
      timeout: LONGEST_MS,
      maxBuffer: LARGEST_OUTPUT,
    },
  );
  if (error || status !== 0) throw error ?? new Error("Git failed.");
  return stdout;
}
