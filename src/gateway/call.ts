/** The call path: look up, decide, ask, record, send, redact, bound, record the outcome. */
import { randomUUID } from "node:crypto";
import { abortedError } from "../client/deadline.js";
import type { Progress, ToolResult } from "../client/messages.js";
import { type BoundedResult, boundResult, redactAndBound } from "../client/output.js";
import { isRecord } from "../config/values.js";
import { asGateError, exitCodeOf, GateError } from "../errors.js";
import { type Permit, permit, type ToolCall } from "../policy/calls.js";
import { digestOf } from "../policy/digest.js";
import { cutToBytes } from "../redact/cut.js";
import type { CallOptions, ToolReference } from "./api.js";
import { type Decision, untilAborted } from "./asker.js";
import { recordAfterwards } from "./context.js";
import { diagnostic, publicError } from "./diagnostics.js";
import type { OfferedTool } from "./offer.js";
import { callPrompt } from "./prompts.js";
import type { Running, Server } from "./server.js";
import { withAdvice } from "./start.js";

export interface GatedCallOptions extends CallOptions {
  /** Who has already said yes to this call's prompt: `--yes`, or a host that does its own asking. */
  readonly answeredBy?: "flag" | "host";
}

/** Gives the server's session, started if need be, under an approval that still holds. */
export type Acquire = () => Promise<Running>;

interface Attempt {
  readonly server: Server;
  readonly acquire: Acquire;
  readonly options: GatedCallOptions;
  readonly callId: string;
  readonly arguments: ToolCall["arguments"];
}

interface Target {
  readonly running: Running;
  readonly tool: OfferedTool;
}

const BY_POLICY: Decision = { allowed: false, by: "policy" };

export async function callTool(
  server: Server,
  acquire: Acquire,
  reference: ToolReference,
  args: unknown,
  options: GatedCallOptions,
): Promise<ToolResult> {
  const attempt: Attempt = { server, acquire, options, callId: randomUUID(), arguments: snapshot(args) };
  server.calls.push(options);
  try {
    let target = await lookUp(attempt, reference);
    const { ruling, definition } = target.tool;

    let decision = BY_POLICY;
    if (ruling.verdict === "ask") {
      decision = await ask(attempt, target);
      // The user may have taken minutes, in which the approval or the tool may have changed.
      if (decision.allowed) target = await lookUpAgain(attempt, target);
    }

    const permitted = permit(ruling, { tool: definition.name, arguments: attempt.arguments }, decision.allowed);
    record(attempt, definition.name, permitted !== undefined, ruling.rule, decision.by);
    if (!permitted) throw options.signal?.aborted ? abortedError() : denial(server.id, target.tool, decision);
    return await send(attempt, target, permitted);
  } finally {
    server.calls.splice(server.calls.indexOf(options), 1);
  }
}

/** A private copy, so that what is shown, what is recorded and what is sent cannot differ. */
function snapshot(args: unknown): ToolCall["arguments"] {
  try {
    const copy: unknown = JSON.parse(JSON.stringify(args ?? {}));
    if (isRecord(copy)) return copy;
  } catch {
    // Cyclic, too deep or not JSON: the same answer as for any other wrong value.
  }
  throw new GateError("invalid_arguments", "Arguments must be a JSON object.", 'Pass an object such as {"path": "a"}.');
}

async function lookUp(attempt: Attempt, reference: ToolReference): Promise<Target> {
  const { server, options } = attempt;
  const wanted = typeof reference === "string" ? reference : reference.tool;
  let running: Running | undefined;
  try {
    const mayWait = !server.running || server.running.relisting;
    running = await (options.signal && mayWait ? untilAborted(attempt.acquire(), options.signal) : attempt.acquire());
  } catch (error) {
    if (asGateError(error).code === "not_approved") record(attempt, wanted, false, "not approved", "policy");
    throw error;
  }
  if (!running || options.signal?.aborted) throw abortedError();
  // Its pins may have been accepted in another terminal.
  if (running.offer.find(reference)?.withheld) server.reoffer();
  const tool = running.offer.find(reference);
  if (!tool) throw running.offer.unknown(reference);
  if (tool.withheld && tool.ruling.verdict !== "deny") throw withhold(attempt, tool);
  return { running, tool };
}

async function lookUpAgain(attempt: Attempt, before: Target): Promise<Target> {
  const now = await lookUp(attempt, { server: attempt.server.id, tool: before.tool.definition.name });
  const identity = ({ running, tool }: Target): string => digestOf([running.approved.digest, tool.definition]);
  if (now.tool === before.tool || identity(now) === identity(before)) return now;
  record(attempt, now.tool.definition.name, false, "changed during the call", "policy");
  throw new GateError("tool_changed", "The tool or its server changed while the call waited.", "Call it again.");
}

