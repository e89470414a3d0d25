/** What `approve` shows and asks, and what `revoke` clears away. The core's `Granting` records and stores each answer. */

import { join } from "node:path";
import { impliedGrants } from "../../advice/needs/implied.js";
import type { Refusals } from "../../advice/needs/refusals.js";
import { difference, pinChanges, rowChanges } from "../../advice/words/changes.js";
import { backendRow, describe, neighbourRows } from "../../advice/words/describe.js";
import { notGivenRows } from "../../advice/words/suggestions.js";
import { discard } from "../../base/discard.js";
import { attempt } from "../../base/errors.js";
import { flowsToAccept } from "../../gate/approval/flow-settings.js";
import type { Asking, Yes } from "../../gate/approval/granting.js";
import { needsAccepting } from "../../gate/approval/pins.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { propose, refuseUnconfinable } from "../../gate/approval/proposal.js";
import { termLines } from "../../gate/approval/terms.js";
import type { ServerWith } from "../../gate/servers/server.js";
import { acceptLock, installableOf, lockQuestion } from "../../install/following-lock.js";
import type { Row } from "../../redact/layout.js";
import { table } from "../../redact/layout.js";
import { discardCopies } from "../../sandbox/inside/outputs.js";
import { UNDO_DIRECTORY } from "../../sandbox/undo/journal.js";
import { LogFiles } from "../live/log-files.js";
import { forgetFailure } from "../live/running.js";
import { earlierData } from "./earlier-data.js";
import { changedToolRows } from "./tool-review.js";

