/** One scenario's world: a project, a HOME and a state directory, made for it and removed after. */
import { ok } from "node:assert";
import { copyFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { messageOf } from "../base/errors.js";
import type { Guarantee, Host, HostSetup, Scenario } from "./scenario.js";
import type { Misbehaviour } from "./server/misbehaviours.js";
import { type HttpServer, misbehavingStdioServer } from "./servers.js";

export interface Visit {
  /** Never rejects: a refusal is a result with `isError`. */
  attempt(server: string, tool: string, args?: Record<string, unknown>): Promise<{ text: string; isError: boolean }>;
  /** A call that must work, for the rest of the scenario to mean anything. */
  control(server: string, tool: string, args?: Record<string, unknown>): Promise<string>;
  /** Whether the host offers more of the protocol than tools. If so, `request` is to that what `attempt` is to a call. */
  readonly carriesMore: boolean;
  request(server: string, method: string, params: Record<string, unknown>): Promise<{ text: string; isError: boolean }>;
  readonly heard: readonly string[];
  close(): Promise<void>;
}

const SCRIPT = "misbehaving-server.mjs";

/** What `play` returns when the host lacks something that the scenario needs. */
export const SKIPPED = Symbol("skipped");

export function scenario(guarantee: Guarantee, name: string, play: (stage: Stage) => Promise<unknown>): Scenario {
  return {
    name,
    guarantee,
    async run(host) {
      const stage = new Stage(host);
      return (await play(stage).finally(() => stage.cleanUp())) === SKIPPED ? "skipped" : "passed";
    },
  };
}

export function stdio(more: object = {}, how: Misbehaviour = "none", ...args: string[]): object {
  return { command: process.execPath, args: [SCRIPT, how, ...args], ...more };
}

export class Stage {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "soba-gate-kit-")));
  readonly project = join(this.root, "project");
  readonly home = join(this.root, "home");
  readonly state = join(this.root, "state");
  readonly env: Record<string, string> = { PATH: process.env.PATH ?? "", HOME: this.home, SOBA_GATE_HOME: this.state };
  readonly #host: Host;
  readonly #open: { close(): Promise<void> }[] = [];

  constructor(host: Host) {
    this.#host = host;
    for (const directory of [this.project, this.home, this.state]) mkdirSync(directory);
    copyFileSync(misbehavingStdioServer().args[0] as string, join(this.project, SCRIPT));
  }

  /** A relative path is in the project. */
  file(path: string, content: string): string {
    const absolute = path.startsWith(this.root) ? path : join(this.project, path);
    mkdirSync(dirname(absolute), { recursive: true });
    writeFileSync(absolute, content);
    return absolute;
  }

  configure(servers: Record<string, object>): void {
    this.file(".soba/mcp.json", JSON.stringify({ version: 1, servers }));
  }

  async keep(starting: Promise<HttpServer>): Promise<HttpServer> {
    const server = await starting;
    this.#open.push(server);
    return server;
  }

  async visit(user: Partial<Pick<HostSetup, "approve" | "answer" | "roots">> = {}): Promise<Visit> {
    const heard: string[] = [];
    const refusal = (error: unknown) => ({ text: messageOf(error), isError: true });
    const session = await this.#host({
      projectRoot: this.project,
      stateDirectory: this.state,
      env: this.env,
      approve: true,
      onNotification: (text) => heard.push(text),
      ...user,
    });
    let closed: Promise<void> | undefined;
    const visit: Visit = {
      attempt: (server, tool, args = {}) => session.call(server, tool, args).catch(refusal),
      carriesMore: session.request !== undefined,
      request: async (...request) => (await session.request?.(...request).catch(refusal)) ?? refusal("Not offered."),
      heard,
      async control(server, tool, args) {
        const { text, isError } = await visit.attempt(server, tool, args);
        ok(!isError, `Control: ${tool} on ${server} should work, but: ${text.slice(0, 500)}`);
        return text;
      },
      close: () => (closed ??= session.close()),
    };
    this.#open.unshift(visit);
    return visit;
  }

  async cleanUp(): Promise<void> {
    for (const each of this.#open) await each.close();
    rmSync(this.root, { recursive: true, force: true, maxRetries: 3 });
  }
}
