/** The gateway's operations. Every error leaves through `guard`, which redacts it. */
import type { ToolResult } from "../client/messages.js";
import type { Dialer } from "../net/dial.js";
import type { Allowed, Grant } from "./allow.js";
import type {
  AuthStatus,
  Explanation,
  GatedTool,
  GatewayEvents,
  GatewayOptions,
  ReloadReport,
  Status,
  ToolReference,
} from "./api.js";
import { type Approving, approve, type GatedApproveOptions, revoke } from "./approve.js";
import { callTool, type GatedCallOptions } from "./call.js";
import { type Context, createContext } from "./context.js";
import { diagnostic, publicError } from "./diagnostics.js";
import type { Listener } from "./events.js";
import { Fleet } from "./fleet.js";
import { authStatus, login, logout } from "./logins.js";
import { explain, statusOf } from "./status.js";
import type { Update } from "./update.js";

export class GatewayCore {
  readonly context: Context;
  readonly fleet: Fleet;

  /** It has no servers until the first `reload`. */
  constructor(options: GatewayOptions, dial?: Dialer) {
    this.context = createContext(options, dial);
    this.fleet = new Fleet(this.context);
  }

  reload(): Promise<ReloadReport> {
    return this.guard(() => this.fleet.reload());
  }

  status(): Status {
    const { redactor } = this.context;
    const { servers, warnings, configError } = this.fleet;
    return {
      servers: servers.map(statusOf),
      warnings: warnings.map((warning) => diagnostic(redactor, warning)),
      ...(configError && { error: publicError(redactor, configError).toJSON() }),
    };
  }

  explain(id: string): Promise<Explanation> {
    return this.guard(() => explain(this.fleet.get(id)));
  }

  approve(id: string, options: GatedApproveOptions = {}): Promise<Approving> {
    return this.guard(async () => {
      const server = this.fleet.get(id);
      const approved = await approve(server, options);
      await this.fleet.reconcile(server);
      return approved;
    });
  }

  allow(id: string, grant: Grant, options: GatedApproveOptions): Promise<Allowed> {
    return this.guard(async () => (await import("./allow.js")).allow(this.fleet.get(id), grant, options));
  }

  update(id: string): Promise<Update> {
    return this.guard(async () => (await import("./update.js")).update(this.fleet.get(id)));
  }

  authStatus(id: string): Promise<AuthStatus> {
    return this.guard(() => {
      const server = this.fleet.get(id);
      if (server.config.error) throw server.config.error;
      return authStatus(server);
    });
  }

  async login(id: string): Promise<AuthStatus> {
    await this.guard(() => login(this.fleet.get(id), this.context.browser));
    return this.authStatus(id);
  }

  logout(id: string): Promise<{ loggedOut: boolean; revoked: boolean }> {
    return this.guard(() => logout(this.fleet.get(id)));
  }

  revoke(id: string): Promise<void> {
    return this.guard(() => revoke(this.fleet.get(id)));
  }

  async start(id: string): Promise<void> {
    await this.guard(() => this.fleet.get(id).start());
  }

  stop(id: string): Promise<void> {
    return this.guard(() => this.fleet.get(id).stop());
  }

  async restart(id: string): Promise<void> {
    await this.stop(id);
    this.fleet.get(id).restarts = 0;
    await this.start(id);
  }

  tools(): GatedTool[] {
    return this.fleet.tools();
  }

  call(
    reference: ToolReference,
    args?: Readonly<Record<string, unknown>>,
    options?: GatedCallOptions,
  ): Promise<ToolResult> {
    return this.guard(() => {
      const server = this.fleet.ownerOf(reference);
      return callTool(server, () => this.fleet.acquire(server), reference, args, options ?? {});
    });
  }

  on<Name extends keyof GatewayEvents>(name: Name, listener: Listener<Name>): () => void {
    return this.context.events.on(name, listener);
  }

  async close(): Promise<void> {
    await this.fleet.close();
    this.context.audit.close();
  }

  async guard<T>(operation: () => T | Promise<T>): Promise<T> {
    try {
      return await operation();
    } catch (error) {
      throw publicError(this.context.redactor, error);
    }
  }
}
