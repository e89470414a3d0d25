/** Puts a permitted request on the wire in the server's era, and sees it through to its result. */

import { setTimeout as sleep } from "node:timers/promises";
import {
  type CallToolRequestParams,
  type Client,
  isInputRequiredResult,
  type RequestOptions,
  specTypeSchemas,
  type Tool,
} from "@modelcontextprotocol/client";
import { GateError } from "../../base/errors.js";
import type { HostRequest } from "../../policy/calls.js";
import { type HostMethod, paramsOf } from "../../policy/operations.js";
import type { ToolDefinition } from "../../policy/pins.js";
import { BOUNDS, overLimit } from "../bounds.js";
import type { LogLevel } from "../messages.js";
import type { ServerSubscriptions } from "./subscriptions.js";

type Params = Readonly<Record<string, unknown>>;

export interface Outgoing {
  readonly request: HostRequest;
  readonly tool: ToolDefinition | undefined;
  /** What the gateway adds to the caller's `_meta`. */
  readonly meta: Params | undefined;
  readonly options: RequestOptions & { readonly signal: AbortSignal };
  answer(request: unknown, key: string, signal: AbortSignal): Promise<object>;
}

/** The SDK knows these methods, but has no result types for them. */
const TASK_RESULTS = {
  "tasks/get": "GetTaskResult",
  "tasks/cancel": "CancelTaskResult",
  "tasks/list": "ListTasksResult",
  "tasks/result": "CallToolResult",
} as const;

const PAUSE_BETWEEN_EMPTY_ROUNDS_MS = 250;

export class Sender {
  /** The level that the server was last set to. */
  logLevel: LogLevel | undefined;
  readonly #client: Client;
  readonly #subscriptions: ServerSubscriptions;

  constructor(client: Client, subscriptions: ServerSubscriptions) {
    this.#client = client;
    this.#subscriptions = subscriptions;
  }

  async send(outgoing: Outgoing): Promise<object> {
    const { request, tool, options } = outgoing;
    const { method, subject } = request;
    if (method === "resources/subscribe") return this.#subscriptions.add(subject as string, options);
    if (method === "resources/unsubscribe") return this.#subscriptions.remove(subject as string, options);
    if (method === "logging/setLevel") return this.#setLogLevel(request.arguments.level as LogLevel, options);

    const _meta = request.meta ? { ...request.meta, ...outgoing.meta } : outgoing.meta;
    const params = Object.assign(paramsOf(method, subject, request.arguments), { _meta });
    if (tool && this.#runsTasks && (request.task || tool.execution?.taskSupport === "required"))
      return this.#asTask(params, request.task, options);

    let result = await this.#once(method, params, tool, options);
    for (let round = 1; isInputRequiredResult(result); round++) {
      if (round > BOUNDS.roundsPerRequest) throw overLimit(`more than the limit of ${round - 1} rounds of questions`);
      const { inputRequests = {}, requestState } = result;
      const inputResponses = await answerAll(inputRequests, outgoing);
      result = await this.#once(method, { ...params, inputResponses, requestState }, tool, options);
    }
    return result;
  }

  async #setLogLevel(level: LogLevel, options: RequestOptions): Promise<object> {
    this.logLevel = level;
    return this.#client.getProtocolEra() === "modern" ? {} : this.#client.setLoggingLevel(level, options);
  }

  get #runsTasks(): boolean {
    return this.#client.getProtocolEra() === "legacy" && this.#client.getServerCapabilities()?.tasks !== undefined;
  }

  #once(method: HostMethod, params: Params, tool: ToolDefinition | undefined, given: RequestOptions): Promise<object> {
    const { signal, timeout, relatedRequestId } = given;
    // The SDK takes from the definition the HTTP headers that a schema asks for.
    const toolDefinition = tool && ({ name: tool.name, inputSchema: tool.inputSchema } as Tool);
    const options = { signal, timeout, relatedRequestId, allowInputRequired: true, toolDefinition };
    if (tool) return this.#client.callTool(params as CallToolRequestParams, options);
    if (!(method in TASK_RESULTS)) return this.#client.request({ method: method as "prompts/get", params }, options);
    const schema = specTypeSchemas[TASK_RESULTS[method as keyof typeof TASK_RESULTS]];
    return this.#client.request({ method, params }, schema, options);
  }

  /** A caller that asked for no task gets the task's result, so a tool that must be one works for every host. */
  async #asTask(params: Params, task: Params | undefined, options: Outgoing["options"]): Promise<object> {
    const request = { method: "tools/call", params: { ...params, task: task ?? {} } };
    const created = await this.#client.request(request, TASK_OR_RESULT, options);
    if (task || !("task" in created)) return created;
    const { taskId } = created.task as { taskId: string };
    try {
      return await this.#once("tasks/result", { taskId }, undefined, options);
    } catch (error) {
      if (options.signal.aborted) this.#once("tasks/cancel", { taskId }, undefined, {}).catch(() => {});
      if (!(error instanceof GateError && error.code === "session_expired")) throw error;
      // Under that code the call would be sent again, and its tool has already begun to run.
      const cause = "The server ended its session while the tool's task ran.";
      throw new GateError("stream_ended", cause, "The tool may have run. Check that before you call it again.");
    }
  }
}

/** A server may run at once what it was asked to run as a task. */
const TASK_OR_RESULT = {
  "~standard": {
    version: 1 as const,
    vendor: "soba-gate",
    validate: (result: unknown) =>
      specTypeSchemas["task" in (result as object) ? "CreateTaskResult" : "CallToolResult"]["~standard"].validate(
        result,
      ) as { value: object },
    types: undefined as { input: unknown; output: object } | undefined,
  },
};

/** If one fails, so does the request, and the others are withdrawn. */
async function answerAll(requests: Params, { answer, options }: Outgoing): Promise<Params | undefined> {
  const entries = Object.entries(requests);
  if (entries.length === 0) return sleep(PAUSE_BETWEEN_EMPTY_ROUNDS_MS, undefined, { signal: options.signal });
  if (entries.length > BOUNDS.pendingQuestions)
    throw overLimit(`more than the limit of ${BOUNDS.pendingQuestions} requests at once`);
  const over = new AbortController();
  const end = (): void => over.abort();
  options.signal.addEventListener("abort", end);
  try {
    const answers = entries.map(async ([key, request]) => [key, await answer(request, key, over.signal)]);
    return Object.fromEntries(await Promise.all(answers));
  } finally {
    options.signal.removeEventListener("abort", end);
    end();
  }
}
