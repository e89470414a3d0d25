/** Adds grants to an entry in the file, and approves that change and nothing else. */
import type { Entry, TrustMode } from "../config/entry.js";
import type { ServerConfig } from "../config/load.js";
import { propose } from "../consent/proposal.js";
import type { Approval } from "../consent/store.js";
import { GateError } from "../errors.js";
import { digestOf } from "../policy/digest.js";
import type { Server } from "../run/server.js";
import { askAboutEntry, type GatedApproveOptions, recorded } from "./approve.js";
import { editConfig } from "./editing.js";

export interface Grant {
  readonly read?: readonly string[];
  readonly write?: readonly string[];
  readonly network?: readonly string[];
  readonly trust?: TrustMode;
}

export interface Allowed {
  readonly changed: boolean;
  /** False when the rest of the entry was not approved: the grant is written, and `approve` is still to come. */
  readonly approved: boolean;
}

export function allow(server: Server, grant: Grant, options: GatedApproveOptions): Promise<Allowed> {
  const { id, project, store } = server;
  return editConfig(project, async (draft) => {
    const entryIn = (): ServerConfig => draft.config.servers.find((each) => each.id === id) ?? server.config;
    const { path, entry, error } = entryIn();
    if (error) throw error;
    const before = approvalOf(server, entryIn());
    if (grant.trust && grant.trust !== entry.trustMode) draft.set([...path, "trustMode"], grant.trust);
    for (const [key, value] of additions(entry, grant)) draft.append([...path, "permissions", key], value);

    const proposal = propose(entryIn(), project, before && { termsVersion: 1, ...before });
    const changed = digestOf(proposal.entry) !== digestOf(entry);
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

function additions({ permissions, trustMode }: Entry, grant: Grant): [key: string, value: string][] {
  // Under "dangerous" a first `write` list would take away the project, and allowing must never do that.
  const keepProject = trustMode === "dangerous" && grant.write?.length && !permissions.write ? ["."] : [];
  const wanted = { ...grant, write: [...keepProject, ...(grant.write ?? [])] };
  return (["read", "write", "network"] as const).flatMap((key) =>
    [...new Set(wanted[key])]
      .filter((value) => !permissions[key]?.includes(value))
      .map((value): [string, string] => [key, value]),
  );
}
