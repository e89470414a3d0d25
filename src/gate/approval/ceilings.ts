/** The ceilings in force on this machine, and what they keep from running whoever approves it. */
import { basename, join } from "node:path";
import { GateError } from "../../base/errors.js";
import { commandLineOf, registrySpec, requestOf } from "../../install/programs/launchers.js";
import { ruleAgainst, type Subject } from "../../policy/ceiling.js";
import { loadCeiling, type WrittenCeiling } from "../../policy/config/ceiling.js";
import { CURRENT_TERMS } from "../../policy/permissions.js";
import type { Project } from "../project.js";
import type { Located } from "./proposal.js";

export function ceilingFiles({ settings }: Pick<Project, "settings">): string[] {
  return ["/etc/soba-gate/policy.json", join(settings, "policy.json")];
}

export function ceilingsOf(project: Pick<Project, "settings">): WrittenCeiling[] {
  return ceilingFiles(project).flatMap((file) => loadCeiling(file) ?? []);
}

export function ruleBarring(ceilings: readonly WrittenCeiling[], subject: Subject): string | undefined {
  return ceilings.map((ceiling) => ruleAgainst(subject, ceiling)).find(Boolean);
}

export function barred(id: string, rule: string): GateError {
  const hint = "No approval or flag passes that. Change the entry, or ask whoever keeps that file.";
  return new GateError("denied", `"${id}" is refused by ${rule}.`, hint);
}

/** What a launcher is asked for, also where the project has it installed. */
export function packagesOf({ entry, request: declared }: Located): string[] {
  const line = commandLineOf([basename(entry.command), ...entry.args], CURRENT_TERMS);
  const request = declared ?? (line && requestOf(line));
  return request?.specs.map((spec) => registrySpec(request.launcher, spec)?.name ?? spec) ?? [];
}
