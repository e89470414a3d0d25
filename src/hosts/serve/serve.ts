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
import type { LogLevel } from "../../client/messages.js";
import { NO_VALIDATION } from "../../client/no-validation.js";
import { pathOf } from "../../gate/callbacks/roots.js";
import type { Caller } from "../../gate/prompts/router.js";
import { FROM_HOST, hasRow } from "../../policy/operations.js";
import type { GatewayCore } from "../gateway.js";
import { Catalogue, type Selection, soon } from "./catalogue.js";
import { failureFor } from "./failures.js";
import { Guest, type HostCapabilities } from "./host-connection.js";
import { News } from "./notifications.js";
import { askingThrough } from "./questions.js";
import { checkedParams, type Desk, HANDLERS } from "./requests.js";
import { Resources } from "./resources.js";
import { type Round, Rounds } from "./rounds.js";
import { Tasks } from "./tasks.js";
import { HostTransport } from "./transport.js";

export interface ServeOptions extends Selection {
  readonly input: Readable;
  readonly output: Writable;
  /** Present where the project is not known yet. It closes the gateway, and opens one for the project that the host names. */
  moveTo?(projectRoot: string): Promise<GatewayCore>;
}

const POLL_MS = 500;

/** Resolves when the host has closed our input. */
export async function serve(core: GatewayCore, options: ServeOptions): Promise<void> {
  const front = new Front(core, options);
  const transport = new HostTransport(options.input, options.output);
  transport.onArrival = (message) => front.notice(message);
  serveStdio(({ era }) => front.serverFor(era), { transport });
  const poll = setInterval(() => void front.lookForChanges(), POLL_MS);
  await finished(options.input, { writable: false }).catch(() => {});
  clearInterval(poll);
  await front.drained();
}

class Front {
  #desk: Desk;
  readonly #options: ServeOptions;
  readonly #rounds = new Rounds();
  readonly #inFlight = new Set<Promise<unknown>>();
  /** Settles when the host can be greeted, with the reason if the only server cannot start. */
  #opening: Promise<unknown> | undefined;
  /** Until the host has said which project it has open, no request may reach a server. */
  #locating: Promise<unknown> | undefined;
  /** Until the streams that the host has opened are subscribed to, no request may cause an update. */
  #subscribing: Promise<unknown> | undefined;
  /** One for the session, so that no question of such a host counts as possibly another request's. */
  #legacyCaller: Caller | undefined;

  constructor(core: GatewayCore, options: ServeOptions) {
    this.#options = options;
    this.#desk = this.#deskFor(core, new Guest(options.host));
    if (options.moveTo) this.#locating = this.#followRoots(options.moveTo).finally(() => (this.#locating = undefined));
  }

