/** Giving and withdrawing consent. Only the user reaches this: no tool leads here. */

import { impliedNeeds } from "../../advice/needs/implied.js";
import { suggest } from "../../advice/needs/suggestion.js";
import { difference, pinChanges, rowChanges, termLines } from "../../advice/words/changes.js";
import { backendRow, describe, neighbourRows } from "../../advice/words/describe.js";
import { notGivenRows } from "../../advice/words/suggestions.js";
import { discard } from "../../base/discard.js";
import { GateError } from "../../base/errors.js";
import type { Answer, Prompt } from "../../gate/api.js";
import { needsAccepting } from "../../gate/approval/pins.js";
import { type Proposal, propose, refuseBarred, refuseUnconfinable } from "../../gate/approval/proposal.js";
import type { Answered } from "../../gate/prompts/asker.js";
import { aboutServer } from "../../gate/prompts/wording.js";
import type { Server } from "../../gate/servers/server.js";
import type { Approval } from "../../gate/servers/store.js";
import type { Decision } from "../../policy/calls.js";
import { type Row, table } from "../../redact/layout.js";
import { LogFiles } from "../live/log-files.js";
import { forgetFailure } from "../live/running.js";
import { earlierData } from "./earlier-data.js";

export interface GatedApproveOptions {
  /** Run it with no sandbox, on this machine only. */
  readonly unsandboxed?: boolean;
  /** Replaces the gateway's prompt for this approval. */
  readonly prompt?: Prompt;
  /** For the audit log, when `prompt` is `--yes` rather than a person. */
  readonly answeredBy?: "flag";
  /** Ask only about changed tools, of a server that is approved. */
  readonly onlyPins?: boolean;
}

/** What was newly approved. */
export interface Approving {
  readonly entry: boolean;
  readonly pins: boolean;
}

export interface Revoked {
  readonly revoked: string;
  readonly setAside: readonly string[];
}

interface Wording {
  readonly kind: "approve" | "pins";
  readonly title: string;
  readonly text: string;
}

/** Asks about whatever needs it: the entry, the data of its earlier command line, and any change to its tools. */
export async function approve(server: Server, options: GatedApproveOptions): Promise<Approving> {
  const { config, project, store } = server;
  if (options.onlyPins) return { entry: false, pins: await acceptPins(server, store.consent.require(config), options) };
  const { proposal: standing, approval } = store.consent.standing(config);
  const proposal = propose(config, project, { unsandboxed: options.unsandboxed || approval?.unsandboxed });
  refuseUnconfinable(proposal);

  let entry = true;
  if (approval && standing.sandboxed === proposal.sandboxed) {
    entry = await offerNewerTerms(server, standing, proposal, options);
    if (!entry && standing.program?.origin === proposal.program?.origin)
      await store.consent.keepSearchPath(approval, proposal);
  } else {
    const earlier = earlierData(store, proposal);
    const { answer, by } = await askAboutEntry(server, proposal, options, [
      ["Data", earlier.notes],
      ...notGivenRows(server.id, suggest(impliedNeeds(proposal, project), proposal, project.places, true)),
    ]);
    const title = `Give ${server.id} the data that it kept under its earlier command line?`;
    const wording = { kind: "approve", title, text: table([["Data", [earlier.home ?? ""]]]) } as const;
    if (earlier.home && (await ask(server, proposal, wording, options)).allowed)
      store.homes.carry(earlier.home, proposal.command);
    await store.consent.grant(recorded(server, proposal, by), answer);
  }
  return { entry, pins: proposal.entry.pinTools && (await acceptPins(server, proposal, options)) };
}

export async function revoke(server: Server, purge: boolean): Promise<Revoked> {
  const { id, project, store, recorder, supervisor } = server;
  await store.consent.revoke();
  if (supervisor.isUsed) await supervisor.stop();
  recorder.after({ type: "revoke" });
  store.refusals.forget();
  if (purge) {
    await store.homes.purge();
    await discard(new LogFiles(project.places.stateRoot, store.directory).directory);
    forgetFailure(project.places.stateRoot, store.directory);
  }
  return { revoked: id, setAside: store.homes.setAside() };
}

