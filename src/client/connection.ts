/** One MCP session, in either protocol era, over a given link. */

import {
  CLIENT_CAPABILITIES_META_KEY,
  Client,
  type Implementation,
  LOG_LEVEL_META_KEY,
  ProtocolError,
  preloadSchemas,
  SdkError,
  SdkErrorCode,
} from "@modelcontextprotocol/client";
import { asGateError, GateError, messageOf } from "../base/errors.js";
import { VERSION } from "../base/version.js";
import { FROM_HOST, type ServerMethod } from "../policy/operations.js";
import type {
  Ability,
  Capabilities,
  Listing,
  PromptDefinition,
  TemplateDefinition,
  ToolDefinition,
} from "../policy/pins.js";
import { BOUNDS, overLimit } from "./bounds.js";
import { type Deadline, LONGEST_TIMER_MS, type ServerClock, type TimeLimit } from "./deadline.js";
import { Freshness } from "./freshness.js";
import { CARRIED_BY, type Link, serverError } from "./link.js";
import type { LogLevel, Progress } from "./messages.js";
import { NO_VALIDATION } from "./no-validation.js";
import { Permit } from "./permit.js";
import { FilteringTransport } from "./screen/screen.js";
import { capabilitiesOf, offeredBy } from "./session/capabilities.js";
import { type Answerer, Questions } from "./session/questions.js";
import { Sender } from "./session/sender.js";
import { SideListing } from "./session/side-listing.js";
import { ServerSubscriptions } from "./session/subscriptions.js";

/** How to open: probe briefly and fall back, probe for as long as it takes, or go straight to `initialize`. */
export type Opening = "probe" | "patient" | "legacy";

export interface ConnectionOptions {
  readonly local: boolean;
  /** As written in the entry, if it is. */
  readonly timeoutMs?: number;
  readonly startupTimeoutMs?: number;
  readonly clock: ServerClock;
  /** The same whoever can answer: servers list tools by capability, and pins must not depend on the host. */
  readonly declared: readonly Ability[];
  readonly answer: Answerer<RequestOptions>;
  onNotification(method: ServerMethod, params: Record<string, unknown>): void;
}

export interface RequestOptions {
  readonly signal?: AbortSignal;
  /** The caller has its own rules for giving up, so silence alone does not end the request. */
  readonly callerDecides?: boolean;
  /** The least that the server should log. With `any`, it is left to the server, as it was before 2026-07-28. */
  readonly logLevel?: LogLevel | "any";
}

/** What the gateway has worked out about one request. */
export interface SendOptions {
  /** The definition of the tool that is called, if one is. */
  readonly tool: ToolDefinition | undefined;
  /** What the caller can do, for a server of 2026-07-28, which is told with each request. There are always roots. */
  readonly able: readonly Ability[];
  readonly onProgress: ((progress: Progress) => void) | undefined;
}

/** A short `timeoutMs` is meant for calls; an interpreter still needs time to load. */
const SHORTEST_START_MS = 5_000;
const BRIEF_PROBE_MS = 2_500;

type Meta = Record<string, unknown>;

const ignore = (): void => {};

export class Connection {
  /** Settles with the cause once the session has ended, whoever ended it. */
  readonly closed: Promise<GateError>;
  /** Whether the server has announced a change, or may have made one unheard, since the last listing began. */
  toolsChanged = false;
  /** The same for resources, which may bring other templates. */
  resourcesChanged = false;
  onListChanged?: () => void;
  readonly #link: Link;
  readonly #screen: FilteringTransport;
  readonly #client: Client;
  readonly #options: ConnectionOptions;
  readonly #freshness = new Freshness(() => this.#announceChange());
  readonly #prompts = new SideListing<PromptDefinition>(() => this.#announceChange());
  readonly #templates = new SideListing<TemplateDefinition>(() => this.#announceChange());
  readonly #questions: Questions<RequestOptions>;
  readonly #subscriptions: ServerSubscriptions;
  readonly #sender: Sender;
  /** The requests in flight during which the server may ask something. */
  readonly #conversing = new Map<unknown, RequestOptions>();
  #nextTicket = 0;
  #opening: Opening | undefined;
  #requests = 0;
  #retired = false;

