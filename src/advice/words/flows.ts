/** What the rule on flows means for one server and its tools. */

import type { Proposal } from "../../gate/approval/proposal.js";
import type { ServerConfig } from "../../policy/config/load.js";
import type { Effect } from "../../policy/limiting/effects.js";
import { DEFAULT_FLOWS, leavesSandbox } from "../../policy/limiting/flows.js";
import { keyText, type Row } from "../../redact/layout.js";

const MOST_NAMED = 12;

const VERDICTS = {
  off: "off: a tool that sends or changes something does not ask, even after the agent has read untrusted text",
  ask: "a tool that sends or changes something outside the sandbox asks first, once the agent has read untrusted text",
  deny: "a tool that sends or changes something outside the sandbox is refused, once the agent has read untrusted text",
} as const;

const GROUPS: Readonly<Record<Effect, string>> = {
  reads: "Only read",
  edits: "Edit files",
  fetches: "Fetch",
  acts: "Act",
};

export function flowsRow(server: Proposal): Row {
  const { verdict } = server.flows;
  return ["Flows", leavesSandbox(server, false) || verdict !== DEFAULT_FLOWS ? [VERDICTS[verdict]] : []];
}

/** If the project's config asks for less than is in force. */
export function idleFlows({ flows: written }: ServerConfig, { flows, acceptedFlows, personal }: Proposal): string[] {
  if (flows.unreadable)
    return [`${flows.unreadable} cannot be read, so "flows" counts as "deny" until it is put right.`];
  if (written === undefined && acceptedFlows?.project === "deny")
    return ['"flows" is still "deny", as the config had it, until this server is approved again.'];
  if (personal || written === undefined || written === flows.verdict) return [];
  const why = flows.isRequired ? "a policy requires more" : "it has not been approved for this server";
  return [`"flows": "${written}" is not in force, since ${why}.`];
}

/** A row for each effect that any of the tools has. */
export function effectRows(effects: ReadonlyMap<string, Effect>, most = MOST_NAMED): Row[] {
  return Object.entries(GROUPS).map(([group, label]) => {
    const tools = [...effects].flatMap(([tool, effect]) => (effect === group ? keyText(tool) : []));
    const more = tools.length > most ? `, and ${tools.length - most} more` : "";
    return [label, tools.length > 0 ? [tools.slice(0, most).join(", ") + more] : []];
  });
}
