/** Reports on a server. Nothing here starts it, resolves a secret or opens the keychain. */

import { describe, neighbourRows, risks } from "../../advice/words/describe.js";
import { effectRows, idleFlows } from "../../advice/words/flows.js";
import { idleRules } from "../../advice/words/idle-rules.js";
import { hiddenRows } from "../../advice/words/surroundings.js";
import { adviceOf } from "../../base/errors.js";
import { advise, cli, type Hint } from "../../base/hint.js";
import type { Explanation, ServerStatus } from "../../gate/api.js";
import { barred, ceilingsOf } from "../../gate/approval/ceilings.js";
import { needsAccepting } from "../../gate/approval/pins.js";
import { type Proposal, unconfinable } from "../../gate/approval/proposal.js";
import type { Project } from "../../gate/project.js";
import type { ServerWith } from "../../gate/servers/server.js";
import { missingVariable } from "../../gate/start/variables.js";
import { installableOf } from "../../install/following-lock.js";
import { imageStoreOf } from "../../install/images/store.js";
import { packageStoreOf } from "../../install/packages/store.js";
import { credentialNames } from "../../policy/config/credentials.js";
import { variablesIn } from "../../policy/config/placeholders.js";
import { labelsOfResults } from "../../policy/limiting/flows.js";
import { formatHostRule } from "../../policy/network.js";
import { counted, type Row, table } from "../../redact/layout.js";
import { printableLine } from "../../redact/printable.js";
import { backendHere, describeBackend } from "../../sandbox/choice.js";
import { describeLimits } from "../../sandbox/machine.js";
import type { Authenticating } from "./logins.js";
import { authStatus } from "./logins.js";
import { effectsOf, findingsOf, labelWarnings, type Reviewable } from "./tool-review.js";

type Listed = ServerWith<"config" | "pins" | "sanitizer" | "supervisor">;
export type Reported = Listed & Authenticating & ServerWith<"project" | "approvals">;

export function statusOf(server: Reported, spelling = server.project.spelling): ServerStatus {
  const { config, project, approvals, pins, sanitizer, hasVariable } = server;
  const { id } = config;
  const shown = (text: string | Hint): string => sanitizer.diagnostic(text, spelling);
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
    warnings: config.warnings.map(shown),
  };
  try {
    const { proposal, approval } = approvals.statusOf(config);
    const approved = approval !== undefined;
    const drift = proposal.entry.pinTools ? pins.compare(session?.listing) : undefined;
    const rule = proposal.barredBy();
    const refusal = rule ? barred(id, rule) : unconfinable(proposal);
    const error = refusal ?? (approved && lastError?.code === "not_approved" ? undefined : lastError);
    const auth = proposal.entry.transport === "stdio" ? undefined : authStatus(server, spelling);
    const installed = packageOf(project, proposal);
    const sandboxed = proposal.sandboxed && !unconfinable(proposal);
    const backend = sandboxed ? backendHere(project.env) : undefined;
    const nextAction =
      (refusal ? undefined : nextActionFor(hasVariable, proposal, approved && !needsAccepting(drift))) ??
      auth?.nextAction ??
      (error && adviceOf(error));
    return {
      ...status,
      trustMode: proposal.permissions.trustMode,
      approved,
      sandboxed,
      ...(backend && { backend }),
      ...(auth && { auth }),
      ...(installed && { package: installed }),
      withheldTools: drift?.withheld.map(({ live }) => sanitizer.diagnostic(live.name)) ?? [],
      warnings: [
        ...mistakesIn(server),
        ...(approved ? idleFlows(config, proposal) : []),
        ...risks(proposal, project.places).map(shown),
      ],
      ...(error && { error: sanitizer.error(error, spelling).toJSON() }),
      ...(nextAction && { nextAction: shown(nextAction) }),
    };
  } catch (thrown) {
    const error = sanitizer.error(thrown, spelling).toJSON();
    return { ...status, error, nextAction: error.hint };
  }
}

