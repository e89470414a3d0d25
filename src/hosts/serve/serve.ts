/** One stdio MCP server, for either protocol era, that offers the gated servers to any host. */
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import {
  CLIENT_CAPABILITIES_META_KEY,
  type JSONRPCMessage,
  type JSONRPCRequest,
  LOG_LEVEL_META_KEY,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { kindBehind, realPath } from "../../base/disk.js";
import { FileWatch } from "../../base/file-watch.js";
import type { LogLevel } from "../../client/messages.js";
import { NO_VALIDATION } from "../../client/no-validation.js";
import { pathOf } from "../../gate/callbacks/roots.js";
import type { CallContext } from "../../gate/prompts/router.js";
import { FROM_HOST, hasRow } from "../../policy/operations.js";
import type { FullGateway } from "../gateway.js";
import { Catalogue, type Selection, soon } from "./catalogue.js";
import { failureFor } from "./failures.js";
import { type HostCapabilities, HostConnection } from "./host-connection.js";
import { Notifications } from "./notifications.js";
import { askingThrough } from "./questions.js";
import { checkedParams, HANDLERS, type HandlerContext } from "./requests.js";
import { Resources } from "./resources.js";
import { type Round, Rounds } from "./rounds.js";
import { Tasks } from "./tasks.js";
import { HostTransport } from "./transport.js";

export interface ServeOptions extends Selection {
  readonly input: Readable;
  readonly output: Writable;
  /** Present where the project is not known yet. It closes the gateway, and opens one for the project that the host names. */
  moveTo?(projectRoot: string): Promise<FullGateway>;
}

/** Resolves when the host has closed our input. */
export async function serve(gateway: FullGateway, options: ServeOptions): Promise<void> {
  const session = new ServeSession(gateway, options);
  const transport = new HostTransport(options.input, options.output);
  transport.onArrival = (message) => session.notice(message);
  serveStdio(({ era }) => session.serverFor(era), { transport });
  await finished(options.input, { writable: false }).catch(() => {});
  await session.drained();
}

class ServeSession {
  #context: HandlerContext;
  readonly #options: ServeOptions;
  readonly #rounds = new Rounds();
  readonly #watch: FileWatch;
  readonly #inFlight = new Set<Promise<unknown>>();
  /** Settles when the host can be greeted, with the reason if the only server cannot start. */
  #opening: Promise<unknown> | undefined;
  /** Until the host has said which project it has open, no request may reach a server. */
  #locating: Promise<unknown> | undefined;
  /** Until the streams that the host has opened are subscribed to, no request may cause an update. */
  #subscribing: Promise<unknown> | undefined;
  #announcedStamp: string | undefined;
  /** One for the session, so that no question of such a host counts as possibly another request's. */
  #legacyCaller: CallContext | undefined;

  constructor(gateway: FullGateway, options: ServeOptions) {
    this.#options = options;
    this.#context = this.#contextFor(gateway, new HostConnection(options.host));
    this.#watch = new FileWatch(
      () => this.#context.catalogue.watched,
      () => void this.#lookForChanges(),
    );
    if (options.moveTo) this.#locating = this.#followRoots(options.moveTo).finally(() => (this.#locating = undefined));
  }

  async serverFor(era: HostConnection["era"]): Promise<Server> {
    const { gateway, connection, catalogue, notifications } = this.#context;
    this.#opening ??= this.#track(this.#open());
    const failure = await this.#opening;
    const server = new Server(catalogue.identity(), {
      capabilities: catalogue.capabilities(),
      instructions: catalogue.instructions(),
      jsonSchemaValidator: NO_VALIDATION,
    });
    if (failure) server.setRequestHandler("initialize", () => failureFor(failure, gateway.sanitizer, false) as never);
    server.removeRequestHandler("logging/setLevel");
    server.fallbackRequestHandler = (request, { mcpReq }) =>
      this.#track(this.#handle(request, mcpReq)) as Promise<never>;
    server.setNotificationHandler("notifications/roots/list_changed", () => this.#context.gateway.rootsChanged());
    connection.attach(server, era);
    if (era === "modern") connection.greet();
    notifications.announceChanges();
    return server;
  }

  /** The SDK answers `subscriptions/listen` by itself, and tells us nothing of it. */
  notice(message: JSONRPCMessage): void {
    const { connection, resources } = this.#context;
    connection.recognise(message);
    const { id, method, params } = message as JSONRPCRequest;
    if (method === "notifications/cancelled" && params?.requestId !== undefined)
      resources.unsubscribe(undefined, params.requestId).catch(() => {});
    const uris = (params?.notifications as { resourceSubscriptions?: unknown } | undefined)?.resourceSubscriptions;
    if (method !== "subscriptions/listen" || !Array.isArray(uris)) return;
    const begun = uris.filter((uri) => typeof uri === "string").map((uri) => resources.subscribe(uri, id));
    this.#subscribing = soon(Promise.allSettled([this.#subscribing, ...begun]));
  }

  /** A script that pipes in its requests still gets the answers, but a host that has gone is not waited for long. */
  async drained(): Promise<void> {
    this.#watch.close();
    await new Promise(setImmediate);
    await new Promise((resolve) => {
      setTimeout(resolve, 2_000).unref();
      void Promise.allSettled(this.#inFlight).then(() => setImmediate(resolve));
    });
  }

  async #lookForChanges(): Promise<void> {
    await this.#locating;
    const { catalogue, notifications } = this.#context;
    const { stamp } = catalogue;
    if (stamp === this.#announcedStamp) return;
    this.#announcedStamp = stamp;
    const refreshed = catalogue.refresh();
    // The config has been read by now, and may name other servers.
    this.#watch.renew();
    await refreshed;
    if (!this.#opening) return;
    notifications.announceChanges();
    await catalogue.settle();
    notifications.announceChanges();
  }

  #contextFor(gateway: FullGateway, connection: HostConnection): HandlerContext {
    const catalogue = new Catalogue(gateway, this.#options);
    const resources = new Resources(gateway, catalogue, connection.notify);
    const tasks = new Tasks(gateway, catalogue);
    const notifications = new Notifications({ connection, catalogue, resources, tasks });
    gateway.abilities.roots = ({ signal }) => connection.roots(signal);
    gateway.on("tools", () => notifications.announceChanges());
    gateway.on("state", ({ error }) => error && notifications.announceChanges());
    gateway.on("notification", (notification) => notifications.passOn(notification));
    gateway.on("notice", ({ server, message }) => this.#options.log(`${server}: ${message}`));
    return { gateway, connection, catalogue, resources, tasks, notifications };
  }

  /** Some hosts start the user's servers in HOME, and name the open project only as their first root. */
  async #followRoots(moveTo: (projectRoot: string) => Promise<FullGateway>): Promise<void> {
    const { gateway, connection } = this.#context;
    const roots = await connection.roots(new AbortController().signal).catch(() => []);
    const projectRoot = roots.map(pathOf).find((path) => path && kindBehind(path) === "directory");
    if (!projectRoot || realPath(projectRoot) === gateway.project.places.projectRoot) return;
    try {
      this.#context = this.#contextFor(await moveTo(projectRoot), connection);
      this.#watch.renew();
      this.#opening = this.#track(this.#open());
      await this.#opening;
    } catch (error) {
      this.#context.catalogue.complain("serve", error);
    }
  }

  /** A server's instructions and capabilities go out with the greeting, so one that is not known to start is started first. */
  async #open(): Promise<unknown> {
    const { catalogue } = this.#context;
    try {
      await catalogue.startOnly();
      await catalogue.settle();
      return undefined;
    } catch (error) {
      catalogue.complain(catalogue.only ?? "serve", error);
      return error;
    }
  }

  async #handle({ method, params: given }: JSONRPCRequest, request: ServerContext["mcpReq"]): Promise<object> {
    const { connection } = this.#context;
    if (!hasRow(HANDLERS, method)) throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "Method not found");
    const params = checkedParams({ method, params: given });
    connection.greet();
    if (this.#locating) await this.#locating;
    const { gateway } = this.#context;
    const envelope = (request.envelope ?? {}) as Record<string, unknown>;
    const able = connection.abilities(envelope[CLIENT_CAPABILITIES_META_KEY] as HostCapabilities | undefined);
    const run = async (caller: CallContext | undefined, signal: AbortSignal, onProgress: Round["onProgress"]) => {
      try {
        // A host of 2026-07-28 has no greeting to refuse, so it learns of a failed start from its first listing.
        if (method === "tools/list" && (await this.#opening)) await this.#context.catalogue.startOnly();
        if (this.#subscribing) await this.#subscribing;
        const { prompt, elicit, elicitUrl, sample, roots, sharesUser } = caller ?? {};
        return await HANDLERS[method][1](this.#context, params, {
          prompt: this.#options.host.isUnattended(request._meta) ? undefined : prompt,
          elicit,
          elicitUrl,
          sample,
          roots,
          sharesUser,
          signal,
          onProgress,
          able,
          meta: request._meta,
          callerDecides: true,
          // Such a host prompts for tools, and for nothing else.
          answeredBy: this.#options.host.asks && method === "tools/call" ? "host" : undefined,
          logLevel:
            connection.era === "legacy" ? (connection.logLevel ?? "any") : (envelope[LOG_LEVEL_META_KEY] as LogLevel),
        });
      } catch (thrown) {
        return failureFor(thrown, gateway.sanitizer, method === "tools/call" && !params.task);
      }
    };
    const { signal } = request;
    const onProgress = reporter(request);
    if (connection.era === "legacy") {
      this.#legacyCaller ??= askingThrough(connection.ask, able, connection);
      return run(this.#legacyCaller, signal, onProgress);
    }
    if (able.length === 0 || !hasRow(FROM_HOST, method) || !FROM_HOST[method].mayElicit)
      return run(undefined, signal, onProgress);
    const same = { method, subject: params.name ?? params.uri, arguments: params.arguments ?? {} };
    const round = {
      request: same,
      state: request.requestState(),
      responses: request.inputResponses,
      signal,
      onProgress,
    };
    return this.#rounds.play(round, (ask, ...rest) => run(askingThrough(ask, able, connection), ...rest));
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#inFlight.add(work);
    return work.finally(() => this.#inFlight.delete(work));
  }
}

function reporter(request: ServerContext["mcpReq"]): Round["onProgress"] {
  const progressToken = request._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  return (progress) =>
    void request.notify({ method: "notifications/progress", params: { ...progress, progressToken } }).catch(() => {});
}