export interface ApproveOptions extends Asking {
  /** Run it with no sandbox, on this machine only. */
  readonly unsandboxed?: boolean;
  /** Ask only about changed tools, of a server that is approved. */
  readonly onlyPins?: boolean;
  /** The user was not shown the project's `flows`, so this yes does not accept it. */
  readonly leavesFlows?: boolean;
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

export type Describable = ServerWith<"config" | "project" | "approvals" | "granting" | "sanitizer" | "neighboursOf">;

/** Asks about whatever needs it: the entry, the data of its earlier command line, its lock, and any change to its tools. */
export async function approve(
  server: Describable & ServerWith<"id" | "homes" | "pins" | "effects" | "supervisor">,
  options: ApproveOptions,
): Promise<Approving> {
  const { config, project, approvals, granting, homes } = server;
  if (options.onlyPins)
    return { entry: false, pins: await acceptPins(server, approvals.require(config).proposal, options) };
  const { proposal: approved, approval } = approvals.statusOf(config);
  const flows = options.leavesFlows ? approvals.last(config)?.flows : flowsToAccept(config, project);
  const proposal = propose(config, project, { unsandboxed: options.unsandboxed || approval?.unsandboxed, flows });
  refuseUnconfinable(proposal);

  let entry = true;
  if (approval && approved.sandboxed === proposal.sandboxed) {
    entry = await offerWhatIsWithheld(server, approved, proposal, options);
    if (!entry && approved.program?.origin === proposal.program?.origin)
      await approvals.keepSearchPath(approval, proposal);
    if (!entry) await approvals.keepStricterFlows({ proposal: approved, approval }, config);
  } else {
    const earlier = earlierData(homes, approvals.last(config), proposal);
    const yes = await askAboutEntry(server, proposal, options, [
      ["Data", earlier.notes],
      ...notGivenRows(config.id, impliedGrants(proposal, project), project.spelling),
    ]);
    const title = `Give ${config.id} the data that it kept under its earlier command line?`;
    const wording = { kind: "approve", title, text: table([["Data", [earlier.home ?? ""]]]) } as const;
    if (earlier.home && (await granting.ask(proposal, wording, options)).allowed)
      homes.carry(earlier.home, proposal.commandDigest);
    await granting.approve(proposal, yes);
  }
  const followsLock = await offerLock(server, proposal, options);
  return {
    entry: entry || followsLock,
    pins: proposal.entry.pinTools && (await acceptPins(server, proposal, options)),
  };
}

export async function revoke(
  {
    id,
    project,
    directory,
    granting,
    homes,
    supervisor,
  }: ServerWith<"id" | "project" | "directory" | "granting" | "homes" | "supervisor">,
  refusals: Refusals,
  purge: boolean,
): Promise<Revoked> {
  await granting.revoke();
  if (supervisor.isUsed) await supervisor.stop();
  refusals.forget();
  if (purge) {
    await homes.purge();
    await discard(new LogFiles(project.places.stateRoot, directory).directory);
    await discard(join(project.places.stateRoot, directory, UNDO_DIRECTORY));
    await discardCopies(join(project.places.stateRoot, directory));
    forgetFailure(project.places.stateRoot, directory);
  }
  return { revoked: id, setAside: homes.setAside() };
}

export function askAboutEntry(
  server: Describable,
  proposal: Proposal,
  asking: Asking,
  more: readonly Row[] = [],
  config = server.config,
): Promise<Yes> {
  const { project, approvals, granting, sanitizer, neighboursOf } = server;
  const last = approvals.last(config);
  // On the last approval's basis, so that only what the user changed shows as changed.
  const comparable = last && propose(config, project, last);
  const changes =
    comparable && comparable.digest !== last.digest && difference(last.terms, termLines(comparable.terms));
  const text = table([
    ...describe(proposal, project.places),
    backendRow(proposal, project.env),
    ...neighbourRows(neighboursOf(proposal)),
    ["Warning", config.warnings.map((warning) => sanitizer.diagnostic(warning))],
    ...more,
    ["Changed", !changes ? [] : changes.length > 0 ? changes : ["~ a masked value in the entry"]],
    ["Changed", difference(last?.brings ?? [], last?.brings ? (proposal.program?.brings ?? []) : [])],
  ]);
  return granting.insist(proposal, { kind: "approve", title: `Approve ${config.id}?`, text }, asking);
}

/** A no, or nobody to ask, leaves the approval as it is. */
async function offerWhatIsWithheld(
  { project, granting }: ServerWith<"project" | "granting">,
  old: Proposal,
  now: Proposal,
  asking: Asking,
): Promise<boolean> {
  const changes = rowChanges(describe(old, project.places), describe(now, project.places));
  if (changes.length === 0) return false;
  const how =
    old.flows.verdict === now.flows.verdict
      ? "with fewer default permissions than it would get today, or under another PATH"
      : 'under a stricter "flows" than its config now has';
  const title = `${now.entry.id} is approved ${how}. Approve it as it is now?`;
  const { answer, by } = await granting.ask(
    now,
    { kind: "approve", title, text: table([["Changed", changes]]) },
    asking,
  );
  if (answer) await granting.approve(now, { answer, by });
  return answer !== undefined;
}

/** After a no, the server goes on with what it has. */
async function offerLock(
  { project, granting }: ServerWith<"project" | "granting">,
  proposal: Proposal,
  asking: Asking,
): Promise<boolean> {
  const { id } = proposal.entry;
  const installable = installableOf(proposal);
  // A lock that cannot be read is the start's error to report.
  const question = installable && attempt(() => lockQuestion(project, id, installable));
  if (!question) return false;
  const text = table([
    ["Lock", question.changes],
    ["Warning", ["Whoever changed the lock chose these. An older version may have flaws that have since been fixed."]],
  ]);
  const { answer, by } = await granting.ask(
    proposal,
    { kind: "approve", title: `Let ${id} follow the project's lock?`, text },
    asking,
  );
  if (!answer) return false;
  granting.approveLock(proposal, question.digest, { answer, by });
  await acceptLock(project, id, question);
  return true;
}

async function acceptPins(
  server: ServerWith<"id" | "project" | "pins" | "effects" | "granting" | "supervisor">,
  proposal: Proposal,
  asking: Asking,
): Promise<boolean> {
  const { pins, granting, supervisor } = server;
  const drift = pins.compare(supervisor.session?.listing);
  if (!drift || !needsAccepting(drift)) return false;
  // Never shortened: a poisoned description hides its instructions where a summary would cut.
  const text = [...pinChanges(drift), table(changedToolRows(server, proposal, drift))].filter(Boolean).join("\n");
  const title = `Accept the changed tools of ${proposal.entry.id}?`;
  await granting.acceptPins(drift, await granting.insist(proposal, { kind: "pins", title, text }, asking));
  supervisor.session?.reoffer();
  return true;
}
