/** What `serve` does for each request of a host. All that reaches a server goes through the gateway's one path. */

import {
  ProtocolError,
  ProtocolErrorCode,
  RELATED_TASK_META_KEY,
  specTypeSchemas,
  type Tool,
} from "@modelcontextprotocol/server";
import type { GateError } from "../../base/errors.js";
import type { LogLevel, PromptResult, ToolResult } from "../../client/messages.js";
import { ORIGINAL_BYTES } from "../../client/output.js";
import type { GatedCallOptions } from "../../gate/call/call.js";
import { isForModel } from "../../policy/apps.js";
import type { HostMethod } from "../../policy/operations.js";
import type { FullGateway } from "../gateway.js";
import { soon } from "./catalogue.js";
import { linksIn, urlRequired } from "./failures.js";
import type { NotificationParts, Notifications } from "./notifications.js";
import type { Task } from "./tasks.js";

export interface HandlerContext extends NotificationParts {
  readonly gateway: FullGateway;
  readonly notifications: Notifications;
}

/** The members that any method has. Each handler reads those that its shape has checked. */
interface Params {
  readonly name: string;
  readonly uri: string;
  readonly taskId: string;
  readonly level: LogLevel;
  readonly cursor?: string;
  readonly arguments?: object;
  readonly task?: Record<string, unknown>;
  readonly ref: { type: "ref/prompt"; name: string } | { type: "ref/resource"; uri: string };
  readonly argument: object;
  readonly context?: object;
}

type Handler = (context: HandlerContext, params: Params, options: GatedCallOptions) => Promise<object>;
type Method = HostMethod | "tools/list" | "prompts/list" | "resources/templates/list";

export const HANDLERS: Readonly<Record<Method, readonly [shape: keyof typeof specTypeSchemas, Handler]>> = {
  "tools/list": ["ListToolsRequest", listTools],
  "prompts/list": [
    "ListPromptsRequest",
    async ({ notifications }) => ({ prompts: await notifications.listing("prompts") }),
  ],
  "resources/templates/list": [
    "ListResourceTemplatesRequest",
    async ({ notifications }) => ({ resourceTemplates: await notifications.listing("resources") }),
  ],
  "tools/call": ["CallToolRequest", callTool],
  "prompts/get": ["GetPromptRequest", getPrompt],
  "completion/complete": ["CompleteRequest", complete],
  "resources/list": [
    "ListResourcesRequest",
    ({ resources, connection }, { cursor }, options) => resources.list(cursor, options, connection.resourcesDueAt),
  ],
  "resources/read": ["ReadResourceRequest", read],
  "resources/subscribe": ["SubscribeRequest", ({ resources }, { uri }) => resources.subscribe(uri).then(() => ({}))],
  "resources/unsubscribe": [
    "UnsubscribeRequest",
    ({ resources }, { uri }) => resources.unsubscribe(uri).then(() => ({})),
  ],
  "logging/setLevel": ["SetLevelRequest", setLevel],
  "tasks/get": ["GetTaskRequest", ({ tasks }, { taskId }, options) => tasks.send("tasks/get", taskId, options)],
  "tasks/cancel": [
    "CancelTaskRequest",
    ({ tasks }, { taskId }, options) => tasks.send("tasks/cancel", taskId, options),
  ],
  "tasks/list": ["ListTasksRequest", ({ tasks }, { cursor }, options) => tasks.list(cursor, options)],
  "tasks/result": ["GetTaskPayloadRequest", taskResult],
};

export function checkedParams(request: { method: Method; params?: object }): Params {
  const { method, params = {} } = request;
  const { issues } = specTypeSchemas[HANDLERS[method][0]]["~standard"].validate({ method, params });
  if (!issues) return params as Params;
  const faults = issues.slice(0, 3).map(({ path = [], message }) => `${path.join(".")}: ${message}`);
  throw new ProtocolError(ProtocolErrorCode.InvalidParams, `Invalid ${method} request. ${faults.join("; ")}`);
}

/** Every server is told that pages can be shown. A host that cannot would give their own tools to its model. */
async function listTools({ notifications }: HandlerContext, _: Params, { able }: GatedCallOptions): Promise<object> {
  const tools = (await notifications.listing("tools")) as Tool[];
  return { tools: able?.includes("apps") ? tools : tools.filter(isForModel) };
}