  async serverFor(era: Guest["era"]): Promise<Server> {
    const { core, guest, catalogue, news } = this.#desk;
    this.#opening ??= this.#track(this.#open());
    const failure = await this.#opening;
    const server = new Server(catalogue.identity(), {
      capabilities: catalogue.capabilities(),
      instructions: catalogue.instructions(),
      jsonSchemaValidator: NO_VALIDATION,
    });
    if (failure) server.setRequestHandler("initialize", () => failureFor(failure, core.outlet, false) as never);
    server.removeRequestHandler("logging/setLevel");
    server.fallbackRequestHandler = (request, { mcpReq }) =>
      this.#track(this.#handle(request, mcpReq)) as Promise<never>;
    server.setNotificationHandler("notifications/roots/list_changed", () => this.#desk.core.rootsChanged());
    guest.attach(server, era);
    if (era === "modern") guest.greet();
    news.announceChanges();
    return server;
  }

  /** The SDK answers `subscriptions/listen` by itself, and tells us nothing of it. */
  notice(message: JSONRPCMessage): void {
    const { guest, resources } = this.#desk;
    guest.recognise(message);
    const { id, method, params } = message as JSONRPCRequest;
    if (method === "notifications/cancelled" && params?.requestId !== undefined)
      resources.unsubscribe(undefined, params.requestId).catch(() => {});
    const uris = (params?.notifications as { resourceSubscriptions?: unknown } | undefined)?.resourceSubscriptions;
    if (method !== "subscriptions/listen" || !Array.isArray(uris)) return;
    const begun = uris.filter((uri) => typeof uri === "string").map((uri) => resources.subscribe(uri, id));
    this.#subscribing = soon(Promise.allSettled([this.#subscribing, ...begun]));
  }

  async lookForChanges(): Promise<void> {
    const { catalogue, news } = this.#desk;
    if (this.#locating || !(await catalogue.refresh()) || !this.#opening) return;
    news.announceChanges();
    await catalogue.settle();
  }

  /** A script that pipes in its requests still gets the answers, but a host that has gone is not waited for long. */
  async drained(): Promise<void> {
    await new Promise(setImmediate);
    await new Promise((resolve) => {
      setTimeout(resolve, 2_000).unref();
      void Promise.allSettled(this.#inFlight).then(() => setImmediate(resolve));
    });
  }

  #deskFor(core: GatewayCore, guest: Guest): Desk {
    const catalogue = new Catalogue(core, this.#options);
    const resources = new Resources(core, catalogue, guest.notify);
    const tasks = new Tasks(core, catalogue);
    const news = new News({ guest, catalogue, resources, tasks });
    core.abilities.roots = ({ signal }) => guest.roots(signal);
    core.on("tools", () => news.announceChanges());
    core.on("notification", (notification) => news.passOn(notification));
    core.on("notice", ({ server, message }) => this.#options.log(`${server}: ${message}`));
    return { core, guest, catalogue, resources, tasks, news };
  }

  /** Some hosts start the user's servers in HOME, and name the open project only as their first root. */
  async #followRoots(moveTo: (projectRoot: string) => Promise<GatewayCore>): Promise<void> {
    const { core, guest } = this.#desk;
    const roots = await guest.roots(new AbortController().signal).catch(() => []);
    const projectRoot = roots.map(pathOf).find((path) => path && kindBehind(path) === "directory");
    if (!projectRoot || realPath(projectRoot) === core.project.places.projectRoot) return;
    try {
      this.#desk = this.#deskFor(await moveTo(projectRoot), guest);
      this.#opening = this.#track(this.#open());
      await this.#opening;
    } catch (error) {
      this.#desk.catalogue.complain("serve", error);
    }
  }

  /** A server's instructions and capabilities go out with the greeting, so one that has never run is started first. */
  async #open(): Promise<unknown> {
    const { catalogue } = this.#desk;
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
    const { guest } = this.#desk;
    if (!hasRow(HANDLERS, method)) throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "Method not found");
    const params = checkedParams({ method, params: given });
    guest.greet();
    if (this.#locating) await this.#locating;
    const { core } = this.#desk;
    const envelope = (request.envelope ?? {}) as Record<string, unknown>;
    const able = guest.abilities(envelope[CLIENT_CAPABILITIES_META_KEY] as HostCapabilities | undefined);
    const run = async (caller: Caller | undefined, signal: AbortSignal, onProgress: Round["onProgress"]) => {
      try {
        // A host of 2026-07-28 has no greeting to refuse, so it learns of a failed start from its first listing.
        if (method === "tools/list" && (await this.#opening)) await this.#desk.catalogue.startOnly();
        if (this.#subscribing) await this.#subscribing;
        const { prompt, elicit, elicitUrl, sample, roots, sharesUser } = caller ?? {};
        return await HANDLERS[method][1](this.#desk, params, {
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
          logLevel: guest.era === "legacy" ? (guest.logLevel ?? "any") : (envelope[LOG_LEVEL_META_KEY] as LogLevel),
        });
      } catch (thrown) {
        return failureFor(thrown, core.outlet, method === "tools/call" && !params.task);
      }
    };
    const [{ signal }, onProgress] = [request, reporter(request)];
    if (guest.era === "legacy") {
      this.#legacyCaller ??= askingThrough(guest.ask, able, guest);
      return run(this.#legacyCaller, signal, onProgress);
    }
    if (able.length === 0 || !hasRow(FROM_HOST, method) || !FROM_HOST[method].converses)
      return run(undefined, signal, onProgress);
    const same = { method, subject: params.name ?? params.uri, arguments: params.arguments ?? {} };
    const round = {
      request: same,
      state: request.requestState(),
      responses: request.inputResponses,
      signal,
      onProgress,
    };
    return this.#rounds.play(round, (ask, ...rest) => run(askingThrough(ask, able, guest), ...rest));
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
