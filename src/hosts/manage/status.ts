/** Reports on a server. Nothing here starts it, resolves a secret or opens the keychain. */

import { describe, neighbourRows, risks } from "../../advice/words/describe.js";
import { hiddenRows } from "../../advice/words/surroundings.js";
import type { Explanation, ServerStatus } from "../../gate/api.js";
import { barred, ceilingsOf } from "../../gate/approval/ceilings.js";
import { needsAccepting } from "../../gate/approval/pins.js";
import { type Proposal, unconfinable } from "../../gate/approval/proposal.js";
import { idleRules } from "../../gate/call/refusals.js";
import type { Server } from "../../gate/servers/server.js";
import { missingVariable } from "../../gate/start/variables.js";
import { credentialNames } from "../../policy/config/credentials.js";
import { variablesIn } from "../../policy/config/placeholders.js";
import { defaultLabels } from "../../policy/limiting/flows.js";
import { formatHostRule } from "../../policy/network.js";
import { counted, type Row, table } from "../../redact/layout.js";
import { backendHere, describeBackend } from "../../sandbox/choice.js";
import { describeLimits } from "../../sandbox/machine.js";
import { authStatus } from "./logins.js";

export function statusOf(server: Server): ServerStatus {
  const { id, config, project, store, sanitizer } = server;
  const { state, session, restarts, lastError } = server.supervisor;
  const status = {
    id,
    transport: config.entry?.transport ?? null,
    trustMode: config.entry?.trustMode ?? null,
    enabled: config.entry?.enabled ?? false,
    approved: false,
    sandboxed: config.entry?.transport === "stdio",
    state,
    ...(session && { lifecycle: session.connection.lifecycle, protocolVersion: session.connection.protocolVersion }),
    restarts: restarts.length,
    withheldTools: [],
    warnings: config.warnings.map(sanitizer.diagnostic),
  };
  try {
    const { proposal, approval } = store.consent.standing(config);
    const approved = approval !== undefined;
    const drift = proposal.entry.pinTools ? store.pins.compare(session?.listing) : undefined;
    const rule = proposal.barredBy();
    const refusal = rule ? barred(id, rule) : unconfinable(proposal);
    const error = refusal ?? (approved && lastError?.code === "not_approved" ? undefined : lastError);
    const auth = proposal.entry.transport === "stdio" ? undefined : authStatus(server);
    const installed = packageOf(server, proposal);
    const sandboxed = proposal.sandboxed && !unconfinable(proposal);
    const backend = sandboxed ? backendHere(project.env) : undefined;
    const nextAction =
      (refusal ? undefined : nextActionFor(server, proposal, approved && !needsAccepting(drift))) ??
      auth?.nextAction ??
      error?.hint;
    return {
      ...status,
      trustMode: proposal.permissions.trustMode,
      approved,
      sandboxed,
      ...(backend && { backend }),
      ...(auth && { auth }),
      ...(installed && { package: installed }),
      withheldTools: drift?.withheld.map(({ live }) => sanitizer.diagnostic(live.name)) ?? [],
      warnings: [...mistakesIn(server), ...risks(proposal, project.places).map(sanitizer.diagnostic)],
      ...(error && { error: error.toJSON() }),
      ...(nextAction && { nextAction: sanitizer.diagnostic(nextAction) }),
    };
  } catch (thrown) {
    const error = sanitizer.error(thrown).toJSON();
    return { ...status, error, nextAction: error.hint };
  }
}

/** What does not do what its author meant: in the entry, and in the server's last listing. */
export function mistakesIn({
  config: { entry, warnings },
  store,
  sanitizer,
  supervisor: { session },
}: Server): string[] {
  const listing = session?.listing ?? (entry?.pinTools ? store.pins.compare()?.live : undefined);
  const names = listing?.tools.map(({ name }) => name);
  const dropped = session?.connection.droppedTools;
  return [
    ...warnings,
    ...(entry && names ? idleRules(entry, names) : []),
    ...(dropped ? [`${counted(dropped, "invalid tool")} had to be left out.`] : []),
  ].map(sanitizer.diagnostic);
}

