/** One configured server's life: SOBA's states, the restart rule, and the lease that it runs under. */

import { setTimeout as sleep } from "node:timers/promises";
import { GateError, isLoginFailure, isServerFailure } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import type { ServerState } from "../api.js";
import type { Approved } from "../approval/approved.js";
import type { Proposal } from "../approval/proposal.js";
import type { HostProgram } from "../host.js";
import type { Reporter } from "../reporter.js";
import type { Homes } from "./homes.js";
import type { Session } from "./session.js";

const MAX_RESTARTS = 2;
/** After this long, a restart no longer counts against the next. */
const RESTART_COUNTS_MS = 60_000;
const BACKOFF_MS = 200;

export interface SupervisorParts {
  readonly id: string;
  readonly host: HostProgram;
  readonly reporter: Reporter;
  readonly homes: Homes;
  lease(): Approved;
  open(approved: Approved, signal: AbortSignal): Promise<Session>;
  offerChanged(): void;
  stateChanged(state: ServerState, error: GateError | undefined): void;
}

export class Supervisor {
  state: ServerState = "idle";
  lastError: GateError | undefined;
  /** The time of each restart since the last one by hand. */
  restarts: number[] = [];
  /** Present exactly while the state is `ready`. */
  session: Session | undefined;

  readonly #parts: SupervisorParts;
  #starting: { done: Promise<Session>; cancel: AbortController } | undefined;
  #closing: Promise<unknown> = Promise.resolve();
  /** The current session, and any that were given up but still have calls in flight. */
  readonly #open = new Set<Session>();
  #crashedAt = 0;

  constructor(parts: SupervisorParts) {
    this.#parts = parts;
  }

  get isUsed(): boolean {
    return this.state !== "idle" || this.#open.size > 0;
  }

  /** Everyone who asks while a start is under way shares that start. */
  async start(): Promise<Session> {
    if (this.session) return this.session;
    if (this.#starting) return this.#starting.done;
    const backoff = this.state === "crashed" ? this.#countRestart() : 0;
    const cancel = new AbortController();
    const done = this.#startOnce(backoff, cancel).finally(() => (this.#starting = undefined));
    this.#starting = { done, cancel };
    // Only now, since a listener may ask for a start too.
    this.#enter("starting");
    return done;
  }

  async stop(): Promise<void> {
    this.#starting?.cancel.abort();
    await this.#starting?.done.catch(() => {});
    for (const session of this.#open) this.#end(session, "stopping");
    await this.#closing;
    if (!this.session && !this.#starting) this.#enter("stopped");
  }

  /** Makes way for a session under a newer approval. Calls in flight finish first, unless that approval gives less. */
  supersede(session: Session): void {
    const { reporter } = this.#parts;
    if (session.connection.isBusy && session.approved.holds()) {
      this.#retire(session, "idle");
      void session.connection.closed.then(() => reporter.recordIfAble({ type: "stop" }));
    } else {
      this.#end(session, "idle");
    }
  }

  /** Gives up a session that can no longer be used. The next use opens a new one, which is not a restart. */
  degrade(session: Session, why: unknown): void {
    this.#retire(session, "degraded", this.#parts.reporter.sanitizer.error(why));
  }

  async #startOnce(backoff: number, cancel: AbortController): Promise<Session> {
    let approved: Approved | undefined;
    let session: Session | undefined;
    try {
      await this.#closing;
      if (backoff > 0) await sleep(backoff);
      approved = this.#parts.lease();
      // An install or a handshake can take minutes, and a revoke must not wait for it.
      approved.signal.addEventListener("abort", () => cancel.abort());
      session = await this.#parts.open(approved, cancel.signal);
      approved.check();
      return this.#becomeReady(session);
    } catch (thrown) {
      await session?.connection.close();
      const revoked: unknown = approved?.signal.reason;
      const error = this.#parts.reporter.sanitizer.error(revoked ?? thrown);
      if (revoked || !cancel.signal.aborted) this.#failStart(error, approved?.proposal);
      // It may have run for a moment before it was stopped.
      else if (approved) this.#parts.reporter.recordIfAble({ type: "start_failed", error });
      approved?.release();
      throw error;
    }
  }

  /** Returns how long to wait first. */
  #countRestart(): number {
    const recent = this.restarts.filter((time) => Date.now() - time < RESTART_COUNTS_MS).length;
    if (recent >= MAX_RESTARTS) {
      const cause = `"${this.#parts.id}" crashed again after ${MAX_RESTARTS} restarts. ${this.lastError?.message}`;
      throw new GateError(
        "crashed",
        cause,
        advise`Fix the cause, then wait a minute or ${this.#parts.host.toRestart(this.#parts.id)}`,
      );
    }
    this.restarts.push(Date.now());
    return this.#crashedAt + BACKOFF_MS * 2 ** recent - performance.now();
  }

  #becomeReady(session: Session): Session {
    const { approved, proposal, connection } = session;
    const onRevoke = (): void => this.#end(session, "idle", approved.signal.reason);
    approved.signal.addEventListener("abort", onRevoke);
    const hasHome = proposal.sandboxed && proposal.permissions.keepsHome;
    const diskWatch = hasHome ? this.#parts.homes.watchDisk(() => this.#checkDisk(session).catch(() => {})) : undefined;
    this.#open.add(session);
    this.session = session;
    void connection.closed.then((why) => {
      diskWatch?.close();
      approved.signal.removeEventListener("abort", onRevoke);
      approved.release();
      if (this.session === session) this.#end(session, "crashed", this.#parts.reporter.sanitizer.error(why));
      this.#open.delete(session);
    });
    this.#enter("ready");
    this.#parts.offerChanged();
    return session;
  }

