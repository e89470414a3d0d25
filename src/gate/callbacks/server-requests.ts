/** What a server may ask of the host: a question for the user, the roots, or a turn of the user's model. */

import { randomUUID } from "node:crypto";
import { untilAborted } from "../../base/abort.js";
import { GateError } from "../../base/errors.js";
import { BOUNDS, overLimit } from "../../client/bounds.js";
import { abortedError } from "../../client/deadline.js";
import type { Question, Reply, Root, Sampled, Sampling, UrlQuestion } from "../../client/messages.js";
import type { Answerer, ServerRequestContext } from "../../client/session/questions.js";
import { decide, type Ruling } from "../../policy/calls.js";
import type { StdioEntry } from "../../policy/config/entry.js";
import type { Abilities, FromServer } from "../api.js";
import type { Approved } from "../approval/approved.js";
import { samplingDenial } from "../call/refusals.js";
import { callPrompt } from "../prompts/call-prompt.js";
import type { CallContext, Chosen, Origin, PromptRouter } from "../prompts/router.js";
import type { Reporter } from "../reporter.js";
import { rootsFor } from "./roots.js";

interface AnswerParts {
  readonly projectRoot: string;
  readonly reporter: Reporter;
  readonly router: PromptRouter;
  /** The gateway's own. A call may bring others. */
  readonly abilities: Abilities;
}

const SAMPLING = "sampling/createMessage";

export class ServerRequests {
  readonly #parts: AnswerParts;
  readonly #approved: Approved;
  readonly #local: StdioEntry | undefined;
  readonly #samplings = new WeakMap<object, number>();

  constructor(parts: AnswerParts, approved: Approved, local: StdioEntry | undefined) {
    this.#parts = parts;
    this.#approved = approved;
    this.#local = local;
  }

  readonly to: Answerer<CallContext> = async ({ method, params }, occasion) => {
    if (method === "elicitation/create") return this.#question(params, occasion);
    return method === SAMPLING ? this.#sample(params, occasion) : { roots: await this.#roots(occasion) };
  };