async function callTool(
  context: HandlerContext,
  { name, arguments: args, task }: Params,
  given: GatedCallOptions,
): Promise<object> {
  const { gateway, catalogue, connection, tasks } = context;
  const { server, about } = await catalogue.locate("tool", name);
  const options = task && connection.era === "legacy" ? { ...given, task } : given;
  const answer = await conversing(context, server, options, () =>
    gateway.request(server, { method: "tools/call", about, arguments: args }, options),
  );
  if (options.task && "task" in answer) return { ...answer, task: tasks.shown(server, answer.task as Task) };
  const result = readable(context, server, answer as ToolResult);
  const schema = gateway.fleet.get(server).supervisor.session?.offer.lookUp({ ...about, kind: "tool" })
    ?.definition.outputSchema;
  // A host that holds a result to its schema would throw away one that has lost its structure, unless it is an error.
  const unstructured = schema && result._meta?.[ORIGINAL_BYTES] !== undefined;
  return connection.project(unstructured ? { ...result, isError: true } : result, schema);
}

async function taskResult(context: HandlerContext, { taskId }: Params, options: GatedCallOptions): Promise<object> {
  const { server, about } = context.tasks.locate(taskId);
  const answer = await conversing(context, server, options, () =>
    context.gateway.request(server, { method: "tasks/result", about }, options),
  );
  const result = readable(context, server, answer as ToolResult);
  return { ...result, _meta: { ...result._meta, [RELATED_TASK_META_KEY]: { taskId } } };
}

async function getPrompt(
  context: HandlerContext,
  { name, arguments: args }: Params,
  options: GatedCallOptions,
): Promise<object> {
  const { server, about } = await context.catalogue.locate("prompt", name);
  const result = (await conversing(context, server, options, () =>
    context.gateway.request(server, { method: "prompts/get", about, arguments: args }, options),
  )) as PromptResult;
  const messages = result.messages.map((each) => ({
    ...each,
    content: context.resources.readable(server, each.content),
  }));
  return { ...result, messages };
}

async function read(context: HandlerContext, { uri }: Params, options: GatedCallOptions): Promise<object> {
  const address = await context.resources.locate(uri);
  return conversing(context, address.server, options, () => context.resources.read(uri, address, options));
}

async function complete(
  context: HandlerContext,
  { ref, argument, context: filledIn }: Params,
  options: GatedCallOptions,
): Promise<object> {
  const { gateway, catalogue, resources } = context;
  const { server, about } =
    ref.type === "ref/prompt"
      ? await catalogue.locate("prompt", ref.name)
      : await resources.locate(ref.uri).then(({ server, uri }) => ({ server, about: uri }));
  // The host was told that we complete, on the word of another server.
  if (catalogue.only === undefined && !catalogue.offering("completions").includes(server))
    return { completion: { values: [] } };
  const rest = { ref: { type: ref.type }, argument, context: filledIn };
  return gateway.request(server, { method: "completion/complete", about, arguments: rest }, options);
}

/** A server that starts later is told with its first request. */
async function setLevel({ gateway, catalogue, connection }: HandlerContext, { level }: Params): Promise<object> {
  connection.logLevel = level;
  const logging = catalogue.running().filter(([, { capabilities }]) => capabilities?.logging);
  await soon(
    Promise.allSettled(
      logging.map(([id]) => gateway.request(id, { method: "logging/setLevel", arguments: { level } })),
    ),
  );
  return {};
}

/** Runs a request during which the server may log, and which it may refuse until the user has opened a page. */
async function conversing(
  { connection, notifications }: HandlerContext,
  server: string,
  options: GatedCallOptions,
  send: () => Promise<object>,
): Promise<object> {
  const end = notifications.hear(server, options.logLevel);
  try {
    return await send();
  } catch (error) {
    const links = linksIn(error);
    const { elicitUrl, signal } = options;
    if (links.length === 0) throw error;
    for (const { elicitationId } of links) connection.expectCompletion(server, elicitationId);
    if (connection.era === "legacy") throw urlRequired(server, error as GateError);
    // 2026-07-28 has no such error. It asks, and then makes the request again.
    if (!elicitUrl || !signal) throw error;
    const replies = await Promise.all(links.map((link) => elicitUrl({ ...link, server, signal })));
    if (replies.some(({ action }) => action !== "accept")) throw error;
    return await send();
  } finally {
    end();
  }
}

function readable({ resources }: HandlerContext, server: string, result: ToolResult): ToolResult {
  const content = result.content.map((block) => resources.readable(server, block));
  return content.every((block, index) => block === result.content[index]) ? result : { ...result, content };
}
