/** The request path. Whatever a host asks of a server takes it, whichever row of the table of operations it is. */
import { randomUUID } from "node:crypto";
import { asGateError, exitCodeOf, GateError } from "../../base/errors.js";
import { parseExact, stringifyExact } from "../../base/json.js";
import { isRecord } from "../../base/values.js";
import type { RequestOptions } from "../../client/connection.js";
import { abortedError } from "../../client/deadline.js";
import type { Progress, ToolResult } from "../../client/messages.js";
import { foreignMeta } from "../../client/output.js";
import { type Decision, decide, type HostRequest, type Permit, permit, type Ruling } from "../../policy/calls.js";
import { FLOWS, type Received } from "../../policy/limiting/flows.js";
import { FROM_HOST, type HostMethod } from "../../policy/operations.js";
import type { Ability, ToolDefinition } from "../../policy/pins.js";
import { untilAborted } from "../prompts/asker.js";
import { abilitiesIn, type Caller } from "../prompts/router.js";
import { callPrompt, questionKey } from "../prompts/wording.js";
import type { Fleet } from "../servers/fleet.js";
import type { Server } from "../servers/server.js";
import type { Session } from "../servers/session.js";
import type { Offered, Wanted } from "./offer.js";
import { type Presented, presentFailure, presentResult } from "./present.js";
import { denial, unsupported, withheld } from "./refusals.js";

export interface GatedCallOptions extends Caller, RequestOptions {
  /** What this caller can do, if its callbacks do not show that. */
  readonly able?: readonly Ability[];
  /** Who has already said yes to this request's prompt: `--yes`, or a host that does its own asking. */
  readonly answeredBy?: "flag" | "host";
  readonly task?: HostRequest["task"];
}

export interface Intent {
  readonly method: HostMethod;
  /** A tool or prompt to look up, or else the URI or task as the server knows it. */
  readonly about?: Wanted | string;
  readonly arguments?: unknown;
}

interface Target {
  readonly session: Session;
  readonly request: HostRequest;
  readonly ruling: Ruling;
  /** What the ruling took the host to have had. */
  readonly received: Received;
  readonly item: Offered | undefined;
}

export class Call {
  readonly #id = randomUUID();
  readonly #fleet: Pick<Fleet, "ready" | "acquire">;
  readonly #server: Server;
  readonly #about: Intent["about"];
  readonly #request: HostRequest;
  readonly #options: GatedCallOptions;

