/**
 * The call path: look up, decide, ask, record, send, redact, bound, record the outcome. Whatever a host asks of a server
 * takes it, whichever row of the table of operations it is.
 */

import { randomUUID } from "node:crypto";
import type { DecisionEvent } from "../../audit/events.js";
import type { Receipt } from "../../audit/log.js";
import { untilAborted } from "../../base/abort.js";
import { asGateError, GateError, isLoginFailure } from "../../base/errors.js";
import { snapshotOf } from "../../base/json.js";
import { isRecord } from "../../base/values.js";
import type { RequestOptions } from "../../client/connection.js";
import { abortedError } from "../../client/deadline.js";
import type { Progress, ToolResult } from "../../client/messages.js";
import { foreignMeta } from "../../client/output.js";
import { Permit } from "../../client/permit.js";
import { type Decision, decide, type HostRequest, type Ruling } from "../../policy/calls.js";
import type { Received } from "../../policy/limiting/flows.js";
import { FROM_HOST, type HostMethod } from "../../policy/operations.js";
import type { Ability, ToolDefinition } from "../../policy/pins.js";
import type { Abilities } from "../api.js";
import type { HeldCredentials } from "../flows/held-credentials.js";
import type { Sightings } from "../flows/sightings.js";
import type { HostProgram } from "../host.js";
import type { Asker } from "../prompts/asker.js";
import { abilitiesIn, type CallContext, type PromptRouter } from "../prompts/router.js";
import type { Reporter } from "../reporter.js";
import type { Session } from "../servers/session.js";
import type { Case, Judge } from "./judge.js";
import type { Offered, Wanted } from "./offer.js";
import { type PageOwner, withGrantedNetwork } from "./page-network.js";
import { type Presented, presentFailure, presentResult } from "./present.js";
import { type Answering, askAbout } from "./question.js";
import { denial, foreignCredential, pageCutOff, unsupported, withheld } from "./refusals.js";

export interface GatedCallOptions extends CallContext, RequestOptions, Answering {
  /** What this caller can do, if its callbacks do not show that. */
  readonly able?: readonly Ability[];
  readonly task?: HostRequest["task"];
}

export interface Intent {
  readonly method: HostMethod;
  /** A tool or prompt to look up, or else the URI or task as the server knows it. */
  readonly about?: Wanted | string;
  readonly arguments?: unknown;
}

interface Target extends Case {
  readonly session: Session;
  readonly ruling: Ruling;
  /** What the host had received when the request was first judged. A later result cannot have caused it. */
  readonly received: Received;
}

export interface CallParts {
  readonly id: string;
  readonly host: HostProgram;
  /** The gateway's own. A call may bring others. */
  readonly abilities: Abilities;
  readonly judge: Judge;
  readonly held: HeldCredentials;
  readonly sightings: Sightings;
  readonly asker: Asker;
  readonly router: PromptRouter;
  readonly reporter: Reporter;
  /** The session to call on. It comes at once if the server is running and current, and the server is started if not. */
  session(): Session | Promise<Session>;
  /** Gives up a session that can no longer be used. */
  degrade(session: Session, why: unknown): void;
}

export class Call {
  readonly #parts: CallParts;
  readonly #about: Intent["about"];
  readonly #request: HostRequest;
  readonly #options: GatedCallOptions;

