/** One configured server's life: SOBA's states, the restart rule, and its tools while it is ready. */
import { setTimeout as sleep } from "node:timers/promises";
import { Vault } from "../auth/vault.js";
import { ServerClock } from "../client/deadline.js";
import type { ServerConfig } from "../config/load.js";
import { exitCodeOf, GateError } from "../errors.js";
import { PackageStore } from "../packages/store.js";
import type { Listing } from "../policy/pins.js";
import type { CallOptions, ServerState } from "./api.js";
import { Consent } from "./consent.js";
import { type Context, recordAfterwards } from "./context.js";
import { publicError } from "./diagnostics.js";
import { Offer } from "./offer.js";
import { Pins } from "./pinning.js";
import { ServerRecords } from "./records.js";
import type { Approved, Starting } from "./route.js";
import { listAndPin, type Session, startSession } from "./start.js";

const MAX_RESTARTS = 2;
const BACKOFF_MS = 200;
const RELIST_PAUSE_MS = 100;

export interface Neighbours {
  ids(): readonly string[];
  toolsChanged(): void;
}

export interface Running extends Session {
  offer: Offer;
  consentStamp: string;
  /** Set while a new listing is awaited; until it is compared with the pins, no tool is known to be unchanged. */
  relisting?: Promise<void>;
}

export class Server implements Starting {
  config: ServerConfig;
  state: ServerState = "idle";
  restarts = 0;
  lastError: GateError | undefined;
  /** Present exactly while the state is `ready`. */
  running: Running | undefined;
  readonly context: Context;
  readonly records: ServerRecords;
  readonly consent: Consent;
  readonly pins: Pins;
  readonly vault: Vault;
  readonly packages: PackageStore;
  readonly clock = new ServerClock();
  readonly calls: CallOptions[] = [];

  readonly #neighbours: Neighbours;
  #starting: { done: Promise<Running>; cancel: AbortController } | undefined;
  #closing: Promise<unknown> = Promise.resolve();
  /** The running session's, and any that were given up but still have calls in flight. */
  readonly #open = new Set<Session["connection"]>();
  #crashedAt = 0;

  constructor(config: ServerConfig, context: Context, neighbours: Neighbours) {
    this.config = config;
    this.context = context;
    this.#neighbours = neighbours;
    this.records = new ServerRecords(context.places, config.id);
    this.consent = new Consent(this.records, context.places.projectRoot);
    this.pins = new Pins(this.records, config.id, context);
    this.vault = new Vault(context.credentials, context.places.stateRoot, this.records.directory);
    this.packages = new PackageStore(context.places.stateRoot, this.records.directory);
  }

  get id(): string {
    return this.config.id;
  }

  currentCall(): CallOptions | undefined {
    return this.calls.at(-1);
  }