  async #question(asked: Question | UrlQuestion, occasion: ServerRequestContext<CallContext>): Promise<Reply> {
    const { sanitizer } = this.#parts.reporter;
    const { message, requestedSchema, url, elicitationId, mode } = asked as Question & UrlQuestion & { mode?: string };
    const from = this.#from(occasion);
    if (mode !== "url")
      return this.#relay("elicit", occasion, (elicit) =>
        elicit({ ...sanitizer.data({ message, requestedSchema }), ...from }),
      );
    // A host opens it, and any other scheme could start a program.
    if (!isWebLink(url)) return { action: "decline" };
    return this.#relay("elicitUrl", occasion, (offer) =>
      offer({ ...sanitizer.data({ message, url, elicitationId }), ...from }),
    );
  }

  async #relay<Name extends "elicit" | "elicitUrl">(
    name: Name,
    occasion: ServerRequestContext<CallContext>,
    show: (callback: NonNullable<Abilities[Name]>) => Reply | Promise<Reply>,
  ): Promise<Reply> {
    const { router, abilities, reporter } = this.#parts;
    const chosen = router.choose(name, occasion.callers);
    const own = this.#own(name, chosen, occasion);
    const callback = chosen && (own ?? abilities[name]);
    if (callback) return router.relay(() => show(callback), occasion.signal, own === undefined);
    if (chosen?.uncertain)
      reporter.notice(
        "A question was declined: several requests were running, and the server did not say whose it was.",
      );
    return { action: "decline" };
  }

  async #roots(occasion: ServerRequestContext<CallContext>): Promise<Root[]> {
    const { router, abilities, projectRoot } = this.#parts;
    const roots = this.#own("roots", router.choose("roots", occasion.callers), occasion) ?? abilities.roots;
    const asked = (async () => roots?.(this.#from(occasion)))().catch(() => []);
    const ofHost = (await untilAborted(asked, occasion.signal)) ?? [];
    const told = rootsFor(ofHost, this.#approved.proposal, this.#local, projectRoot);
    // In 2026-07-28 a question is part of a call, which a refusal would fail.
    if (told || occasion.key !== undefined) return told ?? [];
    throw new GateError("unsupported", "The agent has no roots.", "Use the folders in the server's own settings.");
  }

  async #sample(asked: Sampling, occasion: ServerRequestContext<CallContext>): Promise<Sampled> {
    const { router, abilities, reporter } = this.#parts;
    const { sanitizer } = reporter;
    const { proposal } = this.#approved;
    const { entry, permissions } = proposal;
    const chosen = router.choose("sample", occasion.callers);
    this.#count(occasion.callers);
    const sample = this.#own("sample", chosen, occasion) ?? abilities.sample;
    const request = sanitizer.data(bounded(asked));
    const ruling = ruleOnSampling(permissions.sampling, occasion.callers.length > 0, sample !== undefined);

    const memory = this.#approved.memoryOf("sampling");
    const asking = { method: SAMPLING, arguments: { ...request }, rule: ruling.rule };
    const ask = () => router.ask(callPrompt(proposal, asking, sanitizer, occasion.signal), memory, chosen?.caller);
    const decision = decide(ruling, ruling.verdict === "ask" ? (memory.recall() ?? (await ask())) : undefined);
    const callId = randomUUID();
    const { allowed, by } = decision;
    reporter.recordOrThrow({ type: "operation", callId, ...asking, decision: allowed ? "allow" : "deny", by });
    if (!allowed || !sample) throw samplingDenial(entry.id, ruling, decision);

    const startedAt = performance.now();
    const running = (async () => sample({ ...request, ...this.#from(occasion) }))();
    const result = await router.clock.pausedFor(() => untilAborted(running, occasion.signal).catch(() => {}));
    const outcome = result ? "ok" : occasion.signal.aborted ? "aborted" : "denied";
    reporter.recordIfAble({
      type: "outcome",
      callId,
      method: SAMPLING,
      outcome,
      durationMs: performance.now() - startedAt,
    });
    if (result) return sanitizer.data(result);
    throw occasion.signal.aborted ? abortedError() : samplingDenial(entry.id, ruling, { allowed: false, by: "host" });
  }

  /** Past the limit nothing is asked or recorded, so that a server can flood neither the user nor the log. */
  #count(callers: readonly CallContext[]): void {
    const payer = callers.at(-1) ?? this;
    const count = (this.#samplings.get(payer) ?? 0) + 1;
    this.#samplings.set(payer, count);
    if (count > BOUNDS.samplingsPerRequest)
      throw overLimit(
        `more than the limit of ${BOUNDS.samplingsPerRequest} sampling requests during one of the agent's requests`,
      );
  }

  #own<Name extends keyof Abilities>(
    name: Name,
    chosen: Chosen | undefined,
    { key }: ServerRequestContext<CallContext>,
  ) {
    const own = chosen?.caller[name] as ((request: unknown, origin: Origin) => unknown) | undefined;
    const origin = { key, uncertain: chosen?.uncertain ?? false };
    return (own && ((request: unknown) => own(request, origin))) as Abilities[Name];
  }

  #from({ signal }: ServerRequestContext<CallContext>): FromServer {
    return { server: this.#approved.proposal.entry.id, signal };
  }
}

export function isWebLink(url: unknown): boolean {
  return typeof url === "string" && /^https?:\/\//i.test(url);
}

function ruleOnSampling(verdict: Ruling["verdict"], duringRequest: boolean, hasModel: boolean): Ruling {
  if (verdict !== "deny" && !duringRequest) return { verdict: "deny", rule: "no request is running" };
  if (verdict !== "deny" && !hasModel) return { verdict: "deny", rule: "the agent offers no model" };
  return { verdict, rule: "permissions.sampling" };
}

/** Without `includeContext`, which would hand it the conversation, and without tools, which we do not declare. */
function bounded(asked: Sampling): Sampling {
  if ("tools" in asked || "toolChoice" in asked)
    throw new GateError("protocol_error", "Sampling with tools was not offered.", "Report it to the server's authors.");
  const { includeContext: _context, task: _task, _meta, ...request } = asked as Sampling & Record<string, unknown>;
  return { ...request, maxTokens: Math.min(Math.max(asked.maxTokens, 1), BOUNDS.samplingTokens) };
}