  constructor(link: Link, options: ConnectionOptions) {
    this.#link = link;
    this.#options = options;
    this.#screen = new FilteringTransport(link.transport, options.local);
    this.#screen.onListChanged = (method) => this.#announceChange(method);
    this.#screen.onNotification = (method, params) => {
      if (method !== "notifications/resources/updated" || this.#subscriptions.cover(params.uri))
        options.onNotification(method, params);
    };
    this.#client = new Client(
      { name: "soba-gate", version: VERSION },
      {
        capabilities: capabilitiesOf(options.declared),
        jsonSchemaValidator: NO_VALIDATION,
        listMaxPages: BOUNDS.pagesPerListing,
        logger: { debug: ignore, warn: ignore },
      },
    );
    this.#questions = new Questions(options.answer);
    this.#subscriptions = new ServerSubscriptions(this.#client, (uri) =>
      options.onNotification("notifications/resources/updated", { uri }),
    );
    this.#sender = new Sender(this.#client, this.#subscriptions);
    this.#client.fallbackRequestHandler = (request, { mcpReq: { signal } }) => {
      const carrier = this.#conversing.get((request as { [CARRIED_BY]?: unknown })[CARRIED_BY]);
      const callers = carrier ? [carrier] : [...this.#conversing.values()];
      return this.#questions.reply(request, { callers, signal }) as Promise<Record<string, unknown>>;
    };
    this.closed = new Promise((resolve) => {
      this.#client.onclose = () => {
        this.#freshness.stop();
        this.#subscriptions.stop();
        resolve(this.#explain(new SdkError(SdkErrorCode.ConnectionClosed, "The connection closed.")));
      };
    });
  }

  get lifecycle(): "modern" | "legacy" | undefined {
    return this.#client.getProtocolEra();
  }

  get protocolVersion(): string | undefined {
    return this.#client.getNegotiatedProtocolVersion();
  }

  get serverInfo(): Implementation | undefined {
    return this.#client.getServerVersion();
  }

  get capabilities(): Capabilities {
    return offeredBy(this.#client);
  }

  get isBusy(): boolean {
    return this.#requests > 0;
  }

  /** Whether the next start does better to skip the probe. */
  get ignoresProbe(): boolean {
    return !this.#screen.probeAnswered;
  }

  /** How many tools of the last listing were not valid. */
  get droppedTools(): number {
    return this.#screen.listings["tools/list"]?.dropped ?? 0;
  }

  async open(opening: Opening, signal: AbortSignal): Promise<void> {
    this.#opening = opening;
    const brief = opening === "probe" && this.#options.local;
    this.#client.setVersionNegotiation({
      mode: opening === "legacy" ? "legacy" : "auto",
      probe: { timeoutMs: brief ? BRIEF_PROBE_MS : LONGEST_TIMER_MS },
    });
    // The SDK would build its schemas at the first reply. While the server is still loading, the time is free.
    setImmediate(preloadSchemas);
    await this.#request(this.#startLimit("the handshake"), signal, (deadline) => {
      // The SDK's probe does not watch the signal.
      const expired = new Promise<never>((_, reject) => deadline.signal.addEventListener("abort", reject));
      return Promise.race([
        this.#client.connect(this.#screen, { signal: deadline.signal, timeout: LONGEST_TIMER_MS }),
        expired,
      ]);
    });
    const { tools, prompts, resources } = this.#client.getServerCapabilities() ?? {};
    if (!tools && !prompts && !resources) {
      const cause = "The server does not offer tools, prompts or resources.";
      throw new GateError("no_tools", cause, "Check its configuration, or remove it.");
    }
    const filter = {
      ...(tools?.listChanged && { toolsListChanged: true }),
      ...(prompts?.listChanged && { promptsListChanged: true }),
      ...(resources?.listChanged && { resourcesListChanged: true }),
    };
    // Not awaited: a server that will not take the subscription still has tools to offer.
    if (this.lifecycle === "modern" && Object.keys(filter).length > 0)
      void this.#freshness.subscribe(this.#client, filter);
  }

  /** After `open` has failed: the opening that a new process might accept, if any. */
  otherOpening(failure: unknown): Opening | undefined {
    const code = asGateError(failure).code;
    if (code === "server_error") return "patient";
    return this.#opening === "probe" && code === "crashed" && this.ignoresProbe ? "legacy" : undefined;
  }

  async list(signal?: AbortSignal): Promise<Listing> {
    this.resourcesChanged = false;
    const listing = await this.#listOnce(signal);
    // Many servers add tools right after the handshake. Those belong to the first listing, which is pinned.
    return this.toolsChanged ? this.#listOnce(signal) : listing;
  }

  async #listOnce(signal: AbortSignal | undefined): Promise<Listing> {
    this.toolsChanged = false;
    const instructions = this.#client.getInstructions();
    if (instructions !== undefined && instructions.length > BOUNDS.instructionsLength) {
      throw overLimit(`instructions past the limit of ${BOUNDS.instructionsLength} characters`);
    }
    const client = this.#client;
    const { capabilities } = this;
    const listing = <T>(limit: TimeLimit, list: (options: object) => Promise<T>): Promise<T> =>
      this.#request(limit, signal, ({ signal }) => list({ signal, timeout: LONGEST_TIMER_MS, cacheMode: "bypass" }));
    const { tools } = await listing(this.#startLimit("tools/list"), (options) => client.listTools(undefined, options));
    const aside = this.#startLimit("a listing");
    const hasTools = Boolean(capabilities.tools);
    const [prompts, templates] = await Promise.all([
      this.#prompts.from(
        listing(aside, async (options) => (await client.listPrompts(undefined, options)).prompts),
        hasTools,
      ),
      this.#templates.from(
        listing(aside, async (options) => (await client.listResourceTemplates(undefined, options)).resourceTemplates),
        hasTools,
      ),
    ]);
    const { listings } = this.#screen;
    this.#freshness.listed((listings["tools/list"] ?? listings["prompts/list"])?.ttlMs);
    return {
      ...(instructions && { instructions }),
      tools,
      extras: listings["tools/list"]?.extras ?? [],
      ...(prompts && { prompts }),
      ...(templates && { templates }),
      capabilities,
      declared: this.#options.declared,
    };
  }

  send(permit: Permit, caller: RequestOptions, { tool, able, onProgress }: SendOptions): Promise<object> {
    const request = Permit.spend(permit, this);
    const { logLevel } = caller;
    const limit = this.#callLimit(caller.callerDecides);
    const { mayElicit } = FROM_HOST[request.method];
    const ticket = this.#nextTicket++;
    this.#freshness.used();
    return this.#request(limit, caller.signal, async ({ signal, heard }) => {
      const options = { signal, timeout: LONGEST_TIMER_MS, relatedRequestId: ticket };
      if (this.#questions.settling) await this.#questions.settling;
      const answer = (question: unknown, key: string, signal: AbortSignal): Promise<object> =>
        this.#questions.answer(question, { callers: [caller], key, signal });
      const send = (progressToken?: number): Promise<object> =>
        this.#sender.send({ request, tool, options, answer, meta: this.#metaFor(able, logLevel, progressToken) });
      if (mayElicit) this.#conversing.set(ticket, caller);
      try {
        const watched = onProgress || (mayElicit && limit.silenceMs !== undefined);
        return await (watched ? this.#screen.progress.during({ heard, onProgress }, send) : send());
      } finally {
        this.#conversing.delete(ticket);
      }
    });
  }

  /** Whether the server must be told this level first. From 2026-07-28 on, each request carries its own. */
  lacksLogLevel(level: LogLevel): boolean {
    return this.lifecycle === "legacy" && Boolean(this.capabilities.logging) && level !== this.#sender.logLevel;
  }

  /** In 2026-07-28 a server keeps no roots: it asks whenever it needs them. */
  rootsChanged(): void {
    if (this.lifecycle === "legacy") this.#client.sendRootsListChanged().catch(ignore);
  }

  close(): Promise<void> {
    return this.#link.close();
  }

  /** Closes once the requests in flight have their answers: cutting them off would leave their outcome unknown. */
  retire(): void {
    this.#retired = true;
    if (this.#requests === 0) void this.close();
  }

  #announceChange(method?: ServerMethod): void {
    if (method === "notifications/resources/list_changed") this.resourcesChanged = true;
    else this.toolsChanged = true;
    this.onListChanged?.();
  }

  #metaFor(able: readonly Ability[], logLevel: RequestOptions["logLevel"], progressToken?: number): Meta | undefined {
    const meta: Meta | undefined = progressToken === undefined ? undefined : { progressToken };
    if (this.lifecycle !== "modern") return meta;
    const abilities = this.#options.declared.filter((ability) => ability === "roots" || able.includes(ability));
    const envelope = meta ?? {};
    envelope[CLIENT_CAPABILITIES_META_KEY] = capabilitiesOf(abilities);
    if (logLevel) envelope[LOG_LEVEL_META_KEY] = logLevel === "any" ? "debug" : logLevel;
    return envelope;
  }

  #startLimit(what: string): TimeLimit {
    const { timeoutMs = BOUNDS.silenceMs, startupTimeoutMs } = this.#options;
    return { what, key: "startupTimeoutMs", totalMs: startupTimeoutMs ?? Math.max(timeoutMs, SHORTEST_START_MS) };
  }

  #callLimit(callerDecides: boolean | undefined): TimeLimit {
    const { timeoutMs } = this.#options;
    const silenceMs = timeoutMs !== undefined || callerDecides ? undefined : BOUNDS.silenceMs;
    return { what: "the call", key: "timeoutMs", totalMs: timeoutMs ?? BOUNDS.callMs, silenceMs };
  }

  async #request<T>(
    limit: TimeLimit,
    signal: AbortSignal | undefined,
    send: (deadline: Deadline) => Promise<T>,
  ): Promise<T> {
    this.#requests++;
    try {
      return await this.#options.clock.within(limit, signal, send);
    } catch (error) {
      throw await this.#explain(error);
    } finally {
      if (--this.#requests === 0 && this.#retired) void this.close();
    }
  }

  async #explain(error: unknown): Promise<GateError> {
    if (error instanceof ProtocolError) return error.data instanceof GateError ? error.data : serverError(error);
    const known = (await this.#link.explain(error)) ?? error;
    if (known instanceof GateError) return known;
    const cause = `The server broke the protocol: ${messageOf(error).replace(/\s+/g, " ")}`;
    return new GateError("protocol_error", cause, "Check that it is an MCP server, or report it to its authors.");
  }
}
