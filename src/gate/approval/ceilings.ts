/** The ceilings in force on this machine, and what they keep from running whoever approves it. */

import { join } from "node:path";
import * as z from "zod/mini";
import { realPath } from "../../base/disk.js";
import { StateDocument } from "../../base/document.js";
import { attempt, GateError } from "../../base/errors.js";
import type { Subject } from "../../policy/ceiling.js";
import { ruleAgainst } from "../../policy/ceiling.js";
import type { WrittenCeiling } from "../../policy/config/ceiling.js";
import { loadCeiling } from "../../policy/config/ceiling.js";
import type { Project } from "../project.js";

type Whose = Pick<Project, "settings" | "places">;

const SEEN_FORMAT = {
  version: 1,
  schema: z.object({ directories: z.array(z.string()) }),
  recovery: "Deleting it forgets where your policy.json is, until you next run soba-gate in your shell.",
};

/**
 * Each directory that may hold the user's policy. A host may start the gateway without `XDG_CONFIG_HOME`, so every
 * directory that the variable has named is remembered in the state directory, if there is one yet.
 */
export function settingsDirectories({ settings, places }: Whose): string[] {
  const file = new StateDocument(places.stateRoot, "settings-directories.json", SEEN_FORMAT);
  const seen = file.read()?.directories ?? [];
  const usual = join(places.home, ".config/soba-gate");
  if (realPath(settings) === realPath(usual)) return [...new Set([settings, ...seen])];
  if (!seen.includes(settings)) attempt(() => file.overwrite({ directories: [...seen, settings] }));
  return [...new Set([settings, usual, ...seen])];
}

export function ceilingFiles(project: Whose): string[] {
  return ["/etc/soba-gate", ...settingsDirectories(project)].map((directory) => join(directory, "policy.json"));
}

export function ceilingsOf(project: Whose): WrittenCeiling[] {
  return ceilingFiles(project).flatMap((file) => loadCeiling(file) ?? []);
}

export function ruleBarring(ceilings: readonly WrittenCeiling[], subject: Subject): string | undefined {
  return ceilings.map((ceiling) => ruleAgainst(subject, ceiling)).find(Boolean);
}

export function barred(id: string, rule: string): GateError {
  const hint = "No approval or flag passes that. Change the entry, or ask whoever keeps that file.";
  return new GateError("denied", `"${id}" is refused by ${rule}.`, hint);
}
