/** One stdio MCP server, for either protocol era, that offers the gated tools to any host. */
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  type ElicitRequestFormParams,
  type Notification,
  ProtocolError,
  Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Reply, ToolResult } from "../../client/messages.js";
import { NO_VALIDATION } from "../../client/no-validation.js";
import { GateError } from "../../errors.js";
import { publicError } from "../../gateway/diagnostics.js";
import type { GatewayCore } from "../../gateway/gateway.js";
import { digestOf } from "../../policy/digest.js";
import { VERSION } from "../../version.js";
import { Catalogue, type Selection } from "./catalogue.js";
import { type Answering, LegacyCalls } from "./legacy-calls.js";
import { type AskHost, askingThrough } from "./questions.js";
import { ANSWER_MINUTES, type InputRequired, type Round, Rounds } from "./rounds.js";
import { HostTransport } from "./transport.js";

export interface ServeOptions extends Selection {
  /** The host prompts for every call itself, so call prompts are left to it. */
  readonly hostAsks: boolean;
  readonly input: Readable;
  readonly output: Writable;
}

interface Capabilities {
  readonly elicitation?: { readonly form?: object; readonly url?: object };
}

const POLL_MS = 500;
const INVALID_PARAMS = -32602;

/** Resolves when the host has closed our input. */
export async function serve(core: GatewayCore, options: ServeOptions): Promise<void> {
  const front = new Front(core, options);
  const transport = new HostTransport(options.input, options.output);
  serveStdio(({ era }) => front.serverFor(era, transport), { transport });
  const poll = setInterval(() => void front.lookForChanges(), POLL_MS);
  await finished(options.input, { writable: false }).catch(() => {});
  clearInterval(poll);
  await front.drained();
}

class Front {
  readonly #core: GatewayCore;
  readonly #options: ServeOptions;
  readonly #catalogue: Catalogue;
  readonly #rounds = new Rounds();
  readonly #inFlight = new Set<Promise<unknown>>();
  #server: Server | undefined;
  /** A digest of the last list that the host was given or told to fetch. */
  #announced: string | undefined;

  constructor(core: GatewayCore, options: ServeOptions) {
    this.#core = core;
    this.#options = options;
    this.#catalogue = new Catalogue(core, options);
    core.on("tools", () => this.#announce());
    core.on("notice", ({ server, message }) => options.log(`${server}: ${message}`));
  }

  serverFor(era: "legacy" | "modern", transport: HostTransport): Server {
    const server = new Server(
      { name: "soba-gate", version: VERSION },
      {
        capabilities: { tools: { listChanged: true } },
        instructions: this.#catalogue.instructions(),
        jsonSchemaValidator: NO_VALIDATION,
      },
    );
    server.setRequestHandler("tools/list", () => this.#track(this.#list()));
    const legacy: Answering = (...request) => this.#track(this.#answerLegacy(server, ...request));
    server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => {
      const call = { name: params.name, arguments: params.arguments ?? {} };
      const answer =
        era === "legacy"
          ? legacy(call, mcpReq._meta?.progressToken, mcpReq.signal)
          : this.#track(this.#answerModern(call, mcpReq));
      return answer as Promise<CallToolResult>;
    });
    if (era === "legacy") server.oninitialized = () => (transport.shortcut = new LegacyCalls(transport, legacy));
    this.#server = server;
    return server;
  }

  async lookForChanges(): Promise<void> {
    if (!(await this.#catalogue.refresh()) || this.#announced === undefined) return;
    this.#announce();
    await this.#catalogue.listUnpinned();
  }

  /** A script that pipes in its requests still gets the answers, but a host that has gone is not waited for long. */
  async drained(): Promise<void> {
    await new Promise(setImmediate);
    await new Promise((resolve) => {
      setTimeout(resolve, 2_000).unref();
      void Promise.allSettled(this.#inFlight).then(() => setImmediate(resolve));
    });
  }

  async #list(): Promise<{ tools: ReturnType<Catalogue["tools"]> }> {
    await this.#catalogue.refresh();
    await this.#catalogue.listUnpinned();
    const tools = this.#catalogue.tools();
    this.#announced = digestOf(tools);
    return { tools };
  }

  #announce(): void {
    const digest = this.#announced && digestOf(this.#catalogue.tools());
    if (digest === this.#announced) return;
    this.#announced = digest;
    this.#server?.sendToolListChanged().catch(() => {});
  }

  #answerLegacy(server: Server, call: Round["call"], progressToken: unknown, signal: AbortSignal): Promise<ToolResult> {
    const ask: AskHost = (question, needed) =>
      server.elicitInput(question as ElicitRequestFormParams, {
        signal: needed,
        timeout: ANSWER_MINUTES * 60_000,
      }) as Promise<Reply>;
    const onProgress = reporter(progressToken, (notification) => server.notification(notification));
    return this.#call(call, canAsk(server.getClientCapabilities()) ? ask : undefined, signal, onProgress);
  }

  #answerModern(call: Round["call"], request: ServerContext["mcpReq"]): Promise<ToolResult | InputRequired> {
    const { signal, inputResponses: responses } = request;
    const capabilities = (request.envelope as Record<string, Capabilities> | undefined)?.[CLIENT_CAPABILITIES_META_KEY];
    const onProgress = reporter(request._meta?.progressToken, (notification) => request.notify(notification));
    if (!canAsk(capabilities)) return this.#call(call, undefined, signal, onProgress);
    const round = { call, state: request.requestState(), responses, signal, onProgress };
    return this.#rounds.play(round, (...rest) => this.#call(call, ...rest));
  }

  async #call(
    call: Round["call"],
    ask: AskHost | undefined,
    signal: AbortSignal,
    onProgress: Round["onProgress"],
  ): Promise<ToolResult> {
    try {
      const tool = await this.#catalogue.locate(call.name);
      if (!tool) throw new GateError("unknown_tool", `There is no tool "${call.name}".`, "List the tools again.");
      const answeredBy = this.#options.hostAsks ? "host" : undefined;
      return await this.#core.call(tool, call.arguments as Record<string, unknown>, {
        signal,
        onProgress,
        answeredBy,
        ...(ask && askingThrough(ask)),
      });
    } catch (thrown) {
      const { code, message, hint } = publicError(this.#core.context.redactor, thrown);
      if (code === "unknown_tool") throw new ProtocolError(INVALID_PARAMS, `${message} ${hint}`);
      const cannotAsk = code === "denied" && message.includes("nobody to ask");
      const more = cannotAsk
        ? " If this host prompts for each call itself, the user can add --host-asks to soba-gate serve."
        : "";
      const next = hint.replace(/run \/mcp restart \S+/, "restart soba-gate serve from the host");
      return { content: [{ type: "text", text: `soba-gate: ${message}\n${next}${more}` }], isError: true };
    }
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#inFlight.add(work);
    return work.finally(() => this.#inFlight.delete(work));
  }
}

function reporter(progressToken: unknown, notify: (notification: Notification) => Promise<void>): Round["onProgress"] {
  if (progressToken === undefined) return undefined;
  return (progress) =>
    void notify({ method: "notifications/progress", params: { ...progress, progressToken } }).catch(() => {});
}

/** A bare `elicitation: {}` means forms. */
function canAsk(capabilities: Capabilities | undefined): boolean {
  const elicitation = capabilities?.elicitation;
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}
