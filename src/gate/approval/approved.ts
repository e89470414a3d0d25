/**
 * The proof that the user has approved a server, and a lease on that approval. Whatever spawns, installs, dials or
 * reads a secret for a server demands one. A revoke in any process aborts it, and so does an approval that gives less.
 *
 * It has private members and a private constructor, so no object literal or spread can stand in for one.
 */

import { setMaxListeners } from "node:events";
import { digestOf } from "../../base/digest.js";
import type { GateError } from "../../base/errors.js";
import type { FileWatch } from "../../base/file-watch.js";
import { abortedError } from "../../client/deadline.js";
import type { StdioEntry } from "../../policy/config/entry.js";
import type { ServerConfig } from "../../policy/config/load.js";
import type { Memory } from "../prompts/asker.js";
import { type Approvals, notApproved } from "./approvals.js";
import type { Granted } from "./consent-file.js";
import type { Located } from "./program.js";
import type { Proposal } from "./proposal.js";

export class Approved {
  readonly #approvals: Approvals;
  readonly #config: ServerConfig;
  readonly #granted: Granted;
  readonly #ended = new AbortController();
  /** A server works between calls too, so a revoke cannot wait for the next one. */
  readonly #watch: FileWatch;
  /** `Approvals.stamp` at the last check. */
  #stamp: string;

  private constructor(approvals: Approvals, config: ServerConfig, granted: Granted, stamp: string) {
    this.#approvals = approvals;
    this.#config = config;
    this.#granted = granted;
    this.#stamp = stamp;
    this.#watch = approvals.watch(() => this.holds());
    // Many steps of an install may listen at once, and Node would print a warning.
    setMaxListeners(0, this.#ended.signal);
  }

  /** Throws unless a stored approval fits the entry. The holder must `release` it. */
  static lease(approvals: Approvals, config: ServerConfig): Approved {
    const { stamp } = approvals;
    const granted = approvals.require(config);
    const approved = new Approved(approvals, config, { ...granted, proposal: frozen(granted.proposal) }, stamp);
    // A revoke may have come just before the watch began.
    approved.check();
    return approved;
  }

  get proposal(): Proposal {
    return this.#granted.proposal;
  }

  /** Aborts when the lease ends, with the error that tells the user why. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Looks now, without waiting to be told. */
  holds(): boolean {
    const { stamp } = this.#approvals;
    if (this.signal.aborted || stamp === this.#stamp) return !this.signal.aborted;
    this.#stamp = stamp;
    if (!this.#approvals.covers(this.#granted)) this.#end(notApproved(this.proposal.entry.id));
    return !this.signal.aborted;
  }

  /** The last step before anything that cannot be taken back. */
  check(): void {
    if (!this.holds()) throw this.signal.reason;
  }

  release(): void {
    this.#end(abortedError());
  }

  /** Whether a new lease would give exactly the same. */
  isSameAs({ proposal, revokedAt }: Granted): boolean {
    const identity = ({ digest, sandboxed, permissions }: Proposal): string =>
      digestOf([digest, sandboxed, permissions]);
    return revokedAt === this.#granted.revokedAt && identity(proposal) === identity(this.proposal);
  }

  /** `entry` has its placeholders filled in. */
  programFor(entry: StdioEntry): Promise<Located> {
    this.check();
    return this.#approvals.programFor(this.#granted, this.#config, entry);
  }

  keepStricterFlows(): Promise<void> {
    return this.#approvals.keepStricterFlows(this.#granted, this.#config);
  }

  memoryOf(question: string): Memory {
    return this.#approvals.answers.memoryOf(question, this.#granted);
  }

  #end(why: GateError): void {
    this.#watch.close();
    this.#ended.abort(why);
  }
}

/** `readonly` binds only the compiler, and the proposal is shown to code outside the core. */
function frozen(proposal: Proposal): Proposal {
  const freeze = (value: unknown): void => {
    if (typeof value !== "object" || value === null) return;
    for (const inner of Object.values(Object.freeze(value))) freeze(inner);
  };
  for (const part of [proposal.entry, proposal.permissions, proposal.requests]) freeze(part);
  return Object.freeze(proposal);
}
