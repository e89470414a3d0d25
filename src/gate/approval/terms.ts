/**
 * What an approval is bound to. Each version keeps its meaning for good: a stored approval is checked against, and
 * runs on, the version that it was given under. So a new default needs a new version here and in `policy/derive.ts`,
 * and a new key of `Entry` has no default in the schema.
 */

import type { Program } from "../../install/programs/program.js";
import type { Entry } from "../../policy/config/entry.js";
import type { TermsVersion } from "../../policy/permissions.js";

export interface Terms {
  readonly version?: TermsVersion;
  readonly entry: Entry;
  readonly read: readonly string[];
  readonly write: readonly string[];
  /** For an image whose name or flags have placeholders: their values. */
  readonly filledIn?: Readonly<Record<string, string>>;
  readonly origin: Program["origin"] | "remote" | "unknown";
}

export function termsOf(version: TermsVersion, terms: Omit<Terms, "version">): Terms {
  if (version > 1) return { version, ...terms };
  const { timeoutMs = 30_000, maxOutputBytes = 1_048_576, startupTimeoutMs: _, ...entry } = terms.entry;
  return { ...terms, entry: { ...entry, timeoutMs, maxOutputBytes } };
}
