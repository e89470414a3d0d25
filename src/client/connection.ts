/** One MCP session, in either protocol era, over a given link. */
import {
  type CallToolRequestParams,
  Client,
  ProtocolError,
  preloadSchemas,
  SdkError,
  SdkErrorCode,
  type Tool,
} from "@modelcontextprotocol/client";
import { asGateError, GateError, messageOf } from "../errors.js";
import type { Permit } from "../policy/calls.js";
import type { Listing, ToolDefinition } from "../policy/pins.js";
import { VERSION } from "../version.js";
import { BOUNDS, overLimit } from "./bounds.js";
import { type Deadline, LONGEST_TIMER_MS, type ServerClock, type TimeLimit } from "./deadline.js";
import { Freshness } from "./freshness.js";
import type { Link } from "./link.js";
import type { Progress, Question, Reply, ToolResult } from "./messages.js";
import { NO_VALIDATION } from "./no-validation.js";
import { Screen } from "./screen/screen.js";

/** How to open: probe briefly and fall back, probe for as long as it takes, or go straight to `initialize`. */
export type Opening = "probe" | "patient" | "legacy";

export interface ConnectionOptions {
  readonly local: boolean;
  /** As written in the entry, if it is. */
  readonly timeoutMs?: number;
  readonly startupTimeoutMs?: number;
  readonly clock: ServerClock;
  onQuestion(question: Question, signal: AbortSignal): Promise<Reply>;
}

export interface RequestOptions {
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: Progress) => void;
  /** The caller has its own rules for giving up, so silence alone does not end the request. */
  readonly callerDecides?: boolean;
}

/** A short `timeoutMs` is meant for calls; an interpreter still needs time to load. */
const SHORTEST_START_MS = 5_000;
const BRIEF_PROBE_MS = 2_500;

const ignore = (): void => {};

export class Connection {
  /** Settles with the cause once the session has ended, whoever ended it. */
  readonly closed: Promise<GateError>;
  /** Whether the server has announced a change, or may have made one unheard, since the last listing began. */
  toolsChanged = false;
  onToolsChanged?: () => void;
  readonly #link: Link;
  readonly #screen: Screen;
  readonly #client: Client;
  readonly #options: ConnectionOptions;
  readonly #freshness = new Freshness(() => this.#announceChange());
  #opening: Opening | undefined;
  #questions = 0;
  #requests = 0;
  #retired = false;

  constructor(link: Link, options: ConnectionOptions) {
    this.#link = link;
    this.#options = options;
    this.#screen = new Screen(link.transport, options.local);
    this.#screen.onToolsChanged = () => this.#announceChange();
    this.#client = new Client(
      { name: "soba-gate", version: VERSION },
      {
        // Declared even when nobody can answer: servers list tools by capability, and pins must not depend on the host.
        capabilities: { elicitation: { form: { applyDefaults: true } } },
        jsonSchemaValidator: NO_VALIDATION,
        listMaxPages: BOUNDS.pagesPerListing,
        logger: { debug: ignore, warn: ignore },
      },
    );
    this.#client.setRequestHandler("elicitation/create", ({ params }, context) =>
      this.#relay(params as Question, context.mcpReq.signal),
    );
    this.closed = new Promise((resolve) => {
      this.#client.onclose = () => {
        this.#freshness.stop();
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

  get isBusy(): boolean {
    return this.#requests > 0;
  }

  /** Whether the next start does better to skip the probe. */
  get ignoresProbe(): boolean {
    return !this.#screen.probeAnswered;
  }

  /** How many tools of the last listing were not valid. */
  get droppedTools(): number {
    return this.#screen.listing.dropped;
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
    const tools = this.#client.getServerCapabilities()?.tools;
    if (!tools) {
      throw new GateError("no_tools", "The server does not offer tools.", "soba-gate passes on tools only: remove it.");
    }
    // Not awaited: a server that will not take the subscription still has tools to offer.
    if (tools.listChanged && this.lifecycle === "modern") void this.#freshness.subscribe(this.#client);
  }

  /** After `open` has failed: the opening that a new process might accept, if any. */
  otherOpening(failure: unknown): Opening | undefined {
    const code = asGateError(failure).code;
    if (code === "server_error") return "patient";
    return this.#opening === "probe" && code === "crashed" && this.ignoresProbe ? "legacy" : undefined;
  }

  async list(signal?: AbortSignal): Promise<Listing> {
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
    const { tools } = await this.#request(this.#startLimit("tools/list"), signal, (deadline) =>
      this.#client.listTools(undefined, { signal: deadline.signal, timeout: LONGEST_TIMER_MS, cacheMode: "bypass" }),
    );
    this.#freshness.listed(this.#screen.listing.ttlMs);
    return { ...(instructions && { instructions }), tools };
  }

  call(permit: Permit, { inputSchema }: ToolDefinition, options: RequestOptions): Promise<ToolResult> {
    const { signal, onProgress, callerDecides } = options;
    const limit = this.#callLimit(callerDecides);
    const params = { name: permit.tool, arguments: permit.arguments };
    // The SDK takes from the definition the HTTP headers that a schema asks for.
    const toolDefinition = { name: permit.tool, inputSchema } as Tool;
    this.#freshness.used();
    return this.#request(limit, signal, ({ signal, heard }) => {
      const send = (sent: CallToolRequestParams) =>
        this.#client.callTool(sent, { signal, timeout: LONGEST_TIMER_MS, toolDefinition }) as Promise<ToolResult>;
      if (!onProgress && limit.silenceMs === undefined) return send(params);
      return this.#screen.progress.during({ heard, onProgress }, (progressToken) =>
        send({ ...params, _meta: { progressToken } }),
      );
    });
  }

  close(): Promise<void> {
    return this.#link.close();
  }

  /** Closes once the requests in flight have their answers: cutting them off would leave their outcome unknown. */
  retire(): void {
    this.#retired = true;
    if (this.#requests === 0) void this.close();
  }

  #announceChange(): void {
    this.toolsChanged = true;
    this.onToolsChanged?.();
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
    if (error instanceof ProtocolError) {
      if (error.data instanceof GateError) return error.data;
      const cause = `The server answered with error ${error.code}: ${error.message}`;
      return new GateError("server_error", cause, "Check the request against the server's documentation.");
    }
    const known = (await this.#link.explain(error)) ?? error;
    if (known instanceof GateError) return known;
    const cause = `The server broke the protocol: ${messageOf(error).replace(/\s+/g, " ")}`;
    return new GateError("protocol_error", cause, "Check that it is an MCP server, or report it to its authors.");
  }

  async #relay({ message, requestedSchema }: Question, signal: AbortSignal): Promise<Reply> {
    const tooLong = JSON.stringify([message, requestedSchema]).length > BOUNDS.questionLength;
    if (tooLong || this.#questions >= BOUNDS.pendingQuestions) return { action: "decline" };
    this.#questions++;
    try {
      return await this.#options.onQuestion({ message, requestedSchema }, signal);
    } catch {
      // The SDK would send the host's error text to the server.
      return { action: "cancel" };
    } finally {
      this.#questions--;
    }
  }
}
