/** Adds grants to an entry in the file, and approves that change and nothing else. */
import { Draft } from "../config/edit.js";
import type { Entry, TrustMode } from "../config/entry.js";
import type { ServerConfig } from "../config/load.js";
import { GateError } from "../errors.js";
import { digestOf } from "../policy/digest.js";
import { askAboutEntry, type GatedApproveOptions, recordApproval } from "./approve.js";
import { assess } from "./assessment.js";
import { asApproved } from "./route.js";
import type { Server } from "./server.js";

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

export async function allow(server: Server, grant: Grant, options: GatedApproveOptions): Promise<Allowed> {
  const { context, consent } = server;
  const draft = new Draft(context.configFile);
  const entryIn = (): ServerConfig => draft.config.servers.find(({ id }) => id === server.id) ?? server.config;
  const { path, entry, error } = entryIn();
  if (error) throw error;
  const standing = approvalOf(server, entryIn());
  if (grant.trust && grant.trust !== entry.trustMode) draft.set([...path, "trustMode"], grant.trust);
  for (const [key, value] of additions(entry, grant)) draft.append([...path, "permissions", key], value);

  const after = assess(entryIn(), context);
  const changed = digestOf(after.entry) !== digestOf(entry);
  if (!changed) return { changed, approved: consent.of(after) !== undefined };
  if (!standing) {
    draft.save();
    return { changed, approved: false };
  }
  const subject = asApproved(after, standing.unsandboxed);
  const consented = await askAboutEntry(server, subject, options);
  draft.save();
  await recordApproval(server, subject, consented);
  return { changed, approved: true };
}

/** An entry whose grants pass its ceiling has none, and `--trust` may be what puts it right. */
function approvalOf({ consent, context }: Server, config: ServerConfig): { unsandboxed: boolean } | undefined {
  try {
    return consent.of(assess(config, context));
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
