/**
 * Approvals on terms 1, which 0.1.0 gave and 0.2.0 carried on. Their digest is of the entry, which is not stored, so one
 * is migrated as it is read, beside the entry. Each keeps the access that it gave, less what is hidden from every server.
 */

import { basename, delimiter } from "node:path";
import { digestOf } from "../base/digest.js";
import { attempt } from "../base/errors.js";
import { bringsMore } from "../gate/approval/approvals.js";
import type { Approval } from "../gate/approval/consent-file.js";
import type { CurrentEntry } from "../gate/approval/migrations.js";
import { searchPathsFor } from "../gate/approval/search-path.js";
import type { Terms } from "../gate/approval/terms.js";
import { commandLineIn, TERMS_VERSION, termLines } from "../gate/approval/terms.js";
import type { Withheld } from "../policy/permissions.js";
import { linesOf } from "../redact/layout.js";

const WITHHELD: Withheld = ["sampling", "unusualPorts", "repository", "outsidePackages"];
/** `uv run`, `pnpm dlx` and their like were ordinary programs. Which a line was shows in the origin that was digested. */
const WITHHELD_AS_ORDINARY: Withheld = [...WITHHELD, "install"];
/** These were written into every entry. */
const DEFAULTS = { timeoutMs: 30_000, maxOutputBytes: 1_048_576 };

export function migrateApproval(stored: Approval, entry: CurrentEntry): Approval {
  const migrated = { ...stored, termsVersion: TERMS_VERSION, migratedFrom: stored.digest };
  for (const searchPath of searchPathsOf(stored, entry.searchPath)) {
    for (const withheld of [WITHHELD, WITHHELD_AS_ORDINARY]) {
      const proposal = attempt(() => entry.propose({ unsandboxed: stored.unsandboxed, searchPath, withheld }));
      if (!proposal || digestOnFirstTerms(proposal.terms) !== stored.digest || bringsMore(proposal.program, stored))
        continue;
      const { digest, terms, commandDigest: command } = proposal;
      const foundUnder = stored.searchPath ?? (searchPath === entry.searchPath ? undefined : searchPath);
      return { ...migrated, digest, withheld, terms: termLines(terms), command, searchPath: foundUnder };
    }
  }
  // The entry has changed. Its old digest fits nothing, and the rest serves to show what the change was.
  const defaults = linesOf(DEFAULTS);
  const terms = stored.terms.filter((line) => !defaults.includes(line));
  return { ...migrated, withheld: WITHHELD, terms, command: stored.command ?? digestOf(commandLineIn(terms)) };
}

export function digestOnFirstTerms({ entry, read, write, origin }: Terms): string {
  const {
    timeoutMs = DEFAULTS.timeoutMs,
    maxOutputBytes = DEFAULTS.maxOutputBytes,
    startupTimeoutMs: _,
    ...rest
  } = entry;
  return digestOf({ entry: { ...rest, timeoutMs, maxOutputBytes }, read, write, origin });
}

/** 0.1.0 stored no PATH, and took the program behind a shim whose version file it did not understand. */
function searchPathsOf({ searchPath }: Approval, current = ""): string[] {
  if (searchPath !== undefined) return searchPathsFor(searchPath, current);
  const unshimmed = current.split(delimiter).filter((directory) => basename(directory) !== "shims");
  return [...new Set([current, unshimmed.join(delimiter)])];
}