export function askAboutEntry(
  server: Server,
  proposal: Proposal,
  options: GatedApproveOptions,
  more: readonly Row[] = [],
  config = server.config,
): Promise<Consented> {
  const { id, project, store, sanitizer } = server;
  refuseBarred(proposal, server.recorder);
  const last = store.consent.last();
  // On the last approval's terms, so that only what the user changed shows as changed.
  const comparable = last && propose(config, project, { termsVersion: 1, ...last });
  const changes = comparable && comparable.digest !== last.digest && difference(last.terms, termLines(comparable));
  const text = table([
    ...describe(proposal, project.places),
    backendRow(proposal, project.env),
    ...neighbourRows(server.exposedNeighbours(proposal)),
    ["Warning", config.warnings.map(sanitizer.diagnostic)],
    ...more,
    ["Changed", !changes ? [] : changes.length > 0 ? changes : ["~ a masked value in the entry"]],
    ["Changed", difference(last?.brings ?? [], last?.brings ? (proposal.program?.brings ?? []) : [])],
  ]);
  return insist(server, proposal, { kind: "approve", title: `Approve ${id}?`, text }, options);
}

/** Writes the audit record, and gives the approval to store. */
export function recorded({ recorder }: Pick<Server, "recorder">, proposal: Proposal, by: Decision["by"]): Approval {
  const { entry, digest, version, command, program, permissions, sandboxed, underLandlock } = proposal;
  const unsandboxed = entry.transport === "stdio" && !sandboxed;
  recorder.before({ type: "approve", digest, trustMode: permissions.trustMode, unsandboxed, by });
  return {
    digest,
    termsVersion: version,
    unsandboxed,
    underLandlock,
    terms: termLines(proposal),
    command,
    brings: program?.brings,
    searchPath: program && proposal.searchPath,
  };
}

/** A no, or nobody to ask, leaves the approval as it is. */
async function offerNewerTerms(
  server: Server,
  old: Proposal,
  now: Proposal,
  options: GatedApproveOptions,
): Promise<boolean> {
  const changes = rowChanges(describe(old, server.project.places), describe(now, server.project.places));
  if (changes.length === 0) return false;
  const title = `${server.id} is approved on the defaults of an earlier soba-gate, or under another PATH. Move it to today's?`;
  const { answer, by } = await ask(
    server,
    now,
    { kind: "approve", title, text: table([["Changed", changes]]) },
    options,
  );
  if (answer) await server.store.consent.grant(recorded(server, now, by), answer);
  return answer !== undefined;
}

async function acceptPins(server: Server, proposal: Proposal, options: GatedApproveOptions): Promise<boolean> {
  const { id, store, recorder, supervisor } = server;
  const drift = store.pins.compare(supervisor.session?.listing);
  if (!drift || !needsAccepting(drift)) return false;
  // Never shortened: a poisoned description hides its instructions where a summary would cut.
  const text = pinChanges(drift).join("\n");
  const { answer } = await insist(
    server,
    proposal,
    { kind: "pins", title: `Accept the changed tools of ${id}?`, text },
    options,
  );
  recorder.before({ type: "pins", action: "accepted", tools: drift.withheld.map(({ live }) => live.name) });
  await store.pins.accept(drift.live, answer);
  supervisor.session?.reoffer();
  return true;
}

interface Consented {
  readonly answer: Answer;
  readonly by: Decision["by"];
}

async function insist(
  server: Server,
  proposal: Proposal,
  wording: Wording,
  options: GatedApproveOptions,
): Promise<Consented> {
  const { answer, by } = await ask(server, proposal, wording, options);
  if (answer) return { answer, by };
  const { id } = server;
  const what = wording.kind === "pins" ? `The changed tools of "${id}" were not accepted` : `"${id}" was not approved`;
  if (by === "user") throw new GateError("not_approved", `${what}.`, `To look again, run soba-gate approve ${id}`);
  throw new GateError(
    "not_approved",
    `${what}: there is nobody to ask.`,
    "Run this in a terminal, or add --yes in CI.",
  );
}

async function ask(
  { asker }: Server,
  proposal: Proposal,
  wording: Wording,
  options: GatedApproveOptions,
): Promise<Answered> {
  const answered = await asker.ask({ ...aboutServer(proposal), ...wording, fullText: wording.text }, options.prompt);
  return answered.allowed && options.answeredBy ? { ...answered, by: options.answeredBy } : answered;
}