/** What does not do what its author meant: in the entry, and in the server's last listing. */
export function mistakesIn({
  config: { entry, warnings },
  pins,
  sanitizer,
  supervisor: { session },
}: Listed): string[] {
  const listing = session?.listing ?? (entry?.pinTools ? pins.compare()?.live : undefined);
  const names = listing?.tools.map(({ name }) => name);
  const dropped = session?.connection.droppedTools;
  return [
    ...warnings,
    ...(entry && names ? idleRules(entry, names) : []),
    ...(dropped ? [`${counted(dropped, "invalid tool")} had to be left out.`] : []),
  ].map((mistake) => sanitizer.diagnostic(mistake));
}

export function explain(server: Listed & Reviewable & ServerWith<"neighboursOf">): Explanation {
  const { config, project, approvals } = server;
  const { proposal: asWritten, approval } = approvals.statusOf(config);
  const refusal = unconfinable(asWritten);
  // The only way in which it could run.
  const proposal = refusal ? { ...asWritten, sandboxed: false } : asWritten;
  const { entry, permissions, sandboxed } = proposal;
  const standIns = sandboxed ? Object.keys(permissions.secrets) : [];
  const credentials = credentialNames(entry).filter((name) => !standIns.includes(name));
  const always = approvals.answers.always(proposal).map((question) => question.replace(/ [0-9a-f]{64}\b/, ""));
  const installed = packageOf(project, proposal);
  const mistakes = [
    ...mistakesIn(server),
    ...(refusal ? [server.sanitizer.diagnostic(refusal.message)] : []),
    ...idleFlows(config, proposal),
    ...labelWarnings(server),
    ...findingsOf(server),
  ];
  const rows: Row[] = [
    ["Server", [`${entry.id}, ${approval ? "approved" : "not approved"}${entry.enabled ? "" : ", disabled"}`]],
    ...describe(proposal, project.places),
    ["Warning", mistakes],
    ...neighbourRows(server.neighboursOf(proposal)),
    [
      "Installed",
      installed
        ? [`${installed.name} ${installed.version}; to change it: ${project.spelling({ line: `update ${entry.id}` })}`]
        : [],
    ],
    ["Holds", credentials.length > 0 ? [`the real ${credentials.join(", ")}`] : []],
    ["Safer", sandboxed && entry.trustMode !== "safe" && credentials[0] ? standInAdvice(credentials[0]) : []],
    ["Always", always],
    [
      "Results",
      Array.isArray(entry.labels)
        ? []
        : [`count as ${labelsOfResults(proposal, false).join(" and ")} data for the prompts against prompt injection`],
    ],
    ...effectRows(effectsOf(server)),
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
  hasVariable: (name: string) => boolean,
  { entry }: Proposal,
  settled: boolean,
): string | Hint | undefined {
  if (!entry.enabled) return 'Set "enabled": true in its entry';
  if (!settled) return advise`Run ${cli(`approve ${entry.id}`)}`;
  const unset = variablesIn(entry).find((name) => !hasVariable(name));
  return unset && advise`${unset} is not set. ${adviceOf(missingVariable(unset))}`;
}

function packageOf(project: Project, proposal: Proposal): ServerStatus["package"] {
  const { id } = proposal.entry;
  const { request, reference } = installableOf(proposal) ?? {};
  const pulled = reference && imageStoreOf(project, id).recorded(reference);
  if (pulled) return { name: pulled.request, version: pulled.digest };
  const record = request && packageStoreOf(project, id).recorded(request);
  return record && { name: printableLine(record.name), version: printableLine(record.resolved) };
}

function standInAdvice(name: string): string[] {
  return [
    "if it is an HTTP token, the server can be given a made-up one (a stand-in):",
    `"permissions": { "secrets": { "${name}": ["its.api.host"] } }`,
  ];
}