  constructor(fleet: Pick<Fleet, "ready" | "acquire">, server: Server, intent: Intent, options: GatedCallOptions) {
    const { method, about } = intent;
    this.#fleet = fleet;
    this.#server = server;
    this.#about = about;
    this.#options = options;
    this.#request = {
      method,
      subject: typeof about === "object" ? about.key : about,
      arguments: snapshot(intent.arguments),
      meta: options.meta && foreignMeta(snapshot({ ...options.meta, progressToken: undefined })),
      task: options.task && snapshot(options.task),
    };
  }

  async run(): Promise<object> {
    const { id, audience, judge, sanitizer, host } = this.#server;
    const leave = FROM_HOST[this.#request.method].converses && audience.join(this.#options);
    try {
      let target = await this.#lookUp(this.#about);
      const { request, ruling } = target;

      const answer = ruling.verdict === "ask" ? await this.#ask(target) : undefined;
      // The user may have taken minutes, in which the approval or the tool may have changed.
      if (answer?.allowed) target = await this.#lookUpAgain(target);

      const permitted = this.#recordDecision(request, ruling, answer);
      if (!permitted && this.#options.signal?.aborted) throw abortedError();
      if (!permitted) throw denial(id, request.subject ?? request.method, ruling, decide(ruling, answer), host);

      const sent = { request, route: target.session.route, at: Date.now() };
      const startedAt = performance.now();
      try {
        const raw = await judge.noting(target.session.approved, request, () => this.#send(target, permitted));
        const presented = await presentResult(raw, sanitizer, sent);
        const failed = FROM_HOST[request.method].mask === "result" && (presented.result as ToolResult).isError;
        this.#recordOutcome(permitted, startedAt, failed ? "tool_error" : "ok", presented);
        return presented.result;
      } catch (thrown) {
        const error = presentFailure(thrown, sanitizer, sent);
        this.#recordOutcome(permitted, startedAt, error.code);
        if (exitCodeOf(error.code) === 4) this.#server.supervisor.degrade(target.session, error);
        throw error;
      }
    } finally {
      leave?.();
    }
  }

  async #lookUp(about: Intent["about"], had?: Received): Promise<Target> {
    const session = this.#fleet.ready(this.#server) ?? (await this.#acquire());
    if (!session || this.#options.signal?.aborted) throw abortedError();
    const item = typeof about === "object" ? offeredBy(session, about) : undefined;
    const { needs } = FROM_HOST[this.#request.method];
    if (!session.offer.capabilities?.[needs]) throw unsupported(this.#server.id, needs);
    const request = item ? { ...this.#request, subject: item.definition.name } : this.#request;
    const received = had ?? this.#server.judge.received();
    const ruling = this.#server.judge.rule(session.approved, request, received);
    if (!item?.withheld || ruling.verdict === "deny") return { session, request, ruling, received, item };
    throw this.#refuse(request, "pins", withheld(this.#server.id, item.definition.name));
  }

  #acquire(): Promise<Session | undefined> {
    const acquiring = this.#fleet.acquire(this.#server).catch((thrown) => {
      const error = asGateError(thrown);
      throw error.code === "not_approved" ? this.#refuse(this.#request, "not approved", error) : error;
    });
    return this.#options.signal ? untilAborted(acquiring, this.#options.signal) : acquiring;
  }

  /** A wider approval may have come meanwhile. The answer holds as long as it is for the same thing. */
  async #lookUpAgain(before: Target, had?: Received): Promise<Target> {
    const about = this.#about;
    const key = before.request.subject as string;
    const now = await this.#lookUp(typeof about === "object" ? { ...about, by: "own", key } : about, had);
    const identity = ({ session: { approved }, ruling, item }: Target): string =>
      [
        approved.command,
        approved.sandboxed,
        approved.permissions.trustMode,
        ruling.verdict,
        ruling.caughtBy,
        item?.pin(),
      ].join();
    if (identity(now) === identity(before)) return now;
    const changed = new GateError(
      "tool_changed",
      "The tool or its server changed while the call waited.",
      "Call it again.",
    );
    throw this.#refuse(before.request, "changed during the call", changed);
  }

  async #ask({ session: { approved }, request, ruling, item }: Target): Promise<Decision> {
    const { answeredBy, signal, prompt } = this.#options;
    // A host's own prompt cannot tell the user which results led here.
    if (answeredBy === "flag" || (answeredBy && !ruling.caughtBy?.includes(FLOWS)))
      return { allowed: true, by: answeredBy };
    const { store, asker, sanitizer } = this.#server;
    const question = [questionKey(request, item?.pin(), sanitizer), ...(ruling.caughtBy ?? [])].join(", despite ");
    const memory = store.consent.memoryOf(question, approved);
    const asking = { ...request, name: item?.name, rule: ruling.rule, caught: ruling.caughtBy !== undefined };
    return memory.recall() ?? asker.ask(callPrompt(approved, asking, sanitizer, signal), prompt, memory);
  }

  #recordDecision(request: HostRequest, ruling: Ruling, answer?: Decision): Permit | undefined {
    const { recorder, host } = this.#server;
    const { method, subject, meta, task } = request;
    const { allowed, by } = decide(ruling, answer);
    const receipt = recorder.before({
      type: FROM_HOST[method].record,
      method,
      subject,
      arguments: request.arguments,
      meta,
      task,
      callId: this.#id,
      host: host.name,
      decision: allowed ? ("allow" as const) : ("deny" as const),
      rule: ruling.rule,
      by,
    });
    return permit(ruling, answer, receipt);
  }

  #refuse(request: HostRequest, rule: string, why: GateError): GateError {
    this.#recordDecision(request, { verdict: "deny", rule });
    return why;
  }

  /** Only an expired session is retried: there the server has said that it did not run the request. */
  async #send(target: Target, permitted: Permit): Promise<object> {
    const { onProgress } = this.#options;
    const { sanitizer, supervisor } = this.#server;
    const relay = ({ progress, total, message }: Progress): void =>
      onProgress?.({
        progress,
        ...(total !== undefined && { total }),
        ...(message && { message: sanitizer.diagnostic(message) }),
      });
    const able = this.#options.able ?? abilitiesIn(this.#options, this.#server.abilities);
    const sendTo = ({ session, item }: Target): Promise<object> => {
      const tool = permitted.method === "tools/call" ? (item?.definition as ToolDefinition) : undefined;
      return session.connection.send(permitted, this.#options, { tool, able, onProgress: onProgress && relay });
    };
    try {
      return await sendTo(target);
    } catch (error) {
      if (asGateError(error).code !== "session_expired") throw error;
      supervisor.degrade(target.session, error);
      // By now the call's own labels have been noted.
      return sendTo(await this.#lookUpAgain(target, target.received));
    }
  }

  #recordOutcome({ method, subject }: Permit, startedAt: number, outcome: string, presented?: Presented): void {
    const isCall = FROM_HOST[method].record === "call";
    this.#server.recorder.after({
      type: "outcome",
      callId: this.#id,
      tool: isCall ? subject : undefined,
      method: isCall ? undefined : method,
      outcome,
      durationMs: performance.now() - startedAt,
      resultBytes: presented?.originalBytes,
      truncated: presented?.truncated,
    });
  }
}

function offeredBy(session: Session, wanted: Wanted): Offered {
  // Its pins may have been accepted in another terminal.
  if (session.offer.lookUp(wanted)?.withheld) session.reoffer();
  const item = session.offer.lookUp(wanted);
  if (!item) throw session.offer.unknown(wanted);
  return item;
}

/** A private copy, so that what is shown, what is recorded and what is sent cannot differ. */
function snapshot(args: unknown): HostRequest["arguments"] {
  try {
    const copy = parseExact(stringifyExact(args ?? {}));
    if (isRecord(copy)) return copy;
  } catch {
    // Cyclic, too deep or not JSON: the same answer as for any other wrong value.
  }
  throw new GateError("invalid_arguments", "Arguments must be a JSON object.", 'Pass an object such as {"path": "a"}.');
}
