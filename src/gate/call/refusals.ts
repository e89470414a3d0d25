/** Why a call was not sent, and what would let it through. */

import { GateError } from "../../base/errors.js";
import { advise, cli, type Hint } from "../../base/hint.js";
import type { Decision, Ruling } from "../../policy/calls.js";
import { FLOWS } from "../../policy/limiting/flows.js";
import type { HostProgram } from "../host.js";
import { WATCH } from "../host.js";
import type { PageOwner } from "./page-network.js";

const UNATTENDED = 'For unattended runs, they can read about "flows" in docs/security.md.';

export function denial(
  id: string,
  tool: string,
  { rule, caughtBy }: Ruling,
  { by }: Decision,
  host: HostProgram,
): GateError {
  const subject = `"${tool}" on "${id}"`;
  if (by === "user") return new GateError("denied", `The user denied ${subject}.`, "Do not repeat it unless they ask.");
  if (by === "policy")
    return new GateError(
      "denied",
      `${subject} is denied by ${rule}.`,
      advise`To see the rules, run ${cli(`explain ${id}`)}`,
    );
  return new GateError(
    "denied",
    `${subject} needs an answer (${rule}), and there is nobody to ask.`,
    // No setting for the tool answers a rule's question.
    caughtBy?.includes(FLOWS) ? `${WATCH} ${UNATTENDED}` : caughtBy ? WATCH : host.withNobodyToAsk,
  );
}

export function foreignCredential(id: string, owner: string): GateError {
  return new GateError(
    "denied",
    `The request holds a credential of the server "${owner}", so it was not sent to "${id}".`,
    `Something may be trying to steal it. If "${id}" needs it, the user can name it in that server's entry.`,
  );
}

export function withheld(id: string, tool: string): GateError {
  const cause = `"${tool}" is withheld: it is new or has changed since "${id}" was pinned.`;
  return new GateError("tool_changed", cause, advise`Review the change: ${cli(`approve ${id}`)}`);
}

export function samplingDenial(id: string, { rule }: Ruling, { by }: Decision): GateError {
  const why = { user: "the user said no", host: "the agent did not run it", nobody: "there is nobody to ask" };
  return new GateError(
    "denied",
    `"${id}" may not use the model: ${why[by as keyof typeof why] ?? rule}.`,
    `It needs an agent that offers sampling, and the user's answer or "sampling": "allow" in its "permissions".`,
  );
}

export function unsupported(id: string, capability: string): GateError {
  return new GateError("unsupported", `"${id}" does not offer ${capability}.`, "Check that this is the right server.");
}

export function pageCutOff(id: string, host: string, { entry }: PageOwner): string | Hint {
  const cause = `Its page may not reach ${host}, since the server may not.`;
  if (entry.transport !== "stdio" || entry.trustMode === "safe") return cause;
  return advise`${cause} If the page needs that, run ${cli(`allow ${id} --network ${host.includes("*") ? `'${host}'` : host}`)}`;
}
