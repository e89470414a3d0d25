import type { Completion, PromptResult, ReadResult, Resource, ToolResult } from "../client/messages.js";
import type {
  CallOptions,
  Completable,
  CompleteOptions,
  Explanation,
  GatedPrompt,
  GatedTool,
  GatewayEvents,
  GatewayOptions,
  PromptReference,
  ReloadReport,
  Status,
  ToolReference,
} from "../gate/api.js";
import type { Listener } from "../gate/events.js";
import type { TemplateDefinition } from "../policy/pins.js";
import { type CommandResult, runCommand } from "./commands.js";
import { FullGateway } from "./gateway.js";

export interface Gateway {
  /** Starts nothing and reads no secret; nor does `explain`. */
  status(): Status;
  explain(id: string): Promise<Explanation>;
  /** Shows the entry, then any change to its tools, through `prompt`. Only the answer "always" is stored. */
  approve(id: string, options?: { readonly unsandboxed?: boolean }): Promise<void>;
  /** Its kept HOME is set aside, or with `purge` deleted. */
  revoke(id: string, options?: { readonly purge?: boolean }): Promise<void>;
  start(id: string): Promise<void>;
  stop(id: string): Promise<void>;
  restart(id: string): Promise<void>;
  reload(): Promise<ReloadReport>;
  /** The tools of `ready` servers. */
  tools(): GatedTool[];
  /** A tool's own failure is a result with `isError`. Any other is a `GateError`. */
  call(tool: ToolReference, args?: Readonly<Record<string, unknown>>, options?: CallOptions): Promise<ToolResult>;
  /** The prompts of `ready` servers. */
  prompts(): GatedPrompt[];
  getPrompt(
    prompt: PromptReference,
    args?: Readonly<Record<string, string>>,
    options?: CallOptions,
  ): Promise<PromptResult>;
  /** A URI means something only to the server that offered it, so each of these names the server. */
  resources(id: string, options?: CallOptions): Promise<Resource[]>;
  templates(id: string): Promise<readonly TemplateDefinition[]>;
  read(id: string, uri: string, options?: CallOptions): Promise<ReadResult>;
  /** Resolves with the function that ends the subscription. It outlasts a restart of the server. */
  subscribe(id: string, uri: string, onUpdate: (uri: string) => void): Promise<() => Promise<void>>;
  /** Suggests values for the argument `name`, of which `value` has been typed. */
  complete(of: Completable, name: string, value: string, options?: CompleteOptions): Promise<Completion>;
  /** Tells the running servers to ask for `roots` again. */
  rootsChanged(): void;
  /** Runs a `/mcp …` line that the user typed. Never pass it a model's text: it can approve servers. */
  command(line: string): Promise<CommandResult>;
  /** Returns the function that removes the listener. */
  on<Name extends keyof GatewayEvents>(name: Name, listener: (event: GatewayEvents[Name]) => void): () => void;
  close(): Promise<void>;
}

/** Reads the config, and starts nothing. A project with no config has no servers, and `status()` says why. */
export async function openGateway(options: GatewayOptions = {}): Promise<Gateway> {
  const gateway = new FullGateway(options);
  await gateway.reload();
  return publicGateway(gateway);
}

/** The library's exit. A server's answers are redacted on the call path, and every other value is redacted here. */
export function publicGateway(gateway: FullGateway): Gateway {
  const data = <T>(value: T): T => gateway.sanitizer.data(value);
  return {
    status: () => data(gateway.status()),
    explain: (id) => gateway.explain(id).then(data),
    approve: async (id, { unsandboxed } = {}) => void (await gateway.approve(id, { unsandboxed })),
    revoke: async (id, { purge } = {}) => void (await gateway.revoke(id, purge)),
    start: (id) => gateway.start(id),
    stop: (id) => gateway.stop(id),
    restart: (id) => gateway.restart(id),
    reload: () => gateway.reload().then(data),
    tools: () => data(gateway.tools()),
    call: (tool, args, options) => gateway.call(tool, args, publicOptions(options)),
    prompts: () => data(gateway.prompts()),
    getPrompt: (prompt, args, options) => gateway.getPrompt(prompt, args, publicOptions(options)),
    resources: (id, options) => gateway.resources(id, publicOptions(options)),
    templates: (id) => gateway.templates(id).then(data),
    read: (id, uri, options) => gateway.read(id, uri, publicOptions(options)),
    subscribe: (id, uri, onUpdate) => gateway.subscribe(id, uri, onUpdate),
    complete: (of, name, value, { signal, meta, context } = {}) =>
      gateway.complete(of, name, value, { signal, meta, context }),
    rootsChanged: () => gateway.rootsChanged(),
    command: (line) => runCommand(gateway, line).then(data),
    on: (name, listener) => gateway.on(name, listener as Listener<typeof name>),
    close: () => gateway.close(),
  };
}

/** Named one by one: the gateway's own options can answer a prompt. */
function publicOptions(options: CallOptions = {}): CallOptions {
  const { signal, onProgress, prompt, elicit, elicitUrl, sample, roots, meta, logLevel } = options;
  return { signal, onProgress, prompt, elicit, elicitUrl, sample, roots, meta, logLevel };
}
