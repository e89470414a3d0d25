/** The user's own word on which of a server's tools read, fetch or act. */

import { effectRows } from "../../advice/words/flows.js";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import type { Asking } from "../../gate/approval/granting.js";
import type { Choice } from "../../gate/flows/effects.js";
import type { ServerWith } from "../../gate/servers/server.js";
import { writtenLabels } from "../../policy/limiting/flows.js";
import { table } from "../../redact/layout.js";

export async function label(
  server: ServerWith<"id" | "config" | "approvals" | "granting" | "pinnedOffer">,
  wanted: ReadonlyMap<string, Choice["effect"]>,
  asking: Asking,
): Promise<void> {
  const { id, granting } = server;
  const { proposal } = server.approvals.require(server.config);
  if (!proposal.entry.pinTools)
    throw new GateError("usage", `The tools of "${id}" are not pinned.`, 'Write "labels" in its entry instead.');
  const offer = server.pinnedOffer();
  if (!offer) throw new GateError("usage", `"${id}" has not listed its tools yet.`, advise`Run ${cli(`tools ${id}`)}`);
  const choices = [...wanted].map(([tool, effect]): Choice => {
    const offered = offer.find({ server: id, tool });
    if (!offered || offered.withheld) throw offer.unknown({ kind: "tool", by: "own", key: tool });
    if (writtenLabels(proposal.entry, tool))
      throw new GateError(
        "usage",
        `The entry of "${id}" has "labels" for "${tool}", and those win.`,
        "Change them there.",
      );
    return { tool, effect, pin: offered.pin() };
  });
  const text = table([
    ...effectRows(wanted, wanted.size),
    [
      "Warning",
      [...wanted.values()].includes("reads")
        ? ["A tool that is labelled as reading never asks, even after the agent has read untrusted text."]
        : [],
    ],
    ["Policy", proposal.flows.isRequired ? ["A policy requires flows, so only a stricter label has any effect."] : []],
  ]);
  const wording = { kind: "approve", title: `Label these tools of ${id}?`, text } as const;
  await granting.label(choices, await granting.insist(proposal, wording, asking));
}
