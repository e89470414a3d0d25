/** Reports on a server. Nothing here starts it, resolves a secret or opens the keychain. */
import { variablesIn } from "../config/placeholders.js";
import { formatHostRule } from "../policy/network.js";
import { describeLimits } from "../sandbox/machine.js";
import type { Explanation, ServerStatus } from "./api.js";
import { assess } from "./assessment.js";
import { credentialNames, describe, type Row, risks, table } from "./describe.js";
import { diagnostic, publicError } from "./diagnostics.js";
import { authStatus } from "./logins.js";
import { needsAccepting } from "./pinning.js";
import { type Approved, asApproved } from "./route.js";
import type { Server } from "./server.js";
import { isSet, missingVariable } from "./variables.js";

export function statusOf(server: Server): ServerStatus {
  const { id, config, context, running, lastError } = server;
  const status = {
    id,
    transport: config.entry?.transport ?? null,
    trustMode: config.entry?.trustMode ?? null,
    enabled: config.entry?.enabled ?? false,
    approved: false,
    sandboxed: config.entry?.transport === "stdio",
    state: server.state,
    ...(running && { lifecycle: running.connection.lifecycle, protocolVersion: running.connection.protocolVersion }),
    restarts: server.restarts,
    withheldTools: [],
    warnings: config.warnings.map((warning) => diagnostic(context.redactor, warning)),
  };
  try {
    const { subject, approved } = standing(server);
    const drift = subject.entry.pinTools ? server.pins.compare(running?.listing) : undefined;
    const dropped = running?.connection.droppedTools
      ? [`${running.connection.droppedTools} invalid tools were left out.`]
      : [];
    const error = approved && lastError?.code === "not_approved" ? undefined : lastError;
    const auth = subject.entry.transport === "stdio" ? undefined : authStatus(server);
    const installed = packageOf(server, subject);
    const nextAction =
      nextActionFor(server, subject, approved, needsAccepting(drift)) ?? auth?.nextAction ?? error?.hint;
    return {
      ...status,
      trustMode: subject.permissions.trustMode,
      approved,
      sandboxed: subject.sandboxed,
      ...(auth && { auth }),
      ...(installed && { package: installed }),
      withheldTools: drift?.withheld.map(({ live }) => diagnostic(context.redactor, live.name)) ?? [],
      warnings: [
        ...status.warnings,
        ...[...risks(subject, context), ...dropped].map((text) => diagnostic(context.redactor, text)),
      ],
      ...(error && { error: error.toJSON() }),
      ...(nextAction && { nextAction }),
    };
  } catch (thrown) {
    const error = publicError(context.redactor, thrown).toJSON();
    return { ...status, error, nextAction: error.hint };
  }
}

export function explain(server: Server): Explanation {
  const { subject, approved } = standing(server);
  const { entry, permissions, sandboxed } = subject;
  const standIns = sandboxed ? Object.keys(permissions.secrets) : [];
  const credentials = credentialNames(entry).filter((name) => !standIns.includes(name));
  const always = server.consent.alwaysAnswers(subject).map((question) => question.replace(/ [0-9a-f]{64}$/, ""));
  const installed = packageOf(server, subject);
  const rows: Row[] = [
    ["Server", [`${entry.id}, ${approved ? "approved" : "not approved"}${entry.enabled ? "" : ", disabled"}`]],
    ...describe(subject, server.context),
    [
      "Installed",
      installed ? [`${installed.name} ${installed.version}; to change it: soba-gate update ${entry.id}`] : [],
    ],
    ["Holds", credentials.length > 0 ? [`the real ${credentials.join(", ")}`] : []],
    ["Safer", sandboxed && entry.trustMode !== "safe" && credentials[0] ? standInAdvice(credentials[0]) : []],
    ["Always", always],
    ...(sandboxed ? sandboxFacts(subject) : []),
  ];
  return {
    id: entry.id,
    trustMode: permissions.trustMode,
    approved,
    sandboxed,
    read: permissions.read,
    write: permissions.write,
    network: permissions.network.granted.map(formatHostRule),
    otherPublicHosts: permissions.network.otherPublicHosts,
    credentials,
    standIns,
    warnings: risks(subject, server.context),
    text: table(rows),
  };
}

function standing({ config, context, consent }: Server): { subject: Approved; approved: boolean } {
  const assessment = assess(config, context);
  const approval = consent.of(assessment);
  return { subject: asApproved(assessment, approval?.unsandboxed), approved: approval !== undefined };
}

function nextActionFor(server: Server, { entry }: Approved, approved: boolean, drifted: boolean): string | undefined {
  if (!entry.enabled) return 'Set "enabled": true in its entry';
  if (!approved || drifted) return `Run soba-gate approve ${entry.id}`;
  const unset = variablesIn(entry).find((name) => !isSet(name, server.context));
  return unset && `${unset} is not set. ${missingVariable(unset).hint}`;
}

function packageOf({ packages, context }: Server, { program, sandboxed }: Approved): ServerStatus["package"] {
  const record = sandboxed && program?.request ? packages.recorded(program.request) : undefined;
  return (
    record && {
      name: diagnostic(context.redactor, record.name),
      version: diagnostic(context.redactor, record.resolved),
    }
  );
}

function standInAdvice(name: string): string[] {
  return [
    "if it is an HTTP token, give the server a stand-in:",
    `"permissions": { "secrets": { "${name}": ["its.api.host"] } }`,
  ];
}

function sandboxFacts({ permissions }: Approved): Row[] {
  return [
    ["Hidden", [".soba, root .env files not named above, the rest of the disk"]],
    [
      "Guarded",
      permissions.write.length > 0 ? [".git and agent, editor and CI config are read-only unless named"] : [],
    ],
    ["Limits", describeLimits(permissions.limits)],
  ];
}
