/** The call path. Every host's calls take it. */
import { randomUUID } from "node:crypto";
import type { CallOptions, ToolReference } from "../api.js";
import { abortedError } from "../client/deadline.js";
import type { Progress, ToolResult } from "../client/messages.js";
import { isRecord } from "../config/values.js";
import { untilAborted } from "../core/asker.js";
import { asGateError, exitCodeOf, GateError } from "../errors.js";
import { parseExact, stringifyExact } from "../json.js";
import { type Decision, decide, type Permit, permit, type Ruling, type ToolCall } from "../policy/calls.js";
import { callPrompt } from "../words/prompts.js";
import { denial, withheld } from "../words/refusals.js";
import type { Fleet } from "./fleet.js";
import type { OfferedTool } from "./offer.js";
import { presentFailure, presentResult } from "./present.js";
import type { Server } from "./server.js";
import type { Session } from "./session.js";

export interface GatedCallOptions extends CallOptions {
  /** Who has already said yes to this call's prompt: `--yes`, or a host that does its own asking. */
  readonly answeredBy?: "flag" | "host";
  /** The caller has a timeout of its own, and cancels when that is up. */
  readonly callerDecides?: boolean;
}

interface Target {
  readonly session: Session;
  readonly tool: OfferedTool;
}

export class Call {
  readonly #id = randomUUID();
  readonly #fleet: Pick<Fleet, "ready" | "acquire">;
  readonly #server: Server;
  readonly #arguments: ToolCall["arguments"];
  readonly #options: GatedCallOptions;

  constructor(fleet: Pick<Fleet, "ready" | "acquire">, server: Server, args: unknown, options: GatedCallOptions) {
    this.#fleet = fleet;
    this.#server = server;
    this.#arguments = snapshot(args);
    this.#options = options;
  }