  /** A full disk stops the audit log, and with it every other server. */
  async #checkDisk(session: Session): Promise<void> {
    const { id, homes } = this.#parts;
    const { commandDigest } = session.proposal;
    if (!(await homes.fillsTheDisk(commandDigest))) return;
    const cause = `"${id}" was stopped: the disk is full, and its HOME takes much of it.`;
    const hint = advise`Remove some of ${homes.pathOf(commandDigest)}, or run ${cli(`revoke ${id} --purge`)}`;
    this.#end(session, "crashed", new GateError("limit_exceeded", cause, hint));
  }

  #failStart(error: GateError, proposal: Proposal | undefined): void {
    const { reporter } = this.#parts;
    const refusedAgain = error.code === "not_approved" && this.lastError?.code === error.code;
    if (error.code === "denied")
      reporter.recordIfAble({ type: "ceiling", decision: "deny", rule: error.message, by: "policy" });
    else if (!refusedAgain) reporter.recordIfAble({ type: "start_failed", error });
    const processFailed =
      isServerFailure(error.code) && proposal?.entry.transport === "stdio" && error.code !== "no_tools";
    const isDegraded = isLoginFailure(error.code) || isServerFailure(error.code);
    this.#enter(processFailed ? "crashed" : isDegraded ? "degraded" : "idle", error);
  }

  #end(session: Session, state: ServerState, error?: GateError): void {
    const { reporter } = this.#parts;
    const crashed = state === "crashed" && error;
    const recordStop = this.session === session && !crashed;
    if (crashed) reporter.recordIfAble({ type: "crash", error });
    this.#leave(session, state, error);
    const closed = session.connection.close().then(() => recordStop && reporter.recordIfAble({ type: "stop" }));
    this.#closing = Promise.allSettled([this.#closing, closed]).then(() => {});
  }

  #retire(session: Session, state: ServerState, error?: GateError): void {
    this.#leave(session, state, error);
    session.connection.retire();
  }

  #leave(session: Session, state: ServerState, error: GateError | undefined): void {
    if (this.session !== session) return;
    this.session = undefined;
    this.#enter(state, error);
    this.#parts.offerChanged();
  }

  #enter(state: ServerState, error?: GateError): void {
    if (state === "crashed") this.#crashedAt = performance.now();
    if (error || state === "ready") this.lastError = error;
    if (state === this.state) return;
    this.state = state;
    this.#parts.stateChanged(state, error && this.#parts.reporter.sanitizer.error(error));
  }
}
