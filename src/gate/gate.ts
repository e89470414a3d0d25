/**
 * The core's front door: one config's servers, and every request that a host can make of them. Each error leaves through
 * `guard`, each event through `Events`, and each result through `Call`, and all three redact.
 */

import { basename } from "node:path";
import type { AuditRecord, UserEvent } from "../audit/events.js";
import { AuditLog } from "../audit/log.js";
import { retentionOf } from "../audit/retention.js";
import type { CredentialStore } from "../auth/keychain.js";
import type { ProjectSecrets } from "../auth/secrets.js";
import { attempt, GateError } from "../base/errors.js";
import { advise, cli } from "../base/hint.js";
import type { Completion, PromptResult, ReadResult, Resource, ToolResult } from "../client/messages.js";
import type { Dialer } from "../net/dial.js";
import { systemDialer } from "../net/dial.js";
import { ownerOf } from "../policy/names.js";
import type { TemplateDefinition } from "../policy/pins.js";
import { Sanitizer } from "../redact/sanitizer.js";
import type {
  Abilities,
  Completable,
  CompleteOptions,
  GatedPrompt,
  GatedTool,
  GatewayOptions,
  PromptReference,
  ReloadReport,
  ToolReference,
} from "./api.js";
import { settingsDirectories } from "./approval/ceilings.js";
import type { GatedCallOptions, Intent } from "./call/call.js";
import { wantedAs } from "./call/offer.js";
import type { Unsubscribe } from "./call/resources.js";
import { everyResource, Subscriptions } from "./call/resources.js";
import { credentialStoreOf } from "./credential-store.js";
import type { GateEvents, Listener } from "./events.js";
import { Events } from "./events.js";
import { HeldCredentials } from "./flows/held-credentials.js";
import { HostHistory } from "./flows/host-history.js";
import type { HostProgram } from "./host.js";
import { hostNamed } from "./host.js";
import type { Ports } from "./ports.js";
import type { Project } from "./project.js";
import { Asker } from "./prompts/asker.js";
import { Reporter } from "./reporter.js";
import { Fleet } from "./servers/fleet.js";
import type { Server } from "./servers/server.js";
import { secretsOf, Variables } from "./start/variables.js";

export interface GateOptions extends GatewayOptions {
  readonly host?: HostProgram;
  readonly dial?: Dialer;
}

export class Gate {
  readonly project: Project;
  readonly host: HostProgram;
  readonly sanitizer: Sanitizer;
  readonly log: AuditLog;
  /** For the user's own commands on the keychain: `secret`, `protect` and `unprotect`. */
  readonly credentials: CredentialStore;
  readonly secrets: ProjectSecrets;
  readonly variables: Pick<Variables, "isSet">;
  readonly fleet: Fleet;
  /** A host may learn only later what it can do. */
  readonly abilities: { -readonly [Name in keyof Abilities]: Abilities[Name] };
  readonly #subscriptions: Subscriptions;
  readonly #events: Events;

