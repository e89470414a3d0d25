/** The host at the other end of `serve`: who it is, what it can do, and the way to it. */

import {
  type CallToolResult,
  CLIENT_INFO_META_KEY,
  type JSONRPCMessage,
  type Server,
} from "@modelcontextprotocol/server";
import { isRecord } from "../../base/values.js";
import type { LogLevel, Root, ToolResult } from "../../client/messages.js";
import { APPS_EXTENSION } from "../../policy/apps.js";
import type { Ability } from "../../policy/pins.js";
import type { ServedHost } from "./known-host.js";
import type { AskHost } from "./rounds.js";
import { ANSWER_MINUTES } from "./rounds.js";

export interface HostCapabilities {
  readonly elicitation?: { readonly form?: object; readonly url?: object };
  readonly sampling?: object;
  readonly roots?: object;
  readonly extensions?: Readonly<Record<string, unknown>>;
}

const ROOTS_MS = 5_000;
const MOST_OPEN_LINKS = 256;

export class HostConnection {
  era: "legacy" | "modern" = "legacy";
  /** What a host of before 2026-07-28 has set for the whole session. */
  logLevel: LogLevel | undefined;
  /** Such a host can be asked and told things only once it has finished the handshake. */
  readonly greeted: Promise<void>;
  greet = (): void => {};
  #server: Server | undefined;
  #isGreeted = false;
  readonly #host: ServedHost;
  readonly #openLinks = new Map<unknown, string>();

  constructor(host: ServedHost) {
    this.#host = host;
    this.greeted = new Promise((resolve) => {
      this.greet = () => {
        this.#isGreeted = true;
        resolve();
      };
    });
  }

  get screen(): ServedHost["screen"] {
    return this.#host.screen;
  }

  get resourcesDueAt(): number | undefined {
    return this.#host.resourcesDueAt;
  }

  attach(server: Server, era: HostConnection["era"]): void {
    this.#server = server;
    this.era = era;
    server.oninitialized = this.greet;
  }

  recognise(message: JSONRPCMessage): void {
    const params = "params" in message ? message.params : undefined;
    const info = params?._meta?.[CLIENT_INFO_META_KEY] ?? params?.clientInfo;
    if (!isRecord(info) || typeof info.name !== "string") return;
    this.#host.introduce(info.name, typeof info.version === "string" ? info.version : "");
  }

  /** `declared` is what a request of 2026-07-28 says. A bare `elicitation: {}` means forms. */
  abilities(declared?: HostCapabilities): Ability[] {
    const { elicitation, sampling, roots, extensions } = declared ?? this.#server?.getClientCapabilities() ?? {};
    const has = {
      form: elicitation && (elicitation.form ?? !elicitation.url),
      url: elicitation?.url,
      sampling,
      roots,
      apps: extensions?.[APPS_EXTENSION],
    };
    return (Object.keys(has) as Ability[]).filter((ability) => has[ability]);
  }

  /** For a host of before 2026-07-28, which takes requests. */
  readonly ask: AskHost = ({ method, params }, signal) => {
    const timeout = method === "roots/list" ? ROOTS_MS : ANSWER_MINUTES * 60_000;
    return (this.#server as Server).request({ method, params: { ...params } }, { signal, timeout });
  };

  /** Outside a request, a host of 2026-07-28 cannot be asked. */
  async roots(signal: AbortSignal): Promise<readonly Root[]> {
    await this.greeted;
    if (this.era === "modern" || !this.abilities().includes("roots")) return [];
    return ((await this.ask({ method: "roots/list", params: {} }, signal)) as { roots: Root[] }).roots;
  }

  /** The SDK refuses what the era or the declared capabilities do not have. */
  readonly notify = (method: string, params?: Record<string, unknown>): void => {
    if (this.#isGreeted) this.#server?.notification({ method, params }).catch(() => {});
  };

  project(result: ToolResult, outputSchema: Readonly<Record<string, unknown>> | undefined): object {
    return (this.#server as Server).projectCallToolResult(result as CallToolResult, outputSchema);
  }

  /** Only the server that offered a link can say that the user is done with it. */
  expectCompletion(server: string, elicitationId: unknown): void {
    if (this.#openLinks.size >= MOST_OPEN_LINKS) this.#openLinks.delete(this.#openLinks.keys().next().value);
    if (!this.#openLinks.has(elicitationId)) this.#openLinks.set(elicitationId, server);
  }

  awaitsCompletion(server: string, elicitationId: unknown): boolean {
    return this.#openLinks.get(elicitationId) === server && this.#openLinks.delete(elicitationId);
  }
}
