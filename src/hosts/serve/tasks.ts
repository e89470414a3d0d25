/** Tasks under `serve`. Among several servers a task's id starts with its server's, so none can pass for another's. */
import { ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import type { GatedCallOptions } from "../../gate/call/call.js";
import type { FullGateway } from "../gateway.js";
import type { Catalogue } from "./catalogue.js";

export interface Task {
  readonly taskId: string;
}

export class Tasks {
  readonly #gateway: FullGateway;
  readonly #catalogue: Catalogue;

  constructor(gateway: FullGateway, catalogue: Catalogue) {
    this.#gateway = gateway;
    this.#catalogue = catalogue;
  }

  shown<T extends Task>(server: string, task: T): T {
    return this.#catalogue.only === undefined ? { ...task, taskId: `${server}:${task.taskId}` } : task;
  }

  locate(taskId: string): { server: string; about: string } {
    const { only } = this.#catalogue;
    const [server = "", ...rest] = only === undefined ? taskId.split(":") : [only, taskId];
    if (this.#catalogue.includes(server)) return { server, about: rest.join(":") };
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, "There is no such task.");
  }

  async send(method: "tasks/get" | "tasks/cancel", taskId: string, options: GatedCallOptions): Promise<Task> {
    const { server, about } = this.locate(taskId);
    return this.shown(server, (await this.#gateway.request(server, { method, about }, options)) as Task);
  }

  /** One page of one running server at a time. The cursor names the server, as an id does. */
  async list(cursor: string | undefined, options: GatedCallOptions): Promise<object> {
    const ids = this.#catalogue.running().flatMap(([id, { capabilities }]) => (capabilities?.tasks?.list ? id : []));
    const { server = ids[0], about } = cursor === undefined ? { server: undefined, about: "" } : this.locate(cursor);
    if (server === undefined) return { tasks: [] };
    const intent = { method: "tasks/list", arguments: { cursor: about || undefined } } as const;
    const page = (await this.#gateway.request(server, intent, options)) as { tasks: Task[]; nextCursor?: string };
    const [next, taskId] = page.nextCursor ? [server, page.nextCursor] : [ids[ids.indexOf(server) + 1], ""];
    return {
      tasks: page.tasks.map((task) => this.shown(server, task)),
      ...(next !== undefined && { nextCursor: this.shown(next, { taskId }).taskId }),
    };
  }
}
