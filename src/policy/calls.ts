/**
 * Whether a tool call runs, asks or is refused.
 *
 * A decision sees the local policy and a tool's name, and no type here has room for anything else that a server sent.
 * The server does choose the name, so patterns only ever restrict: `allow` and `onlyTools` match exactly.
 */
import type { Verdict } from "../config/entry.js";
import type { ToolPolicy } from "./permissions.js";

export interface Ruling {
  readonly verdict: Verdict;
  /** The line of config that decided, in words for the prompt and the audit log. */
  readonly rule: string;
}

export interface ToolCall {
  readonly tool: string;
  readonly arguments: Readonly<Record<string, unknown>>;
}

declare const permitted: unique symbol;

/** The only thing that a connection will send. It is minted here and nowhere else. */
export type Permit = ToolCall & { readonly [permitted]: true };

export function ruleOnTool(policy: ToolPolicy, tool: string): Ruling {
  if (policy.only && !policy.only.includes(tool)) return { verdict: "deny", rule: "permissions.onlyTools" };
  for (const verdict of ["deny", "ask", "allow"] as const) {
    for (const [pattern, ruled] of Object.entries(policy.rules)) {
      if (ruled !== verdict) continue;
      const matches = verdict === "allow" ? pattern === tool : fits(pattern.toLowerCase(), tool.toLowerCase());
      if (matches) return { verdict, rule: `permissions.tools "${pattern}"` };
    }
  }
  return { verdict: policy.otherwise, rule: "trustMode" };
}

/** An answer settles an "ask" and nothing else: it never overrides a "deny". */
export function permit(ruling: Ruling, call: ToolCall, answeredYes: boolean): Permit | undefined {
  return ruling.verdict === "allow" || (ruling.verdict === "ask" && answeredYes) ? (call as Permit) : undefined;
}

/** `*` stands for any run of characters. No regular expression, so no name can make it backtrack. */
function fits(pattern: string, name: string): boolean {
  const [head = "", ...parts] = pattern.split("*");
  const tail = parts.pop();
  if (tail === undefined) return pattern === name;
  if (!name.startsWith(head)) return false;
  let position = head.length;
  for (const part of parts) {
    position = name.indexOf(part, position);
    if (position < 0) return false;
    position += part.length;
  }
  return name.length - position >= tail.length && name.endsWith(tail);
}