  constructor(parts: CallParts, intent: Intent, options: GatedCallOptions) {
    const { method, about } = intent;
    this.#parts = parts;
    this.#about = about;
    this.#options = options;
    this.#request = {
      method,
      subject: typeof about === "object" ? about.key : about,
      arguments: snapshot(intent.arguments),
      meta: options.meta && foreignMeta(snapshot({ ...options.meta, progressToken: undefined })),
      task: options.task && method === "tools/call" ? snapshot(options.task) : undefined,
    };
  }

  async run(): Promise<object> {
    const { mayElicit } = FROM_HOST[this.#request.method];
    const leave = mayElicit ? this.#parts.router.join(this.#options) : undefined;
    try {
      let target = await this.#lookUp(this.#about);
      const answer = target.ruling.verdict === "ask" ? await this.#ask(target) : undefined;
      // The user may have taken minutes, in which the approval or the tool may have changed.
      if (answer?.allowed) target = { ...(await this.#lookUpAgain(target)), ruling: target.ruling };
      try {
        return await this.#carryOut(target, answer);
      } catch (error) {
        // Only an expired session is retried: there the server has said that it did not run the request.
        if (asGateError(error).code !== "session_expired") throw error;
        return await this.#carryOut(await this.#lookUpAgain(target), answer);
      }
    } finally {
      leave?.();
    }
  }

  async #lookUp(about: Intent["about"], had?: Received): Promise<Target> {
    const { id, judge, held } = this.#parts;
    const found = this.#parts.session();
    const session = found instanceof Promise ? await this.#waitFor(found) : found;
    if (!session || this.#options.signal?.aborted) throw abortedError();
    const item = typeof about === "object" ? offeredBy(session, about) : undefined;
    const { needs } = FROM_HOST[this.#request.method];
    if (!session.offer.capabilities?.[needs]) throw unsupported(id, needs);
    const { method, subject, arguments: args, meta, task } = this.#request;
    const request = { method, subject: item?.definition.name ?? subject, arguments: args, meta, task };
    // The arguments are a private copy, so one search is enough.
    const foreign = had ? undefined : held.foreignIn(id, request);
    if (foreign)
      throw this.#refuse(foreign.masked, `a credential of "${foreign.owner}"`, foreignCredential(id, foreign.owner));
    const { proposal } = session;
    const received = had ?? judge.received();
    const ruling = judge.rule({ proposal, request, item }, received);
    if (!item?.withheld || ruling.verdict === "deny") return { proposal, request, item, session, ruling, received };
    throw this.#refuse(request, "pins", withheld(id, item.definition.name));
  }

  #waitFor(starting: Promise<Session>): Promise<Session | undefined> {
    const started = starting.catch((thrown) => {
      const error = asGateError(thrown);
      throw error.code === "not_approved" ? this.#refuse(this.#request, "not approved", error) : error;
    });
    return this.#options.signal ? untilAborted(started, this.#options.signal) : started;
  }

  /** A wider approval may have come meanwhile. The answer holds as long as it is for the same thing. */
  async #lookUpAgain(before: Target): Promise<Target> {
    const about = this.#about;
    const key = before.request.subject as string;
    const now = await this.#lookUp(typeof about === "object" ? { ...about, by: "own", key } : about, before.received);
    const identity = ({ proposal, ruling, item }: Target): string =>
      [
        proposal.commandDigest,
        proposal.sandboxed,
        proposal.permissions.trustMode,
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

  #ask(target: Target): Promise<Decision> {
    const { asker, judge, sightings, reporter } = this.#parts;
    const parts = { asker, sightings, approved: target.session.approved, sanitizer: reporter.sanitizer };
    return askAbout(parts, { ...target, bySite: judge.effectOf(target) === "fetches" }, this.#options);
  }

  /** One attempt, with its own two records and its own permit. */
  async #carryOut(target: Target, answer: Decision | undefined): Promise<object> {
    const { id, host, judge, reporter, degrade } = this.#parts;
    const { session, request, ruling } = target;
    const callId = randomUUID();
    const permit = Permit.issue(
      ruling,
      answer,
      this.#recordDecision(callId, request, ruling, answer),
      session.connection,
    );
    if (!permit && this.#options.signal?.aborted) throw abortedError();
    if (!permit) throw denial(id, request.subject ?? request.method, ruling, decide(ruling, answer), host);

    const { connector, proposal } = session;
    const sent = { request, connector, maxOutputBytes: proposal.entry.maxOutputBytes, at: Date.now() };
    const startedAt = performance.now();
    try {
      const raw = await judge.withFlowTracking(target, () => this.#withFiles(callId, target, permit));
      const presented = presentResult(this.#withPagesConfined(raw, proposal), reporter.sanitizer, sent);
      const failed = FROM_HOST[request.method].mask === "result" && (presented.result as ToolResult).isError;
      this.#recordOutcome(callId, request, startedAt, failed ? "tool_error" : "ok", presented);
      judge.noteAddresses(target, presented.result);
      return presented.result;
    } catch (thrown) {
      const error = presentFailure(thrown, reporter.sanitizer, sent);
      this.#recordOutcome(callId, request, startedAt, error.code);
      judge.noteAddresses(target, [error.message, error.rpcError]);
      if (error.code === "session_expired" || isLoginFailure(error.code)) degrade(session, error);
      throw error;
    }
  }

  #withPagesConfined(answer: object, proposal: PageOwner): object {
    const { id, reporter } = this.#parts;
    const cut = new Set<string>();
    const confined = withGrantedNetwork(answer, proposal, (grant) => cut.add(grant));
    const [grant] = [...cut].filter((each) => reporter.canName(each));
    if (grant) reporter.notice(pageCutOff(id, grant, proposal));
    return confined;
  }

  async #withFiles(callId: string, target: Target, permit: Permit): Promise<object> {
    const { session, request } = target;
    const files = session.connector.files?.();
    if (!files) return this.#send(target, permit);
    await files.begin(callId, FROM_HOST[request.method].record === "call" ? `${request.subject}` : request.method);
    try {
      // Hiding a new secret may have taken a while.
      session.approved.check();
      return await this.#send(target, permit);
    } finally {
      await files.end(callId);
    }
  }

  async #send({ session, request, item }: Target, permit: Permit): Promise<object> {
    const { abilities, reporter } = this.#parts;
    const { onProgress, logLevel, signal } = this.#options;
    if (
      logLevel &&
      logLevel !== "any" &&
      request.method !== "logging/setLevel" &&
      session.connection.lacksLogLevel(logLevel)
    ) {
      const setting = { method: "logging/setLevel", arguments: { level: logLevel } } as const;
      // A server that will not take a level still has the call to answer.
      await new Call({ ...this.#parts, session: () => session }, setting, { signal }).run().catch(() => {});
    }
    const relay = ({ progress, total, message }: Progress): void =>
      onProgress?.({
        progress,
        ...(total !== undefined && { total }),
        ...(message && { message: reporter.sanitizer.diagnostic(message) }),
      });
    const tool = request.method === "tools/call" ? (item?.definition as ToolDefinition) : undefined;
    const able = this.#options.able ?? abilitiesIn(this.#options, abilities);
    return session.connection.send(permit, this.#options, { tool, able, onProgress: onProgress && relay });
  }

  #refuse(request: HostRequest, rule: string, why: GateError): GateError {
    this.#recordDecision(randomUUID(), request, { verdict: "deny", rule });
    return why;
  }

  #recordDecision(callId: string, request: HostRequest, ruling: Ruling, answer?: Decision): Receipt<DecisionEvent> {
    const { reporter, host } = this.#parts;
    const { allowed, by } = decide(ruling, answer);
    const decision = allowed ? "allow" : "deny";
    return reporter.recordOrThrow({
      type: FROM_HOST[request.method].record,
      method: request.method,
      subject: request.subject,
      arguments: request.arguments,
      meta: request.meta,
      task: request.task,
      callId,
      host: host.name,
      decision,
      rule: ruling.rule,
      by,
    });
  }

  #recordOutcome(
    callId: string,
    { method, subject }: HostRequest,
    startedAt: number,
    outcome: string,
    presented?: Presented,
  ): void {
    const isCall = FROM_HOST[method].record === "call";
    this.#parts.reporter.recordIfAble({
      type: "outcome",
      callId,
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
    const copy = snapshotOf(args ?? {});
    if (isRecord(copy)) return copy;
  } catch {
    // Cyclic, too deep or not JSON: the same answer as for any other wrong value.
  }
  throw new GateError("invalid_arguments", "Arguments must be a JSON object.", 'Pass an object such as {"path": "a"}.');
}
