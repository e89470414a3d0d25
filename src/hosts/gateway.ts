/** The gateway's operations. Every error leaves through `guard`, and so through the sanitizer. */
import { basename } from "node:path";
import { AuditLog } from "../audit/log.js";
import { type CredentialStore, osKeychain } from "../auth/keychain.js";
import type { ProjectSecrets } from "../auth/secrets.js";
import { GateError } from "../base/errors.js";
import type { Completion, PromptResult, ReadResult, Resource, ToolResult } from "../client/messages.js";
import type {
  Abilities,
  AuthStatus,
  Browser,
  Completable,
  CompleteOptions,
  Elicit,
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
import { Call, type GatedCallOptions, type Intent } from "../gate/call/call.js";
import { wantedAs } from "../gate/call/offer.js";
import { type Host, hostNamed } from "../gate/call/refusals.js";
import { everyResource, Subscriptions, type Unsubscribe } from "../gate/call/resources.js";
import { Events, type Listener } from "../gate/events.js";
import { findProject, type Project, type Whereabouts } from "../gate/project.js";
import { Asker } from "../gate/prompts/asker.js";
import { Fleet } from "../gate/servers/fleet.js";
import type { Server } from "../gate/servers/server.js";
import { secretsOf, Variables } from "../gate/start/variables.js";
import { type Dialer, systemDialer } from "../net/dial.js";
import { ownerOf } from "../policy/names.js";
import type { TemplateDefinition } from "../policy/pins.js";
import { Sanitizer } from "../redact/sanitizer.js";
import { StatusPublisher } from "./live/status-publisher.js";
import { type Allowed, type AllowOptions, allow, type Grant } from "./manage/allow.js";
import { type Approving, approve, type GatedApproveOptions, type Revoked, revoke } from "./manage/approve.js";
import { authStatus, login, logout } from "./manage/logins.js";
import { explain, mistakesIn, statusOf } from "./manage/status.js";
import type { Update } from "./manage/update.js";
import { followMainWorktree } from "./manage/worktree.js";

export interface FullOptions extends GatewayOptions, Pick<Whereabouts, "ids"> {
  readonly host?: Host;
  readonly dial?: Dialer;
}

export class FullGateway {
  readonly project: Project;
  readonly sanitizer = new Sanitizer();
  readonly log: AuditLog;
  readonly credentials: CredentialStore;
  readonly secrets: ProjectSecrets;
  readonly variables: Variables;
  readonly fleet: Fleet;
  /** A host may learn only later what it can do. */
  readonly abilities: { -readonly [Name in keyof Abilities]: Abilities[Name] };
  readonly #subscriptions: Subscriptions;
  readonly #events = new Events();
  readonly #publisher: StatusPublisher;
  readonly #browser: Browser | undefined;

  /** It has no servers until the first `reload`. */
  constructor(options: FullOptions) {
    const project = findProject(options);
    const { places, env } = project;
    const sanitizer = this.sanitizer;
    const events = this.#events;
    const onRecord = (record: GatewayEvents["audit"]): void => events.emit("audit", record);
    this.project = project;
    sanitizer.flags = project.flags;
    this.log = new AuditLog({ stateRoot: places.stateRoot, project: places.projectRoot, env, onRecord });
    this.credentials = options.credentialStore ?? osKeychain(env);
    this.secrets = secretsOf(project, this.credentials);
    const host = options.host ?? hostNamed(basename(process.argv[1] ?? process.execPath));
    this.variables = new Variables(project, this.secrets, host);
    this.#browser = options.browser;
    this.#publisher = new StatusPublisher({
      places,
      host,
      servers: () => this.fleet.servers,
      restart: (id) => this.restart(id),
    });
    events.on("state", this.#publisher.stateChanged);
    const { elicit, elicitUrl, sample, roots } = options;
    this.abilities = { elicit, elicitUrl, sample, roots };
    this.#subscriptions = new Subscriptions(
      events,
      (id, intent) => this.request(id, intent),
      (id) => this.fleet.servers.some((server) => server.id === id && server.supervisor.session),
    );
    this.fleet = new Fleet({
      project,
      sanitizer,
      events,
      log: this.log,
      credentials: this.credentials,
      variables: this.variables,
      asker: new Asker(options.prompt, bothModes(this.abilities), this.#publisher.promptFor),
      abilities: this.abilities,
      dial: options.dial ?? systemDialer(env),
      host,
    });
  }

  reload(): Promise<ReloadReport> {
    return this.guard(() => this.fleet.reload());
  }

  status(): Status {
    const { servers, warnings, configError } = this.fleet;
    return {
      servers: servers.map(statusOf),
      warnings: warnings.map(this.sanitizer.diagnostic),
      ...(configError && { error: this.sanitizer.error(configError).toJSON() }),
    };
  }

  mistakesIn(id: string): string[] {
    return mistakesIn(this.fleet.get(id));
  }

  explain(id: string): Promise<Explanation> {
    return this.#on(id, explain);
  }

  approve(id: string, options: GatedApproveOptions = {}): Promise<Approving> {
    return this.#on(id, async (server) => {
      const followed = await followMainWorktree(server, this.fleet.servers, options);
      const approved = await approve(server, options).finally(() => this.fleet.reconcile(server));
      return { ...approved, entry: approved.entry || followed };
    });
  }

  allow(id: string, grant: Grant, options: AllowOptions): Promise<Allowed> {
    return this.#on(id, (server) => allow(server, grant, options));
  }

  revoke(id: string, purge = false): Promise<Revoked> {
    return this.#on(id, (server) => revoke(server, purge));
  }

  update(id: string): Promise<Update> {
    return this.#on(id, async (server) => (await import("./manage/update.js")).update(server));
  }

  authStatus(id: string): Promise<AuthStatus> {
    return this.#on(id, authStatus);
  }

  login(id: string): Promise<AuthStatus> {
    return this.#on(id, (server) => login(server, this.#browser));
  }

  logout(id: string): Promise<{ loggedOut: boolean; revoked: boolean }> {
    return this.#on(id, logout);
  }

  async start(id: string): Promise<void> {
    await this.#on(id, ({ supervisor }) => supervisor.start());
  }

  stop(id: string): Promise<void> {
    return this.#on(id, ({ supervisor }) => supervisor.stop());
  }

  async restart(id: string): Promise<void> {
    await this.stop(id);
    this.fleet.get(id).supervisor.restarts = [];
    await this.start(id);
  }

  tools(): GatedTool[] {
    return this.fleet.tools();
  }

  call(reference: ToolReference, args?: object, options: GatedCallOptions = {}): Promise<ToolResult> {
    const intent = { method: "tools/call", about: wantedAs("tool", reference), arguments: args } as const;
    return this.#request(() => this.fleet.ownerOf(reference).id, intent, options) as Promise<ToolResult>;
  }

  request(id: string, intent: Intent, options: GatedCallOptions = {}): Promise<object> {
    return this.#request(() => id, intent, options);
  }

  prompts(): GatedPrompt[] {
    return this.fleet.servers.flatMap(({ supervisor }) => supervisor.session?.offer.prompts ?? []);
  }

  getPrompt(reference: PromptReference, args?: object, options: GatedCallOptions = {}): Promise<PromptResult> {
    const intent = { method: "prompts/get", about: wantedAs("prompt", reference), arguments: args } as const;
    return this.#request(() => this.ownerOfPrompt(reference), intent, options) as Promise<PromptResult>;
  }

  ownerOfPrompt(reference: PromptReference): string {
    const id = typeof reference === "string" ? ownerOf(reference, this.fleet.ids) : reference.server;
    if (id !== undefined) return id;
    throw new GateError("unknown_prompt", `There is no prompt "${reference}".`, "To list them, run soba-gate prompts");
  }

  /** The server is started if need be. One that has no resources has an empty list. */
  async resources(id: string, options?: GatedCallOptions): Promise<Resource[]> {
    const { offer } = await this.#on(id, (server) => this.fleet.acquire(server));
    return offer.capabilities?.resources ? everyResource((intent) => this.request(id, intent, options)) : [];
  }

  templates(id: string): Promise<readonly TemplateDefinition[]> {
    return this.#on(id, async (server) => (await this.fleet.acquire(server)).offer.templates);
  }

  read(id: string, uri: string, options?: GatedCallOptions): Promise<ReadResult> {
    return this.request(id, { method: "resources/read", about: uri }, options) as Promise<ReadResult>;
  }

  subscribe(server: string, uri: string, onUpdate: (uri: string) => void): Promise<Unsubscribe> {
    return this.#subscriptions.add({ server, uri, onUpdate });
  }

  async complete(of: Completable, name: string, value: string, options: CompleteOptions = {}): Promise<Completion> {
    const [id, type, about] =
      typeof of === "object" && "template" in of
        ? [of.server, "ref/resource", of.template]
        : [await this.guard(() => this.ownerOfPrompt(of)), "ref/prompt", wantedAs("prompt", of)];
    const rest = {
      ref: { type },
      argument: { name, value },
      context: options.context && { arguments: options.context },
    };
    const answer = await this.request(id, { method: "completion/complete", about, arguments: rest }, options);
    return (answer as { completion: Completion }).completion;
  }

  rootsChanged(): void {
    for (const { supervisor } of this.fleet.servers) supervisor.session?.connection.rootsChanged();
  }

  on<Name extends keyof GatewayEvents>(name: Name, listener: Listener<Name>): () => void {
    return this.#events.on(name, listener);
  }

  async close(): Promise<void> {
    this.#publisher.close();
    await this.fleet.close();
    await Promise.all(this.fleet.servers.map(({ output }) => output.close()));
    this.log.close();
  }

  async guard<T>(operation: () => T | Promise<T>, sanitizer = this.sanitizer): Promise<T> {
    try {
      return await operation();
    } catch (error) {
      throw sanitizer.error(error);
    }
  }

  #request(owner: () => string, intent: Intent, options: GatedCallOptions): Promise<object> {
    return this.guard(() => new Call(this.fleet, this.fleet.get(owner()), intent, options).run());
  }

  #on<T>(id: string, operation: (server: Server) => T | Promise<T>): Promise<T> {
    return this.guard(() => {
      const server = this.fleet.get(id);
      return this.guard(() => operation(server), server.sanitizer);
    });
  }
}

/** Forms and links wait in one line with our own prompts, since they share a screen. */
function bothModes(abilities: Abilities): Elicit {
  return (request) => (abilities["url" in request ? "elicitUrl" : "elicit"] as Elicit)(request);
}
