/** What the user is told of a server's tools: which read and which act, and what in their words is suspect. */

import { findingsIn, type OtherTools } from "../../advice/poisoning.js";
import { effectRows } from "../../advice/words/flows.js";
import { attempt } from "../../base/errors.js";
import { type Pinned, Pins } from "../../gate/approval/pins.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import type { Offer, Offered } from "../../gate/call/offer.js";
import { findProject, type Project } from "../../gate/project.js";
import type { ServerWith } from "../../gate/servers/server.js";
import { MIGRATIONS } from "../../migrations/index.js";
import { loadConfig } from "../../policy/config/load.js";
import type { Effect } from "../../policy/limiting/effects.js";
import { labelsOf, leavesSandbox, writtenLabels } from "../../policy/limiting/flows.js";
import type { Listing, ToolDefinition } from "../../policy/pins.js";
import { keyText, type Row } from "../../redact/layout.js";

export type Reviewable = ServerWith<
  "id" | "config" | "project" | "approvals" | "pins" | "effects" | "supervisor" | "pinnedOffer"
>;

/** What a server listed, which is kept after it has stopped. */
export interface Listed {
  readonly id: string;
  readonly offer: Offer;
  readonly listing: Listing;
}

const MOST_FINDINGS = 10;

/** That of the running server, or else as it last ran. */
export function offerOf(server: Reviewable): Offer | undefined {
  return server.supervisor.session?.offer ?? attempt(() => server.pinnedOffer());
}

/** Empty if nothing that it does can leave its sandbox. */
export function effectsOf(server: Reviewable, offer = offerOf(server)): Map<string, Effect> {
  if (!offer) return new Map();
  const { proposal } = server.approvals.statusOf(server.config);
  const isOnline = server.approvals.answers.reachesAHost(proposal);
  if (!leavesSandbox(proposal, isOnline) && !proposal.entry.labels) return new Map();
  const effectOf = (tool: Offered<"tool">): Effect =>
    withLabels(proposal, tool.definition.name, server.effects.of(proposal, tool), isOnline);
  return new Map(offer.tools.map((each) => [each.tool, effectOf(offer.find(each) as Offered<"tool">)]));
}

/** Written labels win, also where that is a slip: one that only adds "untrusted" takes "acts" away. */
export function labelWarnings(server: Reviewable, offer = offerOf(server)): string[] {
  const { proposal } = server.approvals.statusOf(server.config);
  if (!offer || !proposal.entry.labels || !leavesSandbox(proposal, false)) return [];
  const silenced = [...effectsOf(server, offer)].flatMap(([tool, effect]) => {
    const offered = offer.find({ server: server.id, tool }) as Offered<"tool">;
    return effect !== "acts" && server.effects.of(proposal, offered) === "acts" ? keyText(tool) : [];
  });
  const named = `${silenced.slice(0, MOST_FINDINGS).join(", ")}${silenced.length > MOST_FINDINGS ? " and more" : ""}`;
  return silenced.length > 0
    ? [`The "labels" in its entry leave out "acts" for ${named}. Without those labels, they would ask first.`]
    : [];
}

export function findingsOf(
  server: Pick<Reviewable, "id" | "project" | "pins" | "supervisor">,
  given?: Listing,
): string[] {
  const listing = given ?? server.supervisor.session?.listing ?? server.pins.compare()?.live;
  const findings = listing ? findingsIn(listing, otherTools(server.project, server.id)) : [];
  const more = findings.length - MOST_FINDINGS;
  return [...findings.slice(0, MOST_FINDINGS), ...(more > 0 ? [`There are ${more} more of these.`] : [])];
}

/** For the question whether to accept changed tools: what each would then count as, and what is new and suspect. */
export function changedToolRows(
  server: Pick<Reviewable, "id" | "project" | "effects">,
  proposal: Proposal,
  { withheld, pinned, live }: Pinned,
): Row[] {
  const others = otherTools(server.project, server.id);
  const known = findingsIn(pinned, others);
  const effects = withheld.flatMap(({ kind, live: definition }) => {
    if (kind !== "tool" || !leavesSandbox(proposal, false)) return [];
    // It has no pin yet, so no choice of the user's fits it.
    const effect = server.effects.of(proposal, { definition: definition as ToolDefinition, pin: () => "" });
    return [[definition.name, withLabels(proposal, definition.name, effect, false)] as const];
  });
  return [
    ...effectRows(new Map(effects), effects.length),
    ["Warning", findingsIn(live, others).filter((finding) => !known.includes(finding))],
  ];
}

/** Written labels win, and a sandbox with no way out lets nothing act. */
function withLabels(proposal: Proposal, tool: string, effect: Effect, isOnline: boolean): Effect {
  const labels = labelsOf(proposal, tool, effect, isOnline);
  if (labels.includes("acts")) return "acts";
  if (labels.includes("outward")) return "fetches";
  return effect === "edits" && !writtenLabels(proposal.entry, tool) ? "edits" : "reads";
}

/** A host has the project's servers and the user's own side by side. What cannot be read is left out. */
function otherTools(project: Project, id: string): OtherTools {
  const { places, exported, personal, programs } = project;
  const other = findProject({ projectRoot: places.projectRoot, env: exported, user: !personal }, programs);
  const pairs = [project, other].flatMap((each) =>
    (attempt(() => loadConfig(each.configFile).servers) ?? [])
      .filter((config) => each !== project || config.id !== id)
      .flatMap((config) => {
        const tools = attempt(() => new Pins(each, config.id, MIGRATIONS).compare()?.pinned.tools) ?? [];
        return tools.map(({ name }) => [name, config.id] as const);
      }),
  );
  return new Map(pairs);
}
