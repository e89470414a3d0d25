/** What `serve` tells the host unasked: changes to its lists, and the servers' own notifications. */

import { digestOf } from "../../base/digest.js";
import { LOG_LEVELS, type LogLevel } from "../../client/messages.js";
import type { GatewayEvents } from "../../gate/api.js";
import type { GatedCallOptions } from "../../gate/call/call.js";
import type { Catalogue } from "./catalogue.js";
import type { HostConnection } from "./host-connection.js";
import type { Resources } from "./resources.js";
import type { Tasks } from "./tasks.js";

type List = "tools" | "prompts" | "resources";

export interface NotificationParts {
  readonly connection: HostConnection;
  readonly catalogue: Catalogue;
  readonly resources: Resources;
  readonly tasks: Tasks;
}

export class Notifications {
  readonly #parts: NotificationParts;
  /** A digest of each list as the host last had it, or was told to fetch it. */
  readonly #announced = new Map<List, string>();
  readonly #hearing = new Set<{ server: string; level: LogLevel }>();

  constructor(parts: NotificationParts) {
    this.#parts = parts;
  }

  async listing(list: List): Promise<readonly object[]> {
    await this.#parts.catalogue.settle();
    this.#isNew(list);
    return this.#itemsOf(list);
  }

  /** The first time, it only notes how things stand. */
  announceChanges(): void {
    for (const list of ["tools", "prompts", "resources"] as const)
      if (this.#isNew(list)) this.#parts.connection.notify(`notifications/${list}/list_changed`);
  }

  /** A host of 2026-07-28 gets a server's log only during a request that asked for it. Returns what ends that. */
  hear(server: string, level: GatedCallOptions["logLevel"]): () => void {
    if (level === undefined || level === "any") return () => {};
    const request = { server, level };
    this.#hearing.add(request);
    return () => void this.#hearing.delete(request);
  }

  passOn({ server, method, params }: GatewayEvents["notification"]): void {
    const { connection, catalogue, tasks } = this.#parts;
    if (method === "notifications/resources/list_changed") connection.notify(method);
    if (method === "notifications/tasks/status")
      connection.notify(method, tasks.shown(server, { ...params, taskId: String(params.taskId) }));
    if (method === "notifications/elicitation/complete" && connection.awaitsCompletion(server, params.elicitationId))
      connection.notify(method, params);
    if (method === "notifications/message" && this.#wantsLog(server, params.level as LogLevel)) {
      const logger = [server, params.logger].filter((name) => typeof name === "string").join("/");
      connection.notify(method, catalogue.isBare ? params : { ...params, logger });
    }
  }

  #wantsLog(server: string, level: LogLevel): boolean {
    const { era, logLevel = "debug" } = this.#parts.connection;
    const wanted = era === "legacy" ? [{ server, level: logLevel }] : [...this.#hearing];
    return wanted.some((each) => each.server === server && LOG_LEVELS.indexOf(each.level) <= LOG_LEVELS.indexOf(level));
  }

  #isNew(list: List): boolean {
    const offering = list === "resources" ? this.#parts.catalogue.offering(list) : [];
    const before = this.#announced.get(list);
    const now = digestOf([this.#itemsOf(list), offering]);
    this.#announced.set(list, now);
    return before !== undefined && before !== now;
  }

  #itemsOf(list: List): readonly object[] {
    const { catalogue, resources } = this.#parts;
    return list === "resources" ? resources.templates() : catalogue[list]();
  }
}
