/**
 * Every MCP method that crosses the gateway, in each direction. What has no row here is refused: a request gets
 * "method not found", and a notification is dropped. `docs/protocol.md` has the same rows.
 */

type Params = Readonly<Record<string, unknown>>;

export interface Operation {
  /**
   * Who may. All need an approved server. `tool`: the tool's rule. `trustMode`: asks under `dangerous`.
   * `pins`: only what is unchanged is passed on. `sampling`: `permissions.sampling`, and only during a request.
   * `request`: only during a request. `visible`: only what the server may see or was asked about.
   */
  readonly policy: "approval" | "tool" | "trustMode" | "pins" | "sampling" | "request" | "visible";
  /** The type of its audit record. */
  readonly record: "call" | "operation" | "start" | "pins" | "none";
  /** `data` loses known credentials, a `diagnostic` likely ones too. A `result` is a diagnostic if it failed. */
  readonly mask: "data" | "diagnostic" | "result" | "none";
  /** `cut` and `whole` are both `maxOutputBytes`: past it, the first is cut and the second is refused. */
  readonly bound: "cut" | "whole" | "listing" | "question" | "sampling" | "rate" | "message";
}

export interface HostOperation extends Operation {
  readonly record: "call" | "operation";
  /** The server capability without which it is not sent. */
  readonly needs: "tools" | "prompts" | "resources" | "completions" | "logging" | "tasks";
  /** The parameter that names what it is about. */
  readonly subject?: "name" | "uri" | "taskId" | "ref";
  /** Whether the server may put questions to the host before it answers. */
  readonly converses?: true;
}

const row = <Kind extends Operation["record"]>(
  policy: Operation["policy"],
  record: Kind,
  mask: Operation["mask"],
  bound: Operation["bound"],
): Operation & { record: Kind } => ({ policy, record, mask, bound });

const plain = (bound: Operation["bound"]) => row("approval", "operation", "data", bound);

/** What a host may ask. Each takes the path in `run/call.ts`, and is sent only as a `Permit`. */
// biome-ignore format: one row a line
const HOST_ROWS = {
  "tools/call": { ...row("tool", "call", "result", "cut"), needs: "tools", subject: "name", converses: true },
  "prompts/get": { ...row("trustMode", "operation", "data", "whole"), needs: "prompts", subject: "name", converses: true },
  "resources/read": { ...row("trustMode", "operation", "data", "cut"), needs: "resources", subject: "uri", converses: true },
  "resources/list": { ...plain("listing"), needs: "resources" },
  "resources/subscribe": { ...plain("whole"), needs: "resources", subject: "uri" },
  "resources/unsubscribe": { ...plain("whole"), needs: "resources", subject: "uri" },
  "completion/complete": { ...plain("whole"), needs: "completions", subject: "ref" },
  "logging/setLevel": { ...plain("whole"), needs: "logging" },
  "tasks/result": { ...row("approval", "operation", "result", "cut"), needs: "tasks", subject: "taskId", converses: true },
  "tasks/get": { ...plain("whole"), needs: "tasks", subject: "taskId" },
  "tasks/cancel": { ...plain("whole"), needs: "tasks", subject: "taskId" },
  "tasks/list": { ...plain("whole"), needs: "tasks" },
} satisfies Record<string, HostOperation>;

export type HostMethod = keyof typeof HOST_ROWS;
export const FROM_HOST: Readonly<Record<HostMethod, HostOperation>> = HOST_ROWS;

/** What the gateway sends by itself. A host that asks the same is answered by the gateway. */
export const FROM_GATEWAY = {
  initialize: row("approval", "start", "data", "message"),
  "server/discover": row("approval", "start", "data", "message"),
  "tools/list": row("pins", "pins", "data", "listing"),
  "prompts/list": row("pins", "pins", "data", "listing"),
  "resources/templates/list": row("pins", "pins", "data", "listing"),
  "subscriptions/listen": row("approval", "none", "none", "message"),
  ping: row("approval", "none", "none", "message"),
  "notifications/initialized": row("approval", "none", "none", "message"),
  "notifications/cancelled": row("approval", "none", "none", "message"),
  "notifications/roots/list_changed": row("approval", "none", "none", "message"),
} as const;

export const FROM_SERVER = {
  "elicitation/create": row("request", "none", "data", "question"),
  "sampling/createMessage": row("sampling", "operation", "data", "sampling"),
  "roots/list": row("visible", "none", "none", "question"),
  ping: row("approval", "none", "none", "rate"),
  "notifications/progress": row("request", "none", "diagnostic", "rate"),
  "notifications/message": row("approval", "none", "diagnostic", "rate"),
  "notifications/resources/updated": row("visible", "none", "data", "rate"),
  "notifications/resources/list_changed": row("pins", "none", "none", "rate"),
  "notifications/tools/list_changed": row("pins", "none", "none", "rate"),
  "notifications/prompts/list_changed": row("pins", "none", "none", "rate"),
  "notifications/tasks/status": row("approval", "none", "data", "rate"),
  "notifications/elicitation/complete": row("approval", "none", "data", "rate"),
  "notifications/cancelled": row("approval", "none", "none", "rate"),
  "notifications/subscriptions/acknowledged": row("approval", "none", "none", "rate"),
} as const;

export type ServerMethod = keyof typeof FROM_SERVER;

export function hasRow<Table extends object>(table: Table, method: string): method is keyof Table & string {
  return Object.hasOwn(table, method);
}

/** A request's parameters, from what it is about and the rest of what it takes. */
export function paramsOf(method: HostMethod, subject: string | undefined, args: Params): Params {
  const key = FROM_HOST[method].subject;
  if (key === "name") return { name: subject, arguments: args };
  if (key !== "ref") return key ? { ...args, [key]: subject } : args;
  const { type } = args.ref as { type: string };
  return { ...args, ref: { type, [type === "ref/prompt" ? "name" : "uri"]: subject } };
}
