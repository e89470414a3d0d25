/** The servers that the config file names, kept in step with that file and with the stored approvals. */
import { type Config, loadConfig, type ServerConfig } from "../config/load.js";
import { closest } from "../config/suggest.js";
import { asGateError, GateError } from "../errors.js";
import { ownerOf } from "../policy/names.js";
import type { GatedTool, ReloadReport, ToolReference } from "./api.js";
import type { Context } from "./context.js";
import { type Running, Server } from "./server.js";
import { requireApproval } from "./start.js";

export class Fleet {
  /** Why the last attempt to read the file failed, if it did. */
  configError: GateError | undefined;
  warnings: readonly string[] = [];
  readonly #context: Context;
  #servers = new Map<string, Server>();
  #reloading: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor(context: Context) {
    this.#context = context;
  }

  get servers(): Server[] {
    return [...this.#servers.values()];
  }

  get(id: string): Server {
    if (this.#closed) throw new GateError("usage", "The gateway is closed.", "Open a new one.");
    const server = this.#servers.get(id);
    if (server) return server;
    if (this.configError && this.#servers.size === 0) throw this.configError;
    const guess = closest(id, this.#ids());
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
    const id =
      this.servers.find(({ running }) => running?.offer.find(reference))?.id ?? ownerOf(reference, this.#ids());
    if (id !== undefined) return this.get(id);
    const guess = closest(
      reference,
      this.tools().map(({ name }) => name),
    );
    const hint = guess ? `Did you mean "${guess}"?` : "To list the tools, run soba-gate tools";
    throw new GateError("unknown_tool", `There is no tool "${reference}".`, hint);
  }

  tools(): GatedTool[] {
    return this.servers.flatMap(({ running }) => running?.offer.tools ?? []);
  }

  /** A session to call on. A revoke in another process is noticed here, before the next call. */
  async acquire(server: Server): Promise<Running> {
    if (server.running?.relisting) await server.running.relisting;
    if (server.running && server.running.consentStamp !== server.consent.recentStamp)
      await this.#recheck(server, server.running);
    if (server.running) return server.running;
    if (server.state === "stopped" || server.state === "stopping") {
      requireApproval(server);
      throw new GateError("not_running", `"${server.id}" is stopped.`, `Run /mcp start ${server.id}`);
    }
    return this.get(server.id).start();
  }

  /** One at a time. A file that cannot be read leaves everything as it was. */
  reload(): Promise<ReloadReport> {
    const report = this.#reloading.then(() => this.#apply(this.#read()));
    this.#reloading = report.catch(() => {});
    return report;
  }

  /** Brings one running server in line with its entry and approval. */
  async reconcile(server: Server): Promise<"restarted" | "stopped" | undefined> {
    const running = server.running ?? (server.state === "starting" ? await server.start().catch(() => {}) : undefined);
    if (!running || this.#stillApproved(server, running)) return undefined;
    await server.stop();
    return server.start().then(
      () => "restarted",
      () => "stopped",
    );
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#reloading;
    await Promise.all(this.servers.filter(({ state }) => state !== "idle").map((server) => server.stop()));
  }

  async #recheck(server: Server, running: Running): Promise<void> {
    if (this.#stillApproved(server, running)) return;
    // An approval elsewhere may be for a newer entry than the one that we hold.
    await this.reload().catch(() => this.reconcile(server));
  }

  #stillApproved(server: Server, running: Running): boolean {
    try {
      const stamp = server.consent.stamp;
      const { digest, sandboxed } = requireApproval(server);
      if (digest !== running.approved.digest || sandboxed !== running.approved.sandboxed) return false;
      running.consentStamp = stamp;
      return true;
    } catch {
      return false;
    }
  }

  #read(): Pick<Config, "servers" | "warnings"> {
    try {
      const config = loadConfig(this.#context.configFile);
      if (config.redactPii) this.#context.redactor.enablePii();
      this.configError = undefined;
      return config;
    } catch (error) {
      this.configError = asGateError(error);
      if (this.configError.code === "no_config") return { servers: [], warnings: [] };
      throw error;
    }
  }

  async #apply({ servers, warnings }: Pick<Config, "servers" | "warnings">): Promise<ReloadReport> {
    const before = this.#servers;
    this.warnings = warnings;
    this.#servers = new Map(servers.map((config) => [config.id, this.#adopt(config, before.get(config.id))]));
    const removed = [...before.values()].filter(({ id }) => !this.#servers.has(id));
    const added = this.#ids().filter((id) => !before.has(id));
    await Promise.all(removed.map((server) => server.stop()));
    // Names depend on the set of ids.
    if (added.length + removed.length > 0) for (const server of this.servers) server.reoffer();

    const outcomes = await Promise.all(this.servers.map((server) => this.reconcile(server)));
    const those = (outcome: string): string[] => this.#ids().filter((_, index) => outcomes[index] === outcome);
    return { added, removed: removed.map(({ id }) => id), restarted: those("restarted"), stopped: those("stopped") };
  }

  #adopt(config: ServerConfig, existing: Server | undefined): Server {
    if (existing) return Object.assign(existing, { config, restarts: 0 });
    return new Server(config, this.#context, {
      ids: () => this.#ids(),
      toolsChanged: () => this.#context.events.emit("tools", this.tools()),
    });
  }

  #ids(): string[] {
    return [...this.#servers.keys()];
  }
}