  async run(reference: ToolReference): Promise<ToolResult> {
    const { id, audience, outlet, host } = this.#server;
    const leave = audience.join(this.#options);
    try {
      let target = await this.#lookUp(reference);
      const { ruling, definition } = target.tool;

      const answer = ruling.verdict === "ask" ? await this.#ask(target) : undefined;
      // The user may have taken minutes, in which the approval or the tool may have changed.
      if (answer?.allowed) target = await this.#lookUpAgain(target);

      const permitted = this.#recordDecision(definition.name, ruling, answer);
      if (!permitted && this.#options.signal?.aborted) throw abortedError();
      if (!permitted) throw denial(id, definition.name, ruling, decide(ruling, answer), host);

      const [sentAt, startedAt] = [Date.now(), performance.now()];
      try {
        const raw = await this.#send(target, permitted);
        const { result, originalBytes, truncated } = presentResult(raw, outlet, target.session.route, sentAt);
        this.#recordOutcome(permitted, startedAt, result.isError ? "tool_error" : "ok", originalBytes, truncated);
        return result;
      } catch (thrown) {
        const error = presentFailure(thrown, outlet, target.session.route, sentAt);
        this.#recordOutcome(permitted, startedAt, error.code);
        if (exitCodeOf(error.code) === 4) this.#server.supervisor.degrade(target.session, error);
        throw error;
      }
    } finally {
      leave();
    }
  }

  async #lookUp(reference: ToolReference): Promise<Target> {
    const session = this.#fleet.ready(this.#server) ?? (await this.#acquire(reference));
    if (!session || this.#options.signal?.aborted) throw abortedError();
    // Its pins may have been accepted in another terminal.
    if (session.offer.find(reference)?.withheld) session.reoffer();
    const tool = session.offer.find(reference);
    if (!tool) throw session.offer.unknown(reference);
    if (!tool.withheld || tool.ruling.verdict === "deny") return { session, tool };
    throw this.#refuse(tool.definition.name, "pins", withheld(this.#server.id, tool.definition.name));
  }

  #acquire(reference: ToolReference): Promise<Session | undefined> {
    const acquiring = this.#fleet.acquire(this.#server).catch((thrown) => {
      const [error, wanted] = [asGateError(thrown), typeof reference === "string" ? reference : reference.tool];
      throw error.code === "not_approved" ? this.#refuse(wanted, "not approved", error) : error;
    });
    return this.#options.signal ? untilAborted(acquiring, this.#options.signal) : acquiring;
  }

  /** A wider approval may have come meanwhile. The answer holds as long as it is for the same thing. */
  async #lookUpAgain(before: Target): Promise<Target> {
    const { name } = before.tool.definition;
    const now = await this.#lookUp({ server: this.#server.id, tool: name });
    const identity = ({ session: { approved }, tool }: Target): string =>
      [approved.command, approved.sandboxed, approved.permissions.trustMode, tool.ruling.verdict, tool.pin()].join();
    if (now.tool === before.tool || identity(now) === identity(before)) return now;
    const changed = new GateError(
      "tool_changed",
      "The tool or its server changed while the call waited.",
      "Call it again.",
    );
    throw this.#refuse(name, "changed during the call", changed);
  }

  async #ask({ session: { approved }, tool }: Target): Promise<Decision> {
    const { answeredBy, signal, prompt } = this.#options;
    if (answeredBy) return { allowed: true, by: answeredBy };
    const { store, asker, outlet } = this.#server;
    // The pin is part of the question, so a remembered answer dies with any change to the tool.
    const memory = store.consent.memoryOf(`call ${tool.definition.name} ${tool.pin()}`, approved);
    const call = { name: tool.name, tool: tool.definition.name, arguments: this.#arguments, rule: tool.ruling.rule };
    return memory.recall() ?? asker.ask(callPrompt(approved, call, outlet, signal), prompt, memory);
  }

  #recordDecision(tool: string, ruling: Ruling, answer?: Decision): Permit | undefined {
    const { recorder, host } = this.#server;
    const { allowed, by } = decide(ruling, answer);
    const call = { callId: this.#id, tool, arguments: this.#arguments, host: host.name };
    const receipt = recorder.before({
      type: "call",
      ...call,
      decision: allowed ? "allow" : "deny",
      rule: ruling.rule,
      by,
    });
    return permit(ruling, answer, receipt);
  }

  #refuse(tool: string, rule: string, why: GateError): GateError {
    this.#recordDecision(tool, { verdict: "deny", rule });
    return why;
  }

  /** Only an expired session is retried: there the server has said that it did not run the call. */
  async #send(target: Target, permitted: Permit): Promise<ToolResult> {
    const { signal, onProgress, callerDecides } = this.#options;
    const { outlet, supervisor } = this.#server;
    const relay = ({ progress, total, message }: Progress): void =>
      onProgress?.({
        progress,
        ...(total !== undefined && { total }),
        ...(message && { message: outlet.diagnostic(message) }),
      });
    const request = { signal, callerDecides, onProgress: onProgress && relay };
    try {
      return await target.session.connection.call(permitted, target.tool.definition, request);
    } catch (error) {
      if (asGateError(error).code !== "session_expired") throw error;
      supervisor.degrade(target.session, error);
      const { session, tool } = await this.#lookUpAgain(target);
      return session.connection.call(permitted, tool.definition, request);
    }
  }

  #recordOutcome(
    { tool }: Permit,
    startedAt: number,
    outcome: string,
    resultBytes?: number,
    truncated?: boolean,
  ): void {
    const durationMs = performance.now() - startedAt;
    this.#server.recorder.after({
      type: "outcome",
      callId: this.#id,
      tool,
      outcome,
      durationMs,
      resultBytes,
      truncated,
    });
  }
}

/** A private copy, so that what is shown, what is recorded and what is sent cannot differ. */
function snapshot(args: unknown): ToolCall["arguments"] {
  try {
    const copy = parseExact(stringifyExact(args ?? {}));
    if (isRecord(copy)) return copy;
  } catch {
    // Cyclic, too deep or not JSON: the same answer as for any other wrong value.
  }
  throw new GateError("invalid_arguments", "Arguments must be a JSON object.", 'Pass an object such as {"path": "a"}.');
}
