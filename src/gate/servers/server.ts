/**
 * One configured server: where its parts are put together, and all that the code outside the core can reach of it.
 * Each part is handed only what it uses.
 */

import type { AuditLog } from "../../audit/log.js";
import type { CredentialStore } from "../../auth/keychain.js";
import type { Vault } from "../../auth/vault.js";
import { attempt, GateError } from "../../base/errors.js";
import type { ServerClock } from "../../client/deadline.js";
import type { Dialer } from "../../net/dial.js";
import type { ServerConfig } from "../../policy/config/load.js";
import type { Listing } from "../../policy/pins.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import type { Abilities, Browser, GatedTool } from "../api.js";
import { Approvals } from "../approval/approvals.js";
import { Approved } from "../approval/approved.js";
import { ceilingFiles } from "../approval/ceilings.js";
import { flowFiles } from "../approval/flow-settings.js";
import { Granting } from "../approval/granting.js";
import type { Neighbour } from "../approval/neighbours.js";
import { exposedNeighbours } from "../approval/neighbours.js";
import { Pins } from "../approval/pins.js";
import type { Located } from "../approval/program.js";
import type { Proposal } from "../approval/proposal.js";
import type { CallParts, GatedCallOptions, Intent } from "../call/call.js";
import { Call } from "../call/call.js";
import { Judge } from "../call/judge.js";
import { Offer } from "../call/offer.js";
import { ServerRequests } from "../callbacks/server-requests.js";
import type { Events } from "../events.js";
import { Effects } from "../flows/effects.js";
import type { HeldCredentials } from "../flows/held-credentials.js";
import type { HostHistory } from "../flows/host-history.js";
import type { HostProgram } from "../host.js";
import type { Ports } from "../ports.js";
import type { Project } from "../project.js";
import { serverDirectory } from "../project.js";
import type { Asker } from "../prompts/asker.js";
import { PromptRouter } from "../prompts/router.js";
import { Reporter } from "../reporter.js";
import type { Connector } from "../start/connector.js";
import { EraCache } from "../start/era.js";
import type { Install } from "../start/install.js";
import type { StartParts } from "../start/start.js";
import { start } from "../start/start.js";
import type { ResolvedEntry } from "../start/variables.js";
import { isLocal, type Variables } from "../start/variables.js";
import { Homes } from "./homes.js";
import { Logins, vaultOf } from "./logins.js";
import { ServerLog } from "./server-log.js";
import { Session } from "./session.js";
import { Supervisor } from "./supervisor.js";

/** What one gateway has once, for all of its servers. */
export interface Common extends Omit<Ports, "fallbackPrompt"> {
  readonly project: Project;
  readonly host: HostProgram;
  readonly abilities: Abilities;
  readonly sanitizer: Sanitizer;
  readonly log: AuditLog;
  readonly events: Events;
  readonly asker: Asker;
  readonly history: HostHistory;
  readonly held: HeldCredentials;
  readonly variables: Variables;
  readonly credentials: CredentialStore;
  readonly dial: Dialer;
}

/** The servers of the same config, this one among them. */
export interface Siblings {
  readonly servers: readonly Server[];
  tools(): GatedTool[];
  /** Reads the config again, and brings every server in line with it. */
  reload(): Promise<unknown>;
  /** Throws if the server has left the config. */
  get(id: string): Server;
}

/** A function outside the core names the members that it uses. */
export type ServerWith<Names extends keyof Server> = Pick<Server, Names>;

export class Server {
  config: ServerConfig;
  readonly id: string;
  readonly project: Project;
  /** Under the state directory. */
  readonly directory: string;
  readonly sanitizer: Sanitizer;
  readonly approvals: Approvals;
  readonly granting: Granting;
  readonly pins: Pins;
  readonly effects: Effects;
  readonly homes: Homes;
  readonly logins: Logins;
  readonly judge: Judge;
  readonly supervisor: Supervisor;
  readonly #common: Common;
  readonly #siblings: Siblings;
  readonly #reporter: Reporter;
  readonly #router: PromptRouter;
  readonly #vault: Vault;
  readonly #output: ServerLog;
  /** For each session: the code that its sandbox guards, and the stamp of the approvals when it was last found current. */
  readonly #basis = new WeakMap<Session, { readonly guarded: readonly string[]; stamp: string }>();

