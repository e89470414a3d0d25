/** What is stored of the user's consent to one server. It lies outside the project, where no server can see it. */

import { join } from "node:path";
import * as z from "zod/mini";
import { StateDocument } from "../../base/document.js";
import { FLOW_SETTINGS } from "../../policy/config/schema/limiting.js";
import { WITHHOLDABLE } from "../../policy/permissions.js";
import type { Project } from "../project.js";
import { serverDirectory } from "../project.js";
import type { Proposal } from "./proposal.js";
import { TERMS_VERSION } from "./terms.js";

const approvalSchema = z.object({
  digest: z.string(),
  /** Anything but `TERMS_VERSION` is migrated as it is read. */
  termsVersion: z.optional(z.number().check(z.lte(TERMS_VERSION))),
  /** The digest under which it was first stored, if it has been migrated since. */
  migratedFrom: z.optional(z.string()),
  unsandboxed: z.boolean(),
  underLandlock: z.optional(z.boolean()),
  withheld: z.optional(z.readonly(z.array(z.enum(WITHHOLDABLE)))),
  /** The approved terms with credentials masked, to show what a later change changed. */
  terms: z.array(z.string()),
  command: z.optional(z.string()),
  brings: z.optional(z.array(z.string())),
  /** The PATH under which the program was found. */
  searchPath: z.optional(z.string()),
  /** The project can loosen `flows` no further than it had it then. */
  flows: z.optional(z.object({ project: z.enum(FLOW_SETTINGS), user: z.enum(FLOW_SETTINGS) })),
});

const consentSchema = z.object({
  project: z.string(),
  approval: z.optional(approvalSchema),
  /** Valid beside `approval` while `allow` changes the config file from one to the other. */
  previous: z.optional(approvalSchema),
  always: z.optional(z.object({ command: z.string(), answers: z.array(z.string()) })),
  revokedAt: z.optional(z.number()),
});

export type Approval = z.infer<typeof approvalSchema>;
export type StoredConsent = z.infer<typeof consentSchema>;
export type ConsentFile = StateDocument<StoredConsent>;

export function consentFileOf({ places, owner }: Pick<Project, "places" | "owner">, id: string): ConsentFile {
  const format = { version: 1, schema: consentSchema, recovery: `Deleting it means approving "${id}" again.` };
  return new StateDocument(places.stateRoot, join(serverDirectory(owner, id), "consent.json"), format);
}

/** The same before and after a migration. */
export function identityOf({ migratedFrom, digest, unsandboxed }: Approval): string {
  return `${migratedFrom ?? digest} ${unsandboxed}`;
}

/** One reading of the stored consent, in which an approval fitted the entry. */
export interface Granted {
  readonly proposal: Proposal;
  readonly approval: Approval;
  readonly revokedAt: number | undefined;
}
