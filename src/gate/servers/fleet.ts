/** The servers that the config file names, kept in step with that file and with the stored approvals. */

import { closest } from "../../base/closest.js";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { type Config, loadConfig, type ServerConfig } from "../../policy/config/load.js";
import { ownerOf } from "../../policy/names.js";
import { hasRandomPart } from "../../redact/words.js";
import type { GatedTool, ReloadReport, ToolReference } from "../api.js";
import type { Common } from "./server.js";
import { Server } from "./server.js";

const IGNORED_HELPER = '"credentialHelper" is ignored in a project. Put it in ~/.config/soba-gate/mcp.json.';

export class Fleet {
  /** Why the last attempt to read the file failed, if it did. */
  configError: GateError | undefined;
  warnings: readonly string[] = [];
  readonly #common: Common;
  #servers = new Map<string, Server>();
  #leaving: Promise<void> = Promise.resolve();
  #closed = false;

  constructor(common: Common) {
    this.#common = common;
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
    const hint = guess ? `Did you mean "${guess}"?` : advise`To list the servers, run ${cli("status")}`;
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
    const hint = guess ? `Did you mean "${guess}"?` : advise`To list the tools, run ${cli("tools")}`;
    throw new GateError("unknown_tool", `There is no tool "${reference}".`, hint);
  }

  tools(): GatedTool[] {
    return this.servers.flatMap(({ supervisor }) => supervisor.session?.offer.tools ?? []);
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
    const [outcomes] = await Promise.all([Promise.all(ids.map((id) => this.reconcile(id))), this.#leaving]);
    const those = (outcome: string): string[] => ids.filter((_, index) => outcomes[index] === outcome);
    return { added, removed: removed.map(({ id }) => id), restarted: those("restarted"), stopped: those("stopped") };
  }

  /** Brings one running server in line with its entry and approval. */
  async reconcile(id: string): Promise<"restarted" | "stopped" | undefined> {
    const server = this.#servers.get(id);
    if (!server) return undefined;
    const { supervisor } = server;
    const session = supervisor.state === "starting" ? await supervisor.start().catch(() => {}) : supervisor.session;
    if (!session || session !== supervisor.session || this.#closed || server.isCurrent(session)) return undefined;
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
    await Promise.all(this.servers.map((server) => server.flushOutput()));
  }

  #read(): Pick<Config, "servers" | "warnings"> {
    try {
      const config = loadConfig(this.#common.project.configFile);
      if (config.redactPii) this.#common.sanitizer.redactor.enablePii();
      this.configError = undefined;
      const isIgnored = config.credentialHelper && !this.#common.project.personal;
      return isIgnored ? { ...config, warnings: [...config.warnings, IGNORED_HELPER] } : config;
    } catch (error) {
      this.configError = this.#common.sanitizer.error(error);
      if (this.configError.code === "no_config") return { servers: [], warnings: [] };
      throw error;
    }
  }

  #adopt(config: ServerConfig, existing: Server | undefined): Server {
    const { variables, sanitizer, held } = this.#common;
    const server = existing ? Object.assign(existing, { config }) : new Server(config, this.#common, this);
    if (!config.entry) return server;
    variables.registerExported(config.entry, sanitizer);
    for (const credential of variables.credentialsAtHand(config.entry).filter(hasRandomPart))
      held.know(server, credential);
    return server;
  }
}