  constructor(config: ServerConfig, common: Common, siblings: Siblings) {
    const { id } = config;
    const { project, host, log, events, asker, history, held, variables, credentials, dial } = common;
    this.config = config;
    this.id = id;
    this.project = project;
    this.directory = serverDirectory(project.owner, id);
    this.sanitizer = common.sanitizer.forServer((credential) => held.share(this, credential));
    const reporter = new Reporter(id, this.sanitizer, log, events);
    this.#common = common;
    this.#siblings = siblings;
    this.#reporter = reporter;
    this.#router = new PromptRouter(asker);
    this.#vault = vaultOf(project, id, credentials);
    this.#output = new ServerLog(this.sanitizer, (source, lines) =>
      events.emit("output", { server: id, source, lines }),
    );
    this.approvals = new Approvals(project, id, common.migrations);
    this.pins = new Pins(project, id, common.migrations);
    this.homes = new Homes(project.places.stateRoot, this.directory);
    this.effects = new Effects(project.places, this.directory, common.isKnownToRead);
    const { approvals, pins, effects } = this;
    this.granting = new Granting({ approvals, pins, effects, asker, reporter, onRevoke: () => held.forget(this) });
    this.logins = new Logins(id, this.#vault, { project, reporter, dial, variables });
    this.judge = new Judge({ id, places: project.places, host, answers: approvals.answers, effects, history, events });
    this.supervisor = new Supervisor({
      id,
      host,
      reporter,
      homes: this.homes,
      lease: () => Approved.lease(this.approvals, this.config),
      open: (approved, signal) => this.#open(approved, signal),
      offerChanged: this.#offerChanged,
      stateChanged: (state, error) =>
        events.emit("state", { server: id, state, ...(error && { error: error.toJSON() }) }),
    });
  }

  /** The server's own time, which leaves out installs and prompts. */
  get clock(): Pick<ServerClock, "now"> {
    return this.#router.clock;
  }

  /** The files by which another process changes what this server offers. */
  get watched(): string[] {
    return [
      this.approvals.path,
      this.pins.path,
      this.logins.path,
      ...ceilingFiles(this.project),
      ...flowFiles(this.project),
    ];
  }

  /** Whether a placeholder has a value. The keychain is not opened. */
  readonly hasVariable = (name: string): boolean => this.#common.variables.isSet(name);

  readonly variablesStamp = ({ entry }: Proposal): string => this.#common.variables.stampFor(entry);

  readonly neighboursOf = (writer: Proposal): Neighbour[] => {
    const others = this.#siblings.servers.map((other) => () => other.approvals.statusOf(other.config).proposal);
    return exposedNeighbours(writer, others, this.project.places);
  };

  /** What the server offered when it last ran, if that is on record. It starts nothing. */
  pinnedOffer({ proposal } = this.approvals.require(this.config)): Offer | undefined {
    const last = proposal.entry.pinTools ? this.pins.compare()?.live : undefined;
    return last && this.#offerOf(proposal, last);
  }

  request(intent: Intent, options: GatedCallOptions): Promise<object> {
    const { host, abilities, asker, held, history } = this.#common;
    const parts: CallParts = {
      id: this.id,
      host,
      abilities,
      asker,
      held,
      sightings: history.sightings,
      judge: this.judge,
      router: this.#router,
      reporter: this.#reporter,
      session: () => this.#ready() ?? this.acquire(),
      degrade: this.#degrade,
    };
    return new Call(parts, intent, options).run();
  }

  /** The session to call on, started if need be. */
  async acquire(): Promise<Session> {
    const { id, supervisor } = this;
    await supervisor.session?.refreshed();
    const { session, lastError } = supervisor;
    // An approval in another process may be for a newer entry than the one that we hold.
    if (session ? !this.isCurrent(session) : lastError?.code === "not_approved") {
      // It reads the file at once, and is not waited for: another server may be in a long start.
      void this.#siblings.reload().catch(() => {});
      if (session && session === supervisor.session && !this.isCurrent(session)) supervisor.supersede(session);
    }
    if (supervisor.state !== "stopped" && supervisor.state !== "stopping") {
      const started = await this.#siblings.get(id).supervisor.start();
      // A start can take minutes, in which another approval may have come.
      return this.#basis.get(started)?.stamp === this.approvals.stamp || this.isCurrent(started)
        ? started
        : this.acquire();
    }
    this.approvals.require(this.config);
    throw new GateError("not_running", `"${id}" is stopped.`, `Run /mcp start ${id}`);
  }