export function explain(server: Server): Explanation {
  const { config, project, store } = server;
  const { proposal: standing, approval } = store.consent.standing(config);
  const refusal = unconfinable(standing);
  // The only way in which it could run.
  const proposal = refusal ? { ...standing, sandboxed: false } : standing;
  const { entry, permissions, sandboxed } = proposal;
  const standIns = sandboxed ? Object.keys(permissions.secrets) : [];
  const credentials = credentialNames(entry).filter((name) => !standIns.includes(name));
  const always = store.consent.alwaysAnswers(proposal).map((question) => question.replace(/ [0-9a-f]{64}\b/, ""));
  const installed = packageOf(server, proposal);
  const mistakes = [...mistakesIn(server), ...(refusal ? [server.sanitizer.diagnostic(refusal.message)] : [])];
  const rows: Row[] = [
    ["Server", [`${entry.id}, ${approval ? "approved" : "not approved"}${entry.enabled ? "" : ", disabled"}`]],
    ...describe(proposal, project.places),
    ["Warning", mistakes],
    ...neighbourRows(server.exposedNeighbours(proposal)),
    [
      "Installed",
      installed ? [`${installed.name} ${installed.version}; to change it: soba-gate update ${entry.id}`] : [],
    ],
    ["Holds", credentials.length > 0 ? [`the real ${credentials.join(", ")}`] : []],
    ["Safer", sandboxed && entry.trustMode !== "safe" && credentials[0] ? standInAdvice(credentials[0]) : []],
    ["Always", always],
    ["Flows", Array.isArray(entry.labels) ? [] : [`by default: ${defaultLabels(proposal, false).join(", ")}`]],
    ["Ceiling", ceilingsOf(project).map(({ file, place: _, ...limits }) => `${file}: ${JSON.stringify(limits)}`)],
    ...hiddenRows(proposal, project.places),
    ["Back end", sandboxed ? describeBackend(project.env) : []],
    ["Limits", sandboxed ? describeLimits(permissions.limits, backendHere(project.env)) : []],
  ];
  return {
    id: entry.id,
    trustMode: permissions.trustMode,
    approved: approval !== undefined,
    sandboxed,
    ...reachOf(proposal),
    credentials,
    standIns,
    warnings: [...mistakes, ...risks(proposal, project.places)],
    text: table(rows),
  };
}

/** With no sandbox, the grants limit nothing. */
function reachOf({
  entry,
  permissions,
  sandboxed,
}: Proposal): Pick<Explanation, "read" | "write" | "network" | "otherPublicHosts"> {
  const { read, write, network } = permissions;
  if (sandboxed)
    return { read, write, network: network.granted.map(formatHostRule), otherPublicHosts: network.otherPublicHosts };
  const files = entry.transport === "stdio" ? ["/"] : [];
  return { read: files, write: files, network: [], otherPublicHosts: "allow" };
}

function nextActionFor(
  { variables }: Pick<Server, "variables">,
  { entry }: Proposal,
  settled: boolean,
): string | undefined {
  if (!entry.enabled) return 'Set "enabled": true in its entry';
  if (!settled) return `Run soba-gate approve ${entry.id}`;
  const unset = variablesIn(entry).find((name) => !variables.isSet(name));
  return unset && `${unset} is not set. ${missingVariable(unset).hint}`;
}

function packageOf({ store, sanitizer }: Server, { program, sandboxed, image }: Proposal): ServerStatus["package"] {
  const pulled = image?.container && store.images.recorded(image.container.reference);
  if (pulled) return { name: pulled.request, version: pulled.digest };
  const record = sandboxed && program?.request ? store.packages.recorded(program.request) : undefined;
  return record && { name: sanitizer.diagnostic(record.name), version: sanitizer.diagnostic(record.resolved) };
}

function standInAdvice(name: string): string[] {
  return [
    "if it is an HTTP token, give the server a stand-in:",
    `"permissions": { "secrets": { "${name}": ["its.api.host"] } }`,
  ];
}
