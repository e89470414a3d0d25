import type {
  CallOptions,
  Explanation,
  GatedTool,
  GatewayEvents,
  GatewayOptions,
  ReloadReport,
  Status,
  ToolReference,
} from "../api.js";
import type { ToolResult } from "../client/messages.js";
import { GatewayCore } from "../manage/gateway.js";
import { type CommandResult, runCommand } from "./commands.js";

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
  /** Runs a `/mcp …` line that the user typed. Never pass it a model's text: it can approve servers. */
  command(line: string): Promise<CommandResult>;
  /** Returns the function that removes the listener. */
  on<Name extends keyof GatewayEvents>(name: Name, listener: (event: GatewayEvents[Name]) => void): () => void;
  close(): Promise<void>;
}

/** Reads the config, and starts nothing. A project with no config has no servers, and `status()` says why. */
export async function openGateway(options: GatewayOptions = {}): Promise<Gateway> {
  const core = new GatewayCore(options);
  await core.reload();
  return publicFace(core);
}

export function publicFace(core: GatewayCore): Gateway {
  return {
    status: () => core.status(),
    explain: (id) => core.explain(id),
    approve: async (id, { unsandboxed } = {}) => void (await core.approve(id, { unsandboxed })),
    revoke: async (id, { purge } = {}) => void (await core.revoke(id, purge)),
    start: (id) => core.start(id),
    stop: (id) => core.stop(id),
    restart: (id) => core.restart(id),
    reload: () => core.reload(),
    tools: () => core.tools(),
    call: (tool, args, { signal, onProgress, prompt, elicit } = {}) =>
      core.call(tool, args, { signal, onProgress, prompt, elicit }),
    command: (line) => runCommand(core, line),
    on: (name, listener) => core.on(name, listener),
    close: () => core.close(),
  };
}
