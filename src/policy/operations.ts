/**
 * Every MCP method that crosses the gateway, in each direction. What has no row here is refused: a request gets
 * "method not found", and a notification is dropped. `docs/protocol.md` lists the same methods.
 */

type Params = Readonly<Record<string, unknown>>;

export interface HostOperation {
  /** Who may, on an approved server. `tool`: the tool's rule decides. `trustMode`: it asks under `dangerous`. */
  readonly policy: "approval" | "tool" | "trustMode";
  /** The type of its audit record. */
  readonly record: "call" | "operation";
  /** `data` loses known credentials. A `result` does too, and also likely ones if it failed. */
  readonly mask: "data" | "result";
  /** `cut` and `whole` are both `maxOutputBytes`: past it, the first is cut and the second is refused. */
  readonly bound: "cut" | "whole" | "listing";
  /** The server capability without which it is not sent. */
  readonly needs: "tools" | "prompts" | "resources" | "completions" | "logging" | "tasks";
  /** The parameter that names what it is about. */
  readonly subject?: "name" | "uri" | "taskId" | "ref";
  /** Whether the server may put questions to the host before it answers. */
  readonly mayElicit?: true;
}

const PLAIN = { policy: "approval", record: "operation", mask: "data", bound: "whole" } as const;

/** What a host may ask. Each takes the path in `gate/call/call.ts`, and is sent only with a `Permit`.
 * A call's permit also covers fetching or cancelling the task that the server made of it.
 */
// biome-ignore format: one row a line
const HOST_ROWS = {
  "tools/call": { policy: "tool", record: "call", mask: "result", bound: "cut", needs: "tools", subject: "name", mayElicit: true },
  "prompts/get": { ...PLAIN, policy: "trustMode", needs: "prompts", subject: "name", mayElicit: true },
  "resources/read": { ...PLAIN, policy: "trustMode", bound: "cut", needs: "resources", subject: "uri", mayElicit: true },
  "resources/list": { ...PLAIN, bound: "listing", needs: "resources" },
  "resources/subscribe": { ...PLAIN, needs: "resources", subject: "uri" },
  "resources/unsubscribe": { ...PLAIN, needs: "resources", subject: "uri" },
  "completion/complete": { ...PLAIN, needs: "completions", subject: "ref" },
  "logging/setLevel": { ...PLAIN, needs: "logging" },
  "tasks/result": { ...PLAIN, mask: "result", bound: "cut", needs: "tasks", subject: "taskId", mayElicit: true },
  "tasks/get": { ...PLAIN, needs: "tasks", subject: "taskId" },
  "tasks/cancel": { ...PLAIN, needs: "tasks", subject: "taskId" },
  "tasks/list": { ...PLAIN, needs: "tasks" },
} satisfies Record<string, HostOperation>;

export type HostMethod = keyof typeof HOST_ROWS;
export const FROM_HOST: Readonly<Record<HostMethod, HostOperation>> = HOST_ROWS;

/** What the gateway sends by itself. A host that asks the same is answered by the gateway. */
export const FROM_GATEWAY = [
  "initialize",
  "server/discover",
  "tools/list",
  "prompts/list",
  "resources/templates/list",
  "subscriptions/listen",
  "ping",
  "notifications/initialized",
  "notifications/cancelled",
  "notifications/roots/list_changed",
] as const;

/** What a server may send. `gate/callbacks/` answers the requests, and `Reporter.notification` passes the rest on. */
export const FROM_SERVER = [
  "elicitation/create",
  "sampling/createMessage",
  "roots/list",
  "ping",
  "notifications/progress",
  "notifications/message",
  "notifications/resources/updated",
  "notifications/resources/list_changed",
  "notifications/tools/list_changed",
  "notifications/prompts/list_changed",
  "notifications/tasks/status",
  "notifications/elicitation/complete",
  "notifications/cancelled",
  "notifications/subscriptions/acknowledged",
] as const;

export type ServerMethod = (typeof FROM_SERVER)[number];

export function hasRow<Table extends object>(table: Table, method: string): method is keyof Table & string {
  return Object.hasOwn(table, method);
}

export function isListed<Method extends string>(methods: readonly Method[], method: string): method is Method {
  return methods.includes(method as Method);
}

/** A request's parameters, from what it is about and the rest of what it takes. */
export function paramsOf(method: HostMethod, subject: string | undefined, args: Params): Params {
  const key = FROM_HOST[method].subject;
  if (key === "name") return { name: subject, arguments: args };
  if (key !== "ref") return key ? { ...args, [key]: subject } : { ...args };
  const { type } = args.ref as { type: string };
  return { ...args, ref: { type, [type === "ref/prompt" ? "name" : "uri"]: subject } };
}
