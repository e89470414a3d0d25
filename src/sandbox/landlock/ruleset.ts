/**
 * The Landlock rules for a view. The supervisor opens and changes every file, so all that a server needs of the kernel is
 * to run programs, which takes the right to read them too.
 */
import { closeSync, fstatSync } from "node:fs";
import { call, O_CLOEXEC, O_NOFOLLOW, O_PATH, pathOf, words } from "../linux/libc.js";
import { cString, NONE, type Region } from "../supervisor/view.js";

const CREATE_RULESET = 444;
const ADD_RULE = 445;
const ASK_VERSION = 1;
const PATH_BENEATH = 1;
const EXECUTE = 1;
const READ_FILE = 4;
/** How many rights on files each version of Landlock knows, from 1 on. */
const RIGHTS_KNOWN = [13, 14, 15, 15, 16];
const TCP_SINCE = 4;
const SCOPES_SINCE = 6;
const BOTH = 3;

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
  try {
    for (const [path, access] of new Map(regions)) if (access > NONE) letRun(ruleset, path);
    return ruleset;
  } catch (error) {
    closeSync(ruleset);
    throw error;
  }
}

function letRun(ruleset: number, path: string): void {
  const fd = call("open", cString(path), O_PATH | O_NOFOLLOW | O_CLOEXEC);
  try {
    if (fstatSync(fd).isSymbolicLink() || pathOf(fd) !== path) throw new Error(`${path} was replaced by a symlink.`);
    call("syscall", ADD_RULE, ruleset, PATH_BENEATH, words(EXECUTE | READ_FILE, fd), 0);
  } finally {
    closeSync(fd);
  }
}
