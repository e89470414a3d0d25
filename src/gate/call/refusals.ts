/** Why a call was not sent, and what would let it through. */

import { closest } from "../../base/closest.js";
import { GateError } from "../../base/errors.js";
import { type Decision, fits, type Ruling } from "../../policy/calls.js";
import type { Entry } from "../../policy/config/entry.js";

/** The program that uses the gateway, and the advice that only it can give. */
export interface Host {
  /** For the audit log. */
  name: string;
  /** Whether it started this process, rather than being it. */
  isParent?: boolean;
  readonly toRestart: (id: string) => string;
  readonly withNobodyToAsk: string;
  /** Where to export a variable is not enough. */
  readonly toSetVariable?: (name: string) => string | undefined;
}

const WATCH = "The user can run soba-gate watch in a terminal, and answer there when it is called again.";

export function hostNamed(name: string): Host {
  return {
    name,
    toRestart: (id) => `run /mcp restart ${id}`,
    withNobodyToAsk: `${WATCH} Or they can set it to "allow" in "permissions.tools".`,
  };
}

export function denial(id: string, tool: string, { rule, caughtBy }: Ruling, { by }: Decision, host: Host): GateError {
  const subject = `"${tool}" on "${id}"`;
  if (by === "user") return new GateError("denied", `The user denied ${subject}.`, "Do not repeat it unless they ask.");
  if (by === "policy")
    return new GateError("denied", `${subject} is denied by ${rule}.`, `To see the rules, run soba-gate explain ${id}`);
  return new GateError(
    "denied",
    `${subject} needs an answer (${rule}), and there is nobody to ask.`,
    // No setting for the tool answers a rule's question.
    caughtBy ? WATCH : host.withNobodyToAsk,
  );
}

export function withheld(id: string, tool: string): GateError {
  const cause = `"${tool}" is withheld: it is new or has changed since "${id}" was pinned.`;
  return new GateError("tool_changed", cause, `Review the change: soba-gate approve ${id}`);
}

/** A rule for a misspelt tool does nothing, and looks as if it did. */
export function idleRules({ permissions, labels }: Entry, tools: readonly string[]): string[] {
  const { tools: rules = {}, onlyTools: only = [], rules: byArguments = [] } = permissions;
  const labelled = Array.isArray(labels) ? [] : Object.keys(labels ?? {});
  const written = [
    ...Object.entries(rules).map(([pattern, verdict]) => ({ key: "permissions.tools", pattern, verdict })),
    ...byArguments.map(({ tool, then }) => ({ key: "permissions.rules", pattern: tool, verdict: then })),
    ...only.map((pattern) => ({ key: "permissions.onlyTools", pattern, verdict: "allow" as const })),
    ...labelled.map((pattern) => ({ key: "labels", pattern, verdict: "ask" as const })),
  ];
  return written
    .filter(({ pattern, verdict }) => !tools.some((tool) => fits(pattern, verdict, tool)))
    .map(({ key, pattern, verdict }) => {
      const respelt = [pattern.replaceAll("_", "-"), pattern.replaceAll("-", "_")];
      const guess =
        respelt.find((each) => tools.some((tool) => fits(each, verdict, tool))) ??
        closest(pattern, tools) ??
        tools.find((tool) => pattern.endsWith(`_${tool.replace(/\W/g, "_")}`));
      return `${key} "${pattern}" matches no tool, so it does nothing.${guess ? ` Did you mean "${guess}"?` : ""}`;
    });
}

export function samplingDenial(id: string, { rule }: Ruling, { by }: Decision): GateError {
  const why = { user: "the user said no", host: "the host did not run it", nobody: "there is nobody to ask" };
  return new GateError(
    "denied",
    `"${id}" may not use the model: ${why[by as keyof typeof why] ?? rule}.`,
    `It needs a host that offers sampling, and the user's answer or "sampling": "allow" in its "permissions".`,
  );
}

export function unsupported(id: string, capability: string): GateError {
  return new GateError("unsupported", `"${id}" does not offer ${capability}.`, "Check that this is the right server.");
}