async function ask({ server, options, arguments: args }: Attempt, { running, tool }: Target): Promise<Decision> {
  if (options.answeredBy) return { allowed: true, by: options.answeredBy };
  // The definition is part of the question, so a remembered answer dies with any change to it.
  const question = `call ${tool.definition.name} ${digestOf(tool.definition)}`;
  const memory = server.consent.memoryOf(question, running.approved);
  const { asker, redactor } = server.context;
  return (
    memory.recall() ??
    asker.ask(callPrompt(running.approved, tool, args, redactor, options.signal), options.prompt, memory)
  );
}

function record(attempt: Attempt, tool: string, allowed: boolean, rule: string, by: Decision["by"]): void {
  const { server, callId, arguments: args } = attempt;
  const decision = allowed ? "allow" : "deny";
  server.context.audit.append({ type: "call", server: server.id, callId, tool, arguments: args, decision, rule, by });
}

async function send(attempt: Attempt, target: Target, permitted: Permit): Promise<ToolResult> {
  const { server, callId } = attempt;
  const sentAt = Date.now();
  const startedAt = performance.now();
  const recordOutcome = (outcome: string, resultBytes?: number, truncated?: boolean): void => {
    const durationMs = performance.now() - startedAt;
    recordAfterwards(server.context, {
      type: "outcome",
      server: server.id,
      callId,
      tool: permitted.tool,
      outcome,
      durationMs,
      resultBytes,
      truncated,
    });
  };
  try {
    const raw = await deliver(attempt, target, permitted);
    const { result, originalBytes, truncated } = present(raw, server, target.running, sentAt);
    recordOutcome(result.isError ? "tool_error" : "ok", originalBytes, truncated);
    return result;
  } catch (thrown) {
    const { route, approved } = target.running;
    const { code, message, hint } = publicError(
      server.context.redactor,
      withAdvice(asGateError(thrown), route, sentAt),
    );
    recordOutcome(code);
    if (exitCodeOf(code) === 4) server.degrade(target.running, thrown);
    throw new GateError(code, cutToBytes(message, Math.max(approved.entry.maxOutputBytes, 200)), hint);
  }
}

/** Only an expired session is retried: there the server has said that it did not run the call. */
async function deliver(attempt: Attempt, target: Target, permitted: Permit): Promise<ToolResult> {
  const { signal, onProgress } = attempt.options;
  const { redactor } = attempt.server.context;
  const relay = ({ progress, total, message }: Progress): void =>
    onProgress?.({
      progress,
      ...(total !== undefined && { total }),
      ...(message && { message: diagnostic(redactor, message) }),
    });
  const request = { signal, onProgress: onProgress && relay };
  try {
    return await target.running.connection.call(permitted, target.tool.definition, request);
  } catch (error) {
    if (asGateError(error).code !== "session_expired") throw error;
    attempt.server.degrade(target.running, error);
    const { running, tool } = await lookUpAgain(attempt, target);
    return running.connection.call(permitted, tool.definition, request);
  }
}

/** A failed result is a diagnostic. A successful one is the user's data, and loses only known credentials. */
function present(raw: ToolResult, { context }: Server, { approved, route }: Running, sentAt: number): BoundedResult {
  const { maxOutputBytes } = approved.entry;
  const { redactor } = context;
  if (!raw.isError) return redactAndBound(raw, maxOutputBytes, (result) => redactor.knownValue(result));
  const bounded = redactAndBound(raw, maxOutputBytes, (result) => redactor.value(result) as ToolResult);
  const { content } = bounded.result;
  const text = content
    .slice(0, 10)
    .map((block) => (block.type === "text" ? block.text.slice(0, 4_000) : ""))
    .join("\n");
  const advice = bounded.truncated ? undefined : route.advise?.(text, sentAt);
  if (!advice) return bounded;
  const note = { type: "text", text: `soba-gate: ${diagnostic(redactor, advice)}` } as const;
  return boundResult({ ...bounded.result, content: [...content, note] }, maxOutputBytes);
}

function withhold(attempt: Attempt, { definition }: OfferedTool): GateError {
  const { id } = attempt.server;
  record(attempt, definition.name, false, "pins", "policy");
  const cause = `"${definition.name}" is withheld: it is new or has changed since the tools of "${id}" were pinned.`;
  return new GateError("tool_changed", cause, `Review the change: soba-gate approve ${id}`);
}

function denial(id: string, { definition, ruling }: OfferedTool, { by }: Decision): GateError {
  const subject = `"${definition.name}" on "${id}"`;
  if (by === "user") return new GateError("denied", `The user denied ${subject}.`, "Do not repeat it unless they ask.");
  if (by === "policy") {
    return new GateError(
      "denied",
      `${subject} is denied by ${ruling.rule}.`,
      `To see the rules, run soba-gate explain ${id}`,
    );
  }
  return new GateError(
    "denied",
    `${subject} needs an answer (${ruling.rule}), and there is nobody to ask.`,
    'Call it from a terminal or a host that can ask, or set it to "allow" in "permissions.tools".',
  );
}
