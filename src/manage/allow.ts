/** Adds grants to an entry in the file, and approves that change and nothing else. */
import type { Draft } from "../config/edit.js";
import type { ServerConfig } from "../config/load.js";
import { impliedNeeds } from "../consent/needs/implied.js";
import { type Grant, LIST_KEYS, type Suggestion, suggest } from "../consent/needs/suggestion.js";
import { propose } from "../consent/proposal.js";
import type { Approval } from "../consent/store.js";
import { GateError } from "../errors.js";
import { digestOf } from "../policy/digest.js";
import type { Server } from "../run/server.js";
import { askAboutEntry, type GatedApproveOptions, recorded } from "./approve.js";
import { editConfig } from "./editing.js";

export type { Grant };

export interface Allowed {
  readonly changed: boolean;
  /** False when the rest of the entry was not approved: the grant is written, and `approve` is still to come. */
  readonly approved: boolean;
}

/** All that its entry implies, and all that it was refused lately. */
export function suggestedFor({ config, project, store }: Server): Suggestion {
  const { proposal } = store.consent.standing(config);
  return suggest([...impliedNeeds(proposal, project), ...store.refusals.recent(proposal)], proposal, project.places);
}

export function allow(server: Server, grant: Grant, options: GatedApproveOptions): Promise<Allowed> {
  const { id, project, store } = server;
  return editConfig(project, async (draft) => {
    const entryIn = (): ServerConfig => draft.config.servers.find((each) => each.id === id) ?? server.config;
    const { entry, error } = entryIn();
    if (error) throw error;
    const before = approvalOf(server, entryIn());
    writeGrants(draft, id, grant);

    const proposal = propose(entryIn(), project, before && { termsVersion: 1, ...before });
    const changed = digestOf(entryIn().entry) !== digestOf(entry);
    if (!changed || !before) {
      if (changed) draft.save();
      return { changed, approved: before !== undefined };
    }
    const { answer, by } = await askAboutEntry(server, proposal, options, [], entryIn());
    const after = recorded(server, proposal, by);
    // Both approvals stand while the file changes, so a full disk or a kill at any point leaves the server approved.
    await store.consent.grant(after, answer, before);
    draft.save();
    await store.consent.forgetPrevious();
    return { changed, approved: true };
  });
}

/** An entry whose grants pass its ceiling has none, and `--trust` may be what puts it right. */
function approvalOf({ store }: Pick<Server, "store">, config: ServerConfig): Approval | undefined {
  try {
    return store.consent.standing(config).approval;
  } catch (error) {
    if (error instanceof GateError && error.code === "config_invalid") return undefined;
    throw error;
  }
}

/** Adds to the entry's text what it does not have yet. */
export function writeGrants(draft: Draft, id: string, grant: Grant): void {
  const config = draft.config.servers.find((each) => each.id === id);
  if (!config?.entry) throw config?.error ?? new GateError("usage", `"${id}" has left the file.`, "Add it again.");
  const { path, entry } = config;
  const { permissions, trustMode } = entry;
  if (grant.trust && grant.trust !== trustMode) draft.set([...path, "trustMode"], grant.trust);
  // Under "dangerous" a first `write` list would take away the project, and allowing must never do that.
  const keepProject = trustMode === "dangerous" && grant.write?.length && !permissions.write ? ["."] : [];
  const wanted = { ...grant, write: [...keepProject, ...(grant.write ?? [])] };
  for (const key of LIST_KEYS) {
    const had = new Set<unknown>(permissions[key]);
    for (const value of new Set<unknown>(wanted[key]))
      if (!had.has(value)) draft.append([...path, "permissions", key], value);
  }
  for (const key of ["unixSockets", "sampling"] as const)
    if (grant[key] && grant[key] !== permissions[key]) draft.set([...path, "permissions", key], grant[key]);
}
