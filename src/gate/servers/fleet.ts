/** The servers that the config file names, kept in step with that file and with the stored approvals. */

import { closest } from "../../base/closest.js";
import { digestOf } from "../../base/digest.js";
import { asGateError, GateError } from "../../base/errors.js";
import { type Config, loadConfig, type ServerConfig } from "../../policy/config/load.js";
import { ownerOf } from "../../policy/names.js";
import type { GatedTool, ReloadReport, ToolReference } from "../api.js";
import { Flows } from "../call/flows.js";
import { createServer, type Server, type Shared } from "./server.js";
import type { Session } from "./session.js";

export class Fleet {
  /** Why the last attempt to read the file failed, if it did. */
  configError: GateError | undefined;
  warnings: readonly string[] = [];
  readonly #shared: Shared;
  readonly #flows: Flows;
  #servers = new Map<string, Server>();
  #leaving: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(shared: Shared) {
    this.#shared = shared;
    this.#flows = new Flows(shared.project.places.stateRoot, shared.host.isParent === true);
  }

  get servers(): Server[] {
    return [...this.#servers.values()];
  }

  get ids(): string[] {
    return [...this.#servers.keys()];
  }

  has(id: string): boolean {
    return this.#servers.has(id);
  }

  get(id: string): Server {
    if (this.#closed) throw new GateError("usage", "The gateway is closed.", "Open a new one.");
    const server = this.#servers.get(id);
    if (server) return server;
    if (this.configError && this.#servers.size === 0) throw this.configError;
    const guess = closest(id, this.ids);
    const hint = guess ? `Did you mean "${guess}"?` : "To list the servers, run soba-gate status";
    throw new GateError("unknown_server", `Unknown MCP server id "${id}".`, hint);
  }

  /** The servers that a command is for. An unknown id is an error. */
  namedOrEnabled(named: readonly string[]): string[] {
    const enabled = this.servers.filter(({ config }) => config.entry?.enabled !== false);
    return (named.length > 0 ? named.map((id) => this.get(id)) : enabled).map(({ id }) => id);
  }

  ownerOf(reference: ToolReference): Server {
    if (typeof reference !== "string") return this.get(reference.server);
    const offering = this.servers.find(({ supervisor }) => supervisor.session?.offer.find(reference));
    const id = offering?.id ?? ownerOf(reference, this.ids);
    if (id !== undefined) return this.get(id);
    const guess = closest(
      reference,
      this.tools().map(({ name }) => name),
    );
    const hint = guess ? `Did you mean "${guess}"?` : "To list the tools, run soba-gate tools";
    throw new GateError("unknown_tool", `There is no tool "${reference}".`, hint);
  }

  tools(): GatedTool[] {
    return this.servers.flatMap(({ supervisor }) => supervisor.session?.offer.tools ?? []);
  }

  /** The session to call on, if it can be had without waiting and its approval is known to hold. */
  ready({ supervisor: { session }, store }: Server): Session | undefined {
    return session && !session.stale && session.consentStamp === store.consent.stamp ? session : undefined;
  }

  /** The session to call on, started if need be. */
  async acquire(server: Server): Promise<Session> {
    const { id, supervisor, store } = server;
    await supervisor.session?.refreshed();
    const { session, lastError } = supervisor;
    // An approval in another process may be for a newer entry than the one that we hold.
    if (session ? !isCurrent(server, session) : lastError?.code === "not_approved") {
      // It reads the file at once, and is not waited for: another server may be in a long start.
      void this.reload().catch(() => {});
      if (session && session === supervisor.session && !isCurrent(server, session)) supervisor.supersede(session);
    }
    if (supervisor.state !== "stopped" && supervisor.state !== "stopping") return this.get(id).supervisor.start();
    store.consent.require(server.config);
    throw new GateError("not_running", `"${id}" is stopped.`, `Run /mcp start ${id}`);
  }

  /** A file that cannot be read leaves everything as it was. */
  async reload(): Promise<ReloadReport> {
    const { servers, warnings } = this.#read();
    const before = this.#servers;
    this.warnings = warnings;
    this.#servers = new Map(servers.map((config) => [config.id, this.#adopt(config, before.get(config.id))]));
    const { ids } = this;
    const removed = [...before.values()].filter(({ id }) => !ids.includes(id));
    const added = ids.filter((id) => !before.has(id));
    // Names depend on the set of ids.
    if (added.length + removed.length > 0) for (const { supervisor } of this.servers) supervisor.session?.reoffer();

    this.#leaving = Promise.all([this.#leaving, ...removed.map(({ supervisor }) => supervisor.stop())]).then(() => {});
    const [outcomes] = await Promise.all([
      Promise.all(this.servers.map((server) => this.reconcile(server))),
      this.#leaving,
    ]);
    const those = (outcome: string): string[] => ids.filter((_, index) => outcomes[index] === outcome);
    return { added, removed: removed.map(({ id }) => id), restarted: those("restarted"), stopped: those("stopped") };
  }

  /** Brings one running server in line with its entry and approval. */
  async reconcile(server: Server): Promise<"restarted" | "stopped" | undefined> {
    const { supervisor } = server;
    const session = supervisor.state === "starting" ? await supervisor.start().catch(() => {}) : supervisor.session;
    if (!session || session !== supervisor.session || this.#closed || isCurrent(server, session)) return undefined;
    supervisor.supersede(session);
    return supervisor.start().then(
      () => "restarted",
      () => "stopped",
    );
  }

  async close(): Promise<void> {
    this.#closed = true;
    const used = this.servers.filter(({ supervisor }) => supervisor.isUsed);
    await Promise.all([this.#leaving, ...used.map(({ supervisor }) => supervisor.stop())]);
  }

  #read(): Pick<Config, "servers" | "warnings"> {
    try {
      const config = loadConfig(this.#shared.project.configFile);
      if (config.redactPii) this.#shared.sanitizer.redactor.enablePii();
      this.#flows.verdict = config.flows;
      this.configError = undefined;
      return config;
    } catch (error) {
      this.configError = asGateError(error);
      if (this.configError.code === "no_config") return { servers: [], warnings: [] };
      throw error;
    }
  }

  #adopt(config: ServerConfig, existing: Server | undefined): Server {
    if (!existing) return createServer(config, this.#shared, this, this.#flows);
    existing.supervisor.restarts = [];
    return Object.assign(existing, { config });
  }
}

/** Whether a new start would be the same: under the same approval and ceilings, and with no more of its neighbours' code to guard. */
function isCurrent({ config, store: { consent }, exposedNeighbours }: Server, session: Session): boolean {
  try {
    const { stamp } = consent;
    const now = consent.require(config);
    const same = (["digest", "sandboxed", "revokedAt"] as const).every((key) => now[key] === session.approved[key]);
    const limited = digestOf(now.permissions) !== digestOf(session.approved.permissions);
    const [guarded = [], due = []] = [session.approved, now].map((each) =>
      exposedNeighbours(each).flatMap(({ code }) => code),
    );
    if (!same || limited || due.some((path) => !guarded.includes(path))) return false;
    session.consentStamp = stamp;
    return true;
  } catch {
    return false;
  }
}
