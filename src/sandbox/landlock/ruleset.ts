/**
 * The Landlock rules for a view. A rule covers all that is below it, so a region with a mask inside gets none. Its other
 * children get one each, for running programs; everything else there is the supervisor's to carry out.
 */
import { closeSync, fstatSync, readdirSync } from "node:fs";
import { call, O_CLOEXEC, O_NOFOLLOW, O_PATH, pathOf, words } from "../linux/libc.js";
import { isDevice } from "./layout.js";
import { type Access, cString, NONE, READ, type Region, View, WRITE } from "./view.js";

const CREATE_RULESET = 444;
const ADD_RULE = 445;
const ASK_VERSION = 1;
const PATH_BENEATH = 1;
const EXECUTE = 1;
const WRITE_FILE = 2;
const READ_FILE = 4;
const READ_DIR = 8;
const MAKE_CHAR = 64;
const MAKE_BLOCK = 2048;
const TRUNCATE = 1 << 14;
const ON_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;
/** How many rights on files each version of Landlock knows, from 1 on. */
const RIGHTS_KNOWN = [13, 14, 15, 15, 16];
const TCP_SINCE = 4;
const SCOPES_SINCE = 6;
const BOTH = 3;
/** A server that may write can make any number of files. */
const MOST_CHILDREN = 2_000;

/** 0 where the kernel has no Landlock, or it is switched off. */
export function landlockVersion(): number {
  try {
    return call("syscall", CREATE_RULESET, 0, 0, ASK_VERSION);
  } catch {
    return 0;
  }
}

/** Gives its descriptor. What an older version lacks, the filter and the supervisor enforce on every version. */
export function rulesetFor(regions: readonly Region[], version = landlockVersion()): number {
  const known = 2 ** (RIGHTS_KNOWN[version - 1] ?? 16) - 1;
  const handled = words(known, version >= TCP_SINCE ? BOTH : 0, version >= SCOPES_SINCE ? BOTH : 0);
  const ruleset = call("syscall", CREATE_RULESET, handled, handled.length, 0);
  const rights = { [NONE]: 0, [READ]: EXECUTE | READ_FILE | READ_DIR, [WRITE]: ~(MAKE_CHAR | MAKE_BLOCK) };
  const view = new View(regions);
  /** Shallowest first, so that one crowded folder cannot use up its siblings' share. */
  const children: string[] = [];

  const cover = (path: string, most: Access, isRegion: boolean): void => {
    const fd = call("open", cString(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
    try {
      const stats = fstatSync(fd);
      if (stats.isSymbolicLink() || pathOf(fd) !== path) throw new Error(`${path} was replaced by a symlink.`);
      if (!isRegion && !stats.isDirectory() && (stats.mode & 0o111) === 0) return;
      const access = Math.min(most, view.accessThroughout(path)) as Access;
      const allowed = isDevice(path)
        ? READ_FILE | WRITE_FILE
        : rights[access] & (stats.isDirectory() ? known : known & ON_A_FILE);
      if (allowed) call("syscall", ADD_RULE, ruleset, PATH_BENEATH, words(allowed, fd), 0);
      else
        for (const name of readdirSync(`/proc/self/fd/${fd}`, "latin1").slice(0, MOST_CHILDREN - children.length))
          children.push(`${path === "/" ? "" : path}/${name}`);
    } finally {
      closeSync(fd);
    }
  };
  const coverChild = (path: string): void => {
    try {
      if (view.accessAt(path) > NONE) cover(path, READ, false);
    } catch {
      // It has gone, or is a symlink. With no rule, it is the supervisor's.
    }
  };

  try {
    for (const [path] of regions) if (view.accessAt(path) > NONE) cover(path, WRITE, true);
    for (const path of children) coverChild(path);
    return ruleset;
  } catch (error) {
    closeSync(ruleset);
    throw error;
  }
}