  /** Whether a new start would be the same: under the same approval and ceilings, and with no more code to guard. */
  isCurrent(session: Session): boolean {
    const basis = this.#basis.get(session);
    const { stamp } = this.approvals;
    const now = attempt(() => this.approvals.require(this.config));
    if (!basis || !now || !session.approved.isSameAs(now)) return false;
    if (this.#guardedFor(now.proposal).some((path) => !basis.guarded.includes(path))) return false;
    basis.stamp = stamp;
    this.judge.follow(now.proposal);
    return true;
  }

  /** Runs `work` under a lease, with what it takes to install this server. It is given no program for an image. */
  readonly installing = <T>(work: (install: Install, program: Located | undefined) => Promise<T>): Promise<T> =>
    this.#leasing(async (approved) => {
      const { project, variables, dial } = this.#common;
      const { sandboxed, image } = approved.proposal;
      const resolved = sandboxed && !image ? await variables.resolve(approved, this.sanitizer) : undefined;
      const program = resolved && isLocal(resolved) ? await approved.programFor(resolved.entry) : undefined;
      const { Install } = await import("../start/install.js");
      const parts = { project, dial, router: this.#router, reporter: this.#reporter };
      return Install.during(approved, parts, approved.signal, (install) => work(install, program));
    });

  readonly logIn = (browser: Browser | undefined): Promise<void> =>
    this.#leasing((approved) => this.logins.logIn(approved, browser));

  /** Writes out what the server has printed. */
  flushOutput(): Promise<void> {
    return this.#output.close();
  }

  #ready(): Session | undefined {
    const { session } = this.supervisor;
    return session && !session.stale && this.#basis.get(session)?.stamp === this.approvals.stamp ? session : undefined;
  }

  async #open(approved: Approved, signal: AbortSignal): Promise<Session> {
    const { project, variables } = this.#common;
    const { pins } = this;
    const reporter = this.#reporter;
    const basis = { guarded: this.#guardedFor(approved.proposal), stamp: this.approvals.stamp };
    this.judge.follow(approved.proposal);
    const parts: StartParts = {
      reporter,
      variables,
      pins,
      era: new EraCache(project.places.stateRoot, this.directory),
      connectorFor: (lease, resolved, cancel) => this.#connectorFor(lease, resolved, basis.guarded, cancel),
      handlersFor: (lease, resolved) => this.#handlersFor(lease, resolved),
    };
    const started = await start(parts, approved, this.config.warnings, signal);
    try {
      const session = new Session(approved, started, {
        pins,
        reporter,
        offerOf: this.#offerOf,
        offerChanged: this.#offerChanged,
        degrade: this.#degrade,
      });
      this.#basis.set(session, basis);
      return session;
    } catch (error) {
      await started.connection.close();
      throw error;
    }
  }

  /** Each kind is loaded only when it is needed. */
  async #connectorFor(
    approved: Approved,
    resolved: ResolvedEntry,
    guarded: readonly string[],
    signal: AbortSignal,
  ): Promise<Connector> {
    const { project, dial, installer, advisorFor } = this.#common;
    const reporter = this.#reporter;
    if (!isLocal(resolved)) {
      const { remoteConnector } = await import("../start/remote.js");
      return remoteConnector({ project, dial, reporter, vault: this.#vault }, approved, resolved);
    }
    const { localConnector } = await import("../start/local.js");
    const parts = {
      project,
      dial,
      reporter,
      installer,
      advisorFor,
      guarded,
      router: this.#router,
      homes: this.homes,
      output: this.#output,
      directory: this.directory,
    };
    return localConnector(parts, approved, resolved, signal);
  }

  #handlersFor(approved: Approved, resolved: ResolvedEntry): ReturnType<StartParts["handlersFor"]> {
    const { project, abilities } = this.#common;
    const parts = {
      projectRoot: project.places.projectRoot,
      abilities,
      reporter: this.#reporter,
      router: this.#router,
    };
    return {
      clock: this.#router.clock,
      answer: new ServerRequests(parts, approved, isLocal(resolved) ? resolved.entry : undefined).to,
      onNotification: (method, params) => {
        if (method === "notifications/message") this.#output.message(params);
        this.#reporter.notification(method, params);
      },
    };
  }

  async #leasing<T>(work: (approved: Approved) => Promise<T>): Promise<T> {
    const approved = Approved.lease(this.approvals, this.config);
    return work(approved).finally(() => approved.release());
  }

  #guardedFor(proposal: Proposal): string[] {
    return this.neighboursOf(proposal).flatMap(({ code }) => code);
  }

  readonly #offerOf = (proposal: Proposal, listing: Listing): Offer => {
    const drift = proposal.entry.pinTools ? this.pins.compare(listing) : undefined;
    const servers = this.#siblings.servers.map(({ id }) => id);
    return new Offer({ server: this.id, servers, proposal, listing, drift });
  };

  readonly #offerChanged = (): void => this.#common.events.emit("tools", this.#siblings.tools());

  readonly #degrade = (session: Session, why: unknown): void => this.supervisor.degrade(session, why);
}
