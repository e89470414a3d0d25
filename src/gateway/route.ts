import type { Vault } from "../auth/vault.js";
import type { ServerClock } from "../client/deadline.js";
import type { Link } from "../client/link.js";
import type { ServerConfig } from "../config/load.js";
import type { PackageStore } from "../packages/store.js";
import type { CallOptions } from "./api.js";
import type { Assessment } from "./assessment.js";
import type { Consent } from "./consent.js";
import type { Context } from "./context.js";
import type { Pins } from "./pinning.js";
import type { ServerRecords } from "./records.js";

/** What a start needs from the server that it starts. */
export interface Starting {
  readonly config: ServerConfig;
  readonly context: Context;
  readonly records: ServerRecords;
  readonly consent: Consent;
  readonly pins: Pins;
  readonly vault: Vault;
  readonly packages: PackageStore;
  readonly clock: ServerClock;
  /** The newest call in flight. A server's questions and connections carry no mark of the call that caused them. */
  currentCall(): CallOptions | undefined;
}

/** An entry that the user has approved as it stands. */
export interface Approved extends Assessment {
  readonly sandboxed: boolean;
}

export function asApproved(assessment: Assessment, unsandboxed: boolean | undefined): Approved {
  return { ...assessment, sandboxed: assessment.entry.transport === "stdio" && !unsandboxed };
}

/** The way to one approved server. A start may open it twice, to try the other protocol era. */
export interface Route {
  open(): Promise<Link>;
  /** The command that may put right a failure with this text, given what was blocked after `since`. */
  advise?(failure: string, since: number): string | undefined;
}
