/** One stdio MCP server, for either protocol era, that offers the gated tools to any host. */
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  type ElicitRequestFormParams,
  type Implementation,
  ProtocolError,
  Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Reply, ToolResult } from "../../client/messages.js";
import { NO_VALIDATION } from "../../client/no-validation.js";
import { GateError } from "../../errors.js";
import type { GatewayCore } from "../../manage/gateway.js";
import { digestOf } from "../../policy/digest.js";
import { VERSION } from "../../version.js";
import { type Host, hostNamed } from "../../words/refusals.js";
import { inOurVoice } from "../../words/voice.js";
import { Catalogue, type Selection } from "./catalogue.js";
import { type AskHost, askingThrough } from "./questions.js";
import { ANSWER_MINUTES, type Round, Rounds } from "./rounds.js";
import { HostTransport } from "./transport.js";

export interface ServeOptions extends Selection {
  readonly host: Host;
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

/** Until the host says who it is. */
export function unknownHost(): Host {
  const { name, withNobodyToAsk } = hostNamed("soba-gate serve");
  return {
    name,
    toRestart: () => "restart soba-gate serve from the host",
    withNobodyToAsk: `${withNobodyToAsk} If this host prompts for each call itself, the user can add --host-asks to soba-gate serve.`,
  };
}

/** Resolves when the host has closed our input. */
export async function serve(core: GatewayCore, options: ServeOptions): Promise<void> {
  const front = new Front(core, options);
  const transport = new HostTransport(options.input, options.output);
  serveStdio(({ era }) => front.serverFor(era), { transport });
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

  serverFor(era: "legacy" | "modern"): Server {
    const server = new Server(
      { name: "soba-gate", version: VERSION },
      {
        capabilities: { tools: { listChanged: true } },
        instructions: this.#catalogue.instructions(),
        jsonSchemaValidator: NO_VALIDATION,
      },
    );
    server.setRequestHandler("tools/list", () => this.#track(this.#list()));
    server.setRequestHandler("tools/call", ({ params }, { mcpReq }) => {
      const call = { name: params.name, arguments: params.arguments ?? {} };
      const envelope = (mcpReq.envelope ?? {}) as Record<string, object | undefined>;
      const client = (envelope[CLIENT_INFO_META_KEY] as Implementation | undefined) ?? server.getClientVersion();
      if (client) this.#options.host.name = `${client.name} ${client.version}`;
      const asks = canAsk(envelope[CLIENT_CAPABILITIES_META_KEY] ?? server.getClientCapabilities());
      const onProgress = reporter(mcpReq);
      const { signal, inputResponses: responses } = mcpReq;
      const answer =
        asks && era === "modern"
          ? this.#rounds.play({ call, state: mcpReq.requestState(), responses, signal, onProgress }, (...rest) =>
              this.#call(call, ...rest),
            )
          : this.#call(call, asks ? eliciting(server) : undefined, signal, onProgress);
      const projected = answer.then((result) =>
        "content" in result ? server.projectCallToolResult(result as CallToolResult, undefined) : result,
      );
      return this.#track<unknown>(projected) as Promise<CallToolResult>;
    });
    this.#server = server;
    return server;
  }

  async lookForChanges(): Promise<void> {
    if (!(await this.#catalogue.refresh()) || this.#announced === undefined) return;
    this.#announce();
    await this.#catalogue.settle();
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
    await this.#catalogue.settle();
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
        callerDecides: true,
        ...(ask && askingThrough(ask)),
      });
    } catch (thrown) {
      const { code, message, hint } = this.#core.outlet.error(thrown);
      if (code === "unknown_tool") throw new ProtocolError(INVALID_PARAMS, `${message} ${hint}`);
      return { content: [inOurVoice(`${message}\n${hint}`)], isError: true };
    }
  }

  #track<T>(work: Promise<T>): Promise<T> {
    this.#inFlight.add(work);
    return work.finally(() => this.#inFlight.delete(work));
  }
}

function eliciting(server: Server): AskHost {
  const timeout = ANSWER_MINUTES * 60_000;
  return (question, signal) =>
    server.elicitInput(question as ElicitRequestFormParams, { signal, timeout }) as Promise<Reply>;
}

function reporter(request: ServerContext["mcpReq"]): Round["onProgress"] {
  const progressToken = request._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  return (progress) =>
    void request.notify({ method: "notifications/progress", params: { ...progress, progressToken } }).catch(() => {});
}

/** A bare `elicitation: {}` means forms. */
function canAsk(capabilities: Capabilities | undefined): boolean {
  const elicitation = capabilities?.elicitation;
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}
