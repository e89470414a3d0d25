/**
 * Puts the core together with what lies outside it, and adds what the user does to servers. The CLI, `serve` and SOBA
 * use all of it, and the library's `Gateway` is its public part.
 */

import { isKnownToRead } from "../advice/known-server.js";
import { Refusals } from "../advice/needs/refusals.js";
import type { Grant } from "../advice/needs/suggestion.js";
import { sessionBusOf } from "../auth/session-bus.js";
import type { AuthStatus, Browser, Explanation, PromptRequest, Status } from "../gate/api.js";
import type { GateOptions } from "../gate/gate.js";
import { Gate } from "../gate/gate.js";
import type { Project, ProjectLocator } from "../gate/project.js";
import { findProject, serverDirectory } from "../gate/project.js";
import type { FallbackPrompt } from "../gate/prompts/asker.js";
import { INSTALLER } from "../install/index.js";
import { PROGRAMS } from "../install/programs/index.js";
import { MIGRATIONS } from "../migrations/index.js";
import { StartRecorder } from "./live/last-start.js";
import { LogFiles } from "./live/log-files.js";
import { StatusPublisher } from "./live/status-publisher.js";
import type { Allowed, AllowOptions } from "./manage/allow.js";
import type { ApproveOptions, Approving, Revoked } from "./manage/approve.js";
import { authStatus } from "./manage/logins.js";
import { explain, mistakesIn, statusOf } from "./manage/status.js";
import type { Update } from "./manage/update.js";

export interface FullOptions extends GateOptions, Pick<ProjectLocator, "ids" | "namesProject"> {}

export function projectAt(locator: ProjectLocator): Project {
  return findProject(locator, PROGRAMS);
}

export class FullGateway extends Gate {
  readonly #publisher: StatusPublisher;
  readonly #closing = new AbortController();
  readonly #browser: Browser | undefined;
  readonly #refusals = new Map<string, Refusals>();

  constructor(options: FullOptions, project = projectAt(options)) {
    const { places } = project;
    super(project, options, {
      installer: INSTALLER,
      migrations: MIGRATIONS,
      advisorFor: async (sandbox) => new (await import("../advice/advisor.js")).FailureAdvisor(sandbox, project),
      isKnownToRead,
      fallbackPrompt: (request, unbidden) => this.#promptElsewhere(request, unbidden),
    });
    const { host } = this;
    this.#browser = options.browser;
    this.#publisher = new StatusPublisher({
      places,
      host,
      servers: () => this.fleet.servers,
      restart: (id) => this.restart(id),
    });
    this.on("state", this.#publisher.stateChanged);
    const starts = new StartRecorder();
    this.on("state", (change) => starts.stateChanged(this.fleet.get(change.server), change));
    this.on("refused", ({ server, command, item }) =>
      this.refusalsOf(server).remember({ commandDigest: command }, item),
    );
    this.on("output", ({ server, source, lines }) => {
      const files = new LogFiles(places.stateRoot, serverDirectory(project.owner, server));
      files.append({ time: new Date().toISOString(), host: host.name, source, lines });
    });
  }

  status(spelling = this.project.spelling): Status {
    const { servers, warnings, configError } = this.fleet;
    return {
      servers: servers.map((server) => server.sanitizer.account(statusOf(server, spelling))),
      warnings: warnings.map((warning) => this.sanitizer.diagnostic(warning)),
      ...(configError && { error: this.sanitizer.error(configError, spelling).toJSON() }),
    };
  }

  mistakesIn(id: string): string[] {
    return mistakesIn(this.fleet.get(id));
  }

  explain(id: string): Promise<Explanation> {
    return this.withServer(id, (server) => server.sanitizer.account(explain(server)));
  }

  approve(id: string, options: ApproveOptions = {}): Promise<Approving> {
    return this.withServer(id, async (server) => {
      const { followMainWorktree } = await import("./manage/worktree.js");
      const { approve } = await import("./manage/approve.js");
      const followed = await followMainWorktree(id, this.fleet.servers, options);
      const approved = await approve(server, options).finally(() => this.fleet.reconcile(id));
      return { ...approved, entry: approved.entry || followed };
    });
  }

  allow(id: string, grant: Grant, options: AllowOptions): Promise<Allowed> {
    return this.withServer(id, async (server) => (await import("./manage/allow.js")).allow(server, grant, options));
  }

  revoke(id: string, purge = false): Promise<Revoked> {
    return this.withServer(id, async (server) =>
      (await import("./manage/approve.js")).revoke(server, this.refusalsOf(id), purge),
    );
  }

  update(id: string): Promise<Update> {
    return this.withServer(id, async (server) => (await import("./manage/update.js")).update(server));
  }

  authStatus(id: string, spelling = this.project.spelling): Promise<AuthStatus> {
    return this.withServer(id, (server) => authStatus(server, spelling));
  }

  async login(id: string): Promise<AuthStatus> {
    await this.withServer(id, async ({ logIn, supervisor }) => {
      await logIn(this.#browser);
      supervisor.lastError = undefined;
    });
    return this.authStatus(id);
  }

  logout(id: string): Promise<{ loggedOut: boolean; revoked: boolean }> {
    return this.withServer(id, async ({ logins, supervisor }) => {
      if (!logins.exists) return { loggedOut: false, revoked: false };
      if (supervisor.session) await supervisor.stop();
      return { loggedOut: true, revoked: await logins.logOut() };
    });
  }

  refusalsOf(id: string): Refusals {
    const { places, owner } = this.project;
    const refusals = this.#refusals.get(id) ?? new Refusals(places.stateRoot, serverDirectory(owner, id));
    this.#refusals.set(id, refusals);
    return refusals;
  }

  override close(): Promise<void> {
    this.#closing.abort();
    this.#publisher.close();
    return super.close();
  }

  /** An approval is asked only where the user typed the command. */
  #promptElsewhere(request: PromptRequest, unbidden: boolean): ReturnType<FallbackPrompt> {
    if (request.kind === "approve" || request.kind === "pins") return undefined;
    const watching = this.#publisher.promptFor(request);
    // A server that calls home as it starts must not raise a notification at each start, and wait for it.
    const bus = watching || unbidden ? undefined : sessionBusOf(this.project.env);
    if (!bus) return watching;
    const origin = `${this.host.name}, in ${this.project.places.projectRoot}`;
    return async () => (await import("./live/desktop.js")).askOnDesktop(bus, request, origin, this.#closing.signal);
  }
}
