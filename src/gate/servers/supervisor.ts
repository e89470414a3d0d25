/** One configured server's life: SOBA's states, the restart rule, and the watch on what it runs under. */
import { setTimeout as sleep } from "node:timers/promises";
import { exitCodeOf, GateError } from "../../base/errors.js";
import type { Listing } from "../../policy/pins.js";
import type { ServerState } from "../api.js";
import { type Approved, notApproved } from "../approval/approvals.js";
import type { Offer } from "../call/offer.js";
import type { Parts } from "../start/connector.js";
import { type Started, start } from "../start/start.js";
import { Session } from "./session.js";

const MAX_RESTARTS = 2;
/** After this long, a restart no longer counts against the next. */
const RESTART_COUNTS_MS = 60_000;
const BACKOFF_MS = 200;
const WATCH_EVERY_MS = 500;

export interface Owner {
  offerOf(approved: Approved, listing: Listing): Offer;
  offerChanged(): void;
  stateChanged(state: ServerState, error: GateError | undefined): void;
  toRestart(): string;
}

export class Supervisor {
  state: ServerState = "idle";
  lastError: GateError | undefined;
  /** The time of each restart since the last one by hand. */
  restarts: number[] = [];
  /** Present exactly while the state is `ready`. */
  session: Session | undefined;

  readonly #parts: Parts;
  readonly #owner: Owner;
  #starting: { done: Promise<Session>; cancel: AbortController } | undefined;
  #closing: Promise<unknown> = Promise.resolve();
  /** The current session, and any that were given up but still have calls in flight. */
  readonly #open = new Set<Session>();
  #crashedAt = 0;

  constructor(parts: Parts, owner: Owner) {
    this.#parts = parts;
    this.#owner = owner;
  }

  get isUsed(): boolean {
    return this.state !== "idle" || this.#open.size > 0;
  }

  /** Everyone who asks while a start is under way shares that start. */
  async start(): Promise<Session> {
    if (this.session) return this.session;
    if (!this.#starting) {
      const cancel = new AbortController();
      const done = this.#startOnce(cancel).finally(() => (this.#starting = undefined));
      this.#starting = { done, cancel };
    }
    return this.#starting.done;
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
    const { store, recorder } = this.#parts;
    if (session.connection.isBusy && store.consent.stillCovers(session.approved)) {
      this.#retire(session, "idle");
      void session.connection.closed.then(() => recorder.after({ type: "stop" }));
    } else {
      this.#end(session, "idle");
    }
  }

  /** Gives up a session that can no longer be used. The next use opens a new one, which is not a restart. */
  degrade(session: Session, why: unknown): void {
    this.#retire(session, "degraded", this.#parts.sanitizer.error(why));
  }

  async #startOnce(cancel: AbortController): Promise<Session> {
    const backoff = this.state === "crashed" ? this.#countRestart() : 0;
    this.#enter("starting");
    const { config, store } = this.#parts;
    // An install or a handshake can take minutes, and a revoke must not wait for it.
    const { stamp } = store.consent;
    const watch = setInterval(
      () => stamp === store.consent.stamp || store.consent.exists || cancel.abort(),
      WATCH_EVERY_MS,
    );
    let started: Started | undefined;
    try {
      await this.#closing;
      if (backoff > 0) await sleep(backoff);
      started = await start(this.#parts, cancel.signal);
      if (!store.consent.stillCovers(started.route.approved)) throw notApproved(config.id);
      const keeper = { ...this.#owner, unusable: (session: Session, why: unknown) => this.degrade(session, why) };
      return this.#becomeReady(new Session(started, stamp, this.#parts, keeper));
    } catch (thrown) {
      await started?.connection.close();
      const revoked = cancel.signal.aborted && !store.consent.exists;
      const error = this.#parts.sanitizer.error(revoked ? notApproved(config.id) : thrown);
      if (revoked || !cancel.signal.aborted) this.#failStart(error);
      throw error;
    } finally {
      clearInterval(watch);
    }
  }

  /** Returns how long to wait first. */
  #countRestart(): number {
    const recent = this.restarts.filter((time) => Date.now() - time < RESTART_COUNTS_MS).length;
    if (recent >= MAX_RESTARTS) {
      const cause = `"${this.#parts.config.id}" crashed again after ${MAX_RESTARTS} restarts. ${this.lastError?.message}`;
      throw new GateError("crashed", cause, `Fix the cause, then wait a minute or ${this.#owner.toRestart()}`);
    }
    this.restarts.push(Date.now());
    return this.#crashedAt + BACKOFF_MS * 2 ** recent - performance.now();
  }

  #becomeReady(session: Session): Session {
    const watch = setInterval(() => this.#watch(session).catch(() => {}), WATCH_EVERY_MS).unref();
    this.#open.add(session);
    this.session = session;
    void session.connection.closed.then((why) => {
      clearInterval(watch);
      if (this.session === session) this.#end(session, "crashed", this.#parts.sanitizer.error(why));
      this.#open.delete(session);
    });
    this.#enter("ready");
    this.#owner.offerChanged();
    return session;
  }

  /** A server works between calls too, so a revoke or a disk that it fills cannot wait for the next one. */
  async #watch(session: Session): Promise<void> {
    const { consent, homes } = this.#parts.store;
    const { entry, command, sandboxed, permissions } = session.approved;
    if (session.consentStamp !== consent.stamp && !consent.stillCovers(session.approved)) {
      this.#end(session, "idle", notApproved(entry.id));
    } else if (sandboxed && permissions.keepsHome && (await homes.fillsTheDisk(command))) {
      const cause = `"${entry.id}" was stopped: the disk is full, and its HOME takes much of it.`;
      const hint = `Remove some of ${homes.pathOf(command)}, or run soba-gate revoke ${entry.id} --purge`;
      this.#end(session, "crashed", new GateError("limit_exceeded", cause, hint));
    }
  }

  #failStart(error: GateError): void {
    const { recorder, config } = this.#parts;
    const refusedAgain = error.code === "not_approved" && this.lastError?.code === error.code;
    if (error.code === "denied")
      recorder.after({ type: "ceiling", decision: "deny", rule: error.message, by: "policy" });
    else if (!refusedAgain) recorder.after({ type: "start_failed", error });
    const exitCode = exitCodeOf(error.code);
    const processFailed = exitCode === 5 && config.entry?.transport === "stdio" && error.code !== "no_tools";
    this.#enter(processFailed ? "crashed" : exitCode === 4 || exitCode === 5 ? "degraded" : "idle", error);
  }

  #end(session: Session, state: ServerState, error?: GateError): void {
    const { recorder } = this.#parts;
    const crashed = state === "crashed" && error;
    const recordStop = this.session === session && !crashed;
    if (crashed) recorder.after({ type: "crash", error });
    this.#leave(session, state, error);
    const closed = session.connection.close().then(() => recordStop && recorder.after({ type: "stop" }));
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
    this.#owner.offerChanged();
  }

  #enter(state: ServerState, error?: GateError): void {
    if (state === "crashed") this.#crashedAt = performance.now();
    if (error || state === "ready") this.lastError = error;
    if (state === this.state) return;
    this.state = state;
    this.#owner.stateChanged(state, error);
  }
}