  /** Everyone who asks while a start is under way shares that start. */
  async start(): Promise<Running> {
    if (this.running) return this.running;
    if (!this.#starting) {
      const cancel = new AbortController();
      const done = this.#startOnce(cancel.signal).finally(() => {
        this.#starting = undefined;
      });
      this.#starting = { done, cancel };
    }
    return this.#starting.done;
  }

  async stop(): Promise<void> {
    if (this.#starting) {
      this.#starting.cancel.abort();
      await this.#starting.done.catch(() => {});
    }
    const wasRunning = this.running !== undefined;
    if (wasRunning) this.#leaveReady("stopping");
    await Promise.allSettled([this.#closing, ...[...this.#open].map((connection) => connection.close())]);
    if (wasRunning) recordAfterwards(this.context, { type: "stop", server: this.id });
    if (!this.running && !this.#starting) this.#enter("stopped");
  }

  /** Gives up a session that can no longer be used. The next use opens a new one, which is not a restart. */
  degrade(running: Running, why: unknown): void {
    if (this.running !== running) return;
    this.#leaveReady("degraded", publicError(this.context.redactor, why));
  }

  /** Works the offer out again, after a change to the listing, the pins or the set of servers. */
  reoffer(): void {
    if (!this.running) return;
    this.running.offer = this.#offerOf(this.running.approved, this.running.listing);
    this.#neighbours.toolsChanged();
  }

  /** What the server offered when it last ran, if that is on record. Starts nothing. */
  pinnedOffer(approved: Approved): Offer | undefined {
    const last = approved.entry.pinTools ? this.pins.compare()?.live : undefined;
    return last && this.#offerOf(approved, last);
  }

  async #startOnce(signal: AbortSignal): Promise<Running> {
    const restarting = this.state === "crashed";
    if (restarting && this.restarts >= MAX_RESTARTS) {
      const cause = `"${this.id}" crashed again after ${MAX_RESTARTS} restarts. ${this.lastError?.message}`;
      throw new GateError("crashed", cause, `Fix the cause, then run /mcp restart ${this.id}`);
    }
    const backoff = restarting ? this.#crashedAt + BACKOFF_MS * 2 ** this.restarts++ - performance.now() : 0;
    this.#enter("starting");
    let session: Session | undefined;
    try {
      await this.#closing;
      if (backoff > 0) await sleep(backoff);
      const consentStamp = this.consent.stamp;
      session = await startSession(this, signal);
      return this.#becomeReady({ ...session, consentStamp, offer: this.#offerOf(session.approved, session.listing) });
    } catch (thrown) {
      await session?.connection.close();
      const error = publicError(this.context.redactor, thrown);
      if (!signal.aborted) this.#failStart(error);
      throw error;
    }
  }

  #becomeReady(running: Running): Running {
    const { connection } = running;
    this.running = running;
    connection.onToolsChanged = () => this.#relistSoon(running, 0);
    if (connection.toolsChanged) this.#relistSoon(running, 0);
    this.#open.add(connection);
    void connection.closed.then((why) => {
      this.#open.delete(connection);
      if (this.running !== running) return;
      const error = publicError(this.context.redactor, why);
      recordAfterwards(this.context, { type: "crash", server: this.id, error });
      this.#leaveReady("crashed", error);
    });
    this.#enter("ready");
    this.#neighbours.toolsChanged();
    return running;
  }

  #failStart(error: GateError): void {
    const refusedAgain = error.code === "not_approved" && this.lastError?.code === error.code;
    if (!refusedAgain) recordAfterwards(this.context, { type: "start_failed", server: this.id, error });
    const exitCode = exitCodeOf(error.code);
    const processFailed = exitCode === 5 && this.config.entry?.transport === "stdio" && error.code !== "no_tools";
    this.#enter(processFailed ? "crashed" : exitCode === 4 || exitCode === 5 ? "degraded" : "idle", error);
  }

  #leaveReady(state: ServerState, error?: GateError): void {
    const connection = this.running?.connection;
    if (state === "degraded") connection?.retire();
    else this.#closing = Promise.allSettled([this.#closing, connection?.close()]);
    this.running = undefined;
    this.#enter(state, error);
    this.#neighbours.toolsChanged();
  }

  #enter(state: ServerState, error?: GateError): void {
    if (state === "crashed") this.#crashedAt = performance.now();
    if (error || state === "ready") this.lastError = error;
    if (state === this.state) return;
    this.state = state;
    this.context.events.emit("state", { server: this.id, state, ...(error && { error: error.toJSON() }) });
  }

  /** One listing at a time. A server that keeps announcing changes waits longer than it keeps us busy. */
  #relistSoon(running: Running, pauseMs: number): void {
    running.relisting ??= (async () => {
      await sleep(pauseMs);
      const startedAt = performance.now();
      try {
        if (this.running !== running) return;
        running.listing = await listAndPin(this, running.approved, running.connection);
        this.reoffer();
      } catch (error) {
        this.degrade(running, error);
      }
      running.relisting = undefined;
      const pause = Math.max(RELIST_PAUSE_MS, 3 * (performance.now() - startedAt));
      if (running.connection.toolsChanged) this.#relistSoon(running, Math.min(pause, 2_000));
    })();
  }

  #offerOf({ entry, permissions, sandboxed }: Approved, listing: Listing): Offer {
    const drift = entry.pinTools ? this.pins.compare(listing) : undefined;
    return new Offer({ server: this.id, servers: this.#neighbours.ids(), permissions, sandboxed, listing, drift });
  }
}