  /** It has no servers until the first `reload`. */
  constructor(project: Project, options: GateOptions, { fallbackPrompt, ...ports }: Ports) {
    const { places, env } = project;
    const { elicit, elicitUrl, sample, roots } = options;
    const host = options.host ?? hostNamed(basename(process.argv[1] ?? process.execPath));
    const sanitizer = new Sanitizer(project.spelling);
    const events = new Events(sanitizer);
    const onRecord = (record: AuditRecord): void => {
      events.emit("audit", record);
      if (record.type === "connection") events.emit("connection", record);
    };
    this.project = project;
    this.host = host;
    this.sanitizer = sanitizer;
    this.#events = events;
    this.log = new AuditLog({ stateRoot: places.stateRoot, project: places.projectRoot, env, onRecord });
    this.credentials = options.credentialStore ?? credentialStoreOf(project);
    this.secrets = secretsOf(project, this.credentials, (action, name) =>
      this.record("", { type: "secret", action, name }),
    );
    const variables = new Variables(project, this.secrets, host);
    this.variables = variables;
    this.abilities = { elicit, elicitUrl, sample, roots };
    this.#subscriptions = new Subscriptions(
      events,
      (id, intent) => this.request(id, intent),
      (id) => this.fleet.servers.some((server) => server.id === id && server.supervisor.session),
    );
    this.fleet = new Fleet({
      project,
      host,
      sanitizer,
      events,
      variables,
      ...ports,
      log: this.log,
      credentials: this.credentials,
      abilities: this.abilities,
      asker: new Asker(options.prompt, fallbackPrompt, sanitizer),
      history: new HostHistory(places.stateRoot, host.isParent === true),
      held: new HeldCredentials(places.stateRoot),
      dial: options.dial ?? systemDialer(env),
    });
    // Any command in the user's shell stores these two settings, for the gateways that hosts start without them.
    attempt(() => retentionOf(places.stateRoot, env));
    attempt(() => settingsDirectories(project));
  }

  reload(): Promise<ReloadReport> {
    for (const { supervisor } of this.fleet.servers) supervisor.restarts = [];
    return this.guard(() => this.fleet.reload());
  }

  async start(id: string): Promise<void> {
    await this.withServer(id, ({ supervisor }) => supervisor.start());
  }

  stop(id: string): Promise<void> {
    return this.withServer(id, ({ supervisor }) => supervisor.stop());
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
    throw new GateError(
      "unknown_prompt",
      `There is no prompt "${reference}".`,
      advise`To list them, run ${cli("prompts")}`,
    );
  }

  /** The server is started if need be. One that has no resources has an empty list. */
  async resources(id: string, options?: GatedCallOptions): Promise<Resource[]> {
    const { offer } = await this.withServer(id, (server) => server.acquire());
    return offer.capabilities?.resources ? everyResource((intent) => this.request(id, intent, options)) : [];
  }

  templates(id: string): Promise<readonly TemplateDefinition[]> {
    return this.withServer(id, async (server) => (await server.acquire()).offer.templates);
  }

  read(id: string, uri: string, options?: GatedCallOptions): Promise<ReadResult> {
    return this.request(id, { method: "resources/read", about: uri }, options) as Promise<ReadResult>;
  }

  subscribe(server: string, uri: string, onUpdate: (uri: string) => void): Promise<Unsubscribe> {
    return this.#subscriptions.add({ server, uri, onUpdate });
  }

  async complete(of: Completable, name: string, value: string, options: CompleteOptions = {}): Promise<Completion> {
    const { id, type, about } =
      typeof of === "object" && "template" in of
        ? { id: of.server, type: "ref/resource", about: of.template }
        : { id: await this.guard(() => this.ownerOfPrompt(of)), type: "ref/prompt", about: wantedAs("prompt", of) };
    const rest = {
      ref: { type },
      argument: { name, value },
      context: options.context && { arguments: options.context },
    };
    const answer = await this.request(id, { method: "completion/complete", about, arguments: rest }, options);
    return (answer as { completion: Completion }).completion;
  }

  /** Records what the user has done with one of our commands. `id` is empty if that was about no one server. */
  record(id: string, event: UserEvent): void {
    new Reporter(id, this.sanitizer, this.log, this.#events).recordIfAble(event);
  }

  rootsChanged(): void {
    for (const { supervisor } of this.fleet.servers) supervisor.session?.connection.rootsChanged();
  }

  on<Name extends keyof GateEvents>(name: Name, listener: Listener<Name>): () => void {
    return this.#events.on(name, listener);
  }

  async close(): Promise<void> {
    await this.fleet.close();
    this.log.close();
  }

  async guard<T>(operation: () => T | Promise<T>, sanitizer = this.sanitizer): Promise<T> {
    try {
      return await operation();
    } catch (error) {
      throw sanitizer.error(error);
    }
  }

  /** Like `guard`, for an operation on one server, whose errors also lose what only that server knows. */
  withServer<T>(id: string, operation: (server: Server) => T | Promise<T>): Promise<T> {
    return this.guard(() => {
      const server = this.fleet.get(id);
      return this.guard(() => operation(server), server.sanitizer);
    });
  }

  #request(owner: () => string, intent: Intent, options: GatedCallOptions): Promise<object> {
    return this.guard(() => this.fleet.get(owner()).request(intent, options));
  }
}
