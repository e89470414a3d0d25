/** Giving and withdrawing consent. Only the user reaches this: no tool leads here. */
import { GateError } from "../errors.js";
import type { Answer, Prompt, PromptRequest } from "./api.js";
import type { Decision } from "./asker.js";
import { assess, refuseUnconfinable } from "./assessment.js";
import { pinChanges, termChanges, termLines } from "./changes.js";
import { recordAfterwards } from "./context.js";
import { describe, table } from "./describe.js";
import { needsAccepting } from "./pinning.js";
import { aboutServer } from "./prompts.js";
import { type Approved, asApproved } from "./route.js";
import type { Server } from "./server.js";

export interface ApproveOptions {
  /** Run it with no sandbox, on this machine only. */
  readonly unsandboxed?: boolean;
  /** Replaces the gateway's prompt for this approval. */
  readonly prompt?: Prompt;
}

export interface GatedApproveOptions extends ApproveOptions {
  /** For the audit log, when `prompt` is `--yes` rather than a person. */
  readonly answeredBy?: "flag";
}

export interface Approving {
  readonly entry: boolean;
  readonly pins: boolean;
}

/** Asks about whatever needs it: the entry, then any change to its tools. Returns what was newly approved. */
export async function approve(server: Server, options: GatedApproveOptions): Promise<Approving> {
  const assessment = assess(server.config, server.context);
  const local = assessment.entry.transport === "stdio";
  const standing = server.consent.of(assessment);
  const unsandboxed = local && (options.unsandboxed || standing?.unsandboxed === true);
  if (!unsandboxed) refuseUnconfinable(assessment);
  const subject = asApproved(assessment, unsandboxed);

  const entry = standing?.unsandboxed !== unsandboxed;
  if (entry) await recordApproval(server, subject, await askAboutEntry(server, subject, options));
  return { entry, pins: subject.entry.pinTools && (await acceptPins(server, subject, options)) };
}

export interface Consented {
  readonly answer: Answer;
  readonly by: Decision["by"];
}

export async function askAboutEntry(
  server: Server,
  subject: Approved,
  options: GatedApproveOptions,
): Promise<Consented> {
  const last = server.consent.last();
  const changes = last && last.digest !== subject.digest ? termChanges(last.terms, termLines(subject.terms)) : [];
  const text = table([...describe(subject, server.context), ["Changed", changes]]);
  return ask(server, subject, { kind: "approve", title: `Approve ${server.id}?`, text }, options);
}

export async function recordApproval(server: Server, subject: Approved, { answer, by }: Consented): Promise<void> {
  const { entry, digest, terms, permissions, sandboxed } = subject;
  const unsandboxed = entry.transport === "stdio" && !sandboxed;
  server.context.audit.append({
    type: "approve",
    server: server.id,
    digest,
    trustMode: permissions.trustMode,
    unsandboxed,
    by,
  });
  await server.consent.grant({ digest, unsandboxed, terms: termLines(terms) }, answer);
}

export async function revoke(server: Server): Promise<void> {
  await server.consent.revoke();
  recordAfterwards(server.context, { type: "revoke", server: server.id });
  if (server.state !== "idle") await server.stop();
  await server.records.removeHomes();
}

async function acceptPins(server: Server, subject: Approved, options: GatedApproveOptions): Promise<boolean> {
  const drift = server.pins.compare(server.running?.listing);
  if (!drift || !needsAccepting(drift)) return false;
  // Never shortened: a poisoned description hides its instructions where a summary would cut.
  const text = pinChanges(drift).join("\n");
  const title = `Accept the changed tools of ${server.id}?`;
  const { answer } = await ask(server, subject, { kind: "pins", title, text }, options);
  const tools = drift.withheld.map(({ live }) => live.name);
  server.context.audit.append({ type: "pins", server: server.id, action: "accepted", tools });
  await server.pins.accept(drift.live, answer);
  server.reoffer();
  return true;
}

async function ask(
  { id, context }: Server,
  subject: Approved,
  wording: { kind: "approve" | "pins"; title: string; text: string },
  options: GatedApproveOptions,
): Promise<Consented> {
  const request: PromptRequest = {
    ...aboutServer(subject, new AbortController().signal),
    ...wording,
    fullText: wording.text,
  };
  const { answer, by } = await context.asker.ask(request, options.prompt);
  if (answer) return { answer, by: options.answeredBy ?? by };
  const what = wording.kind === "pins" ? `The changed tools of "${id}" were not accepted` : `"${id}" was not approved`;
  if (by === "user") throw new GateError("not_approved", `${what}.`, `To look again, run soba-gate approve ${id}`);
  throw new GateError(
    "not_approved",
    `${what}: there is nobody to ask.`,
    "Run this in a terminal, or add --yes in CI.",
  );
}
