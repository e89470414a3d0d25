/**
 * Whether a request runs, asks or is refused.
 *
 * A decision sees the local policy and a tool's name, and no type here has room for anything else that a server sent.
 * The server does choose the name, so patterns only ever restrict: `allow` and `onlyTools` match exactly.
 */
import type { Verdict } from "./config/entry.js";
import { FROM_HOST, type HostMethod } from "./operations.js";
import type { Permissions, ToolPolicy } from "./permissions.js";

export interface Ruling {
  readonly verdict: Verdict;
  /** The line of config that decided, in words for the prompt and the audit log. */
  readonly rule: string;
  /** The rules that caught this very request. An answer for its tool does not answer them. */
  readonly caughtBy?: readonly string[];
}

export interface Decision {
  readonly allowed: boolean;
  readonly by: "policy" | "user" | "session" | "always" | "flag" | "host" | "nobody";
}

type Fields = Readonly<Record<string, unknown>>;

export interface HostRequest {
  readonly method: HostMethod;
  /** The server's own name for the tool or prompt, or the URI or task, that it is about. */
  readonly subject?: string;
  /** A tool's or prompt's arguments. For any other method, the rest of its parameters. */
  readonly arguments: Fields;
  readonly meta?: Fields;
  /** Present when the host wants a task, and will fetch the result later. */
  readonly task?: Fields;
}

export function ruleOn({ tools }: Permissions, { method, subject = "" }: HostRequest): Ruling {
  const { policy } = FROM_HOST[method];
  if (policy === "tool") return ruleOnTool(tools, subject);
  return policy === "trustMode" ? { verdict: tools.otherwise, rule: policy } : { verdict: "allow", rule: policy };
}

export function ruleOnTool(policy: ToolPolicy, tool: string): Ruling {
  const forbidden = policy.forbidden?.find(({ pattern }) => fits(pattern, "deny", tool));
  if (forbidden) return { verdict: "deny", rule: forbidden.rule };
  if (policy.only && !policy.only.includes(tool)) return { verdict: "deny", rule: "permissions.onlyTools" };
  for (const verdict of ["deny", "ask", "allow"] as const) {
    for (const [pattern, ruled] of Object.entries(policy.rules)) {
      if (ruled === verdict && fits(pattern, verdict, tool)) return { verdict, rule: `permissions.tools "${pattern}"` };
    }
  }
  return { verdict: policy.otherwise, rule: "trustMode" };
}

/** An answer settles an "ask" and nothing else: it never overrides a "deny". */
export function decide({ verdict }: Ruling, answer: Decision | undefined): Decision {
  return verdict === "ask" && answer ? answer : { allowed: verdict === "allow", by: "policy" };
}

export function fits(pattern: string, verdict: Verdict, tool: string): boolean {
  return verdict === "allow" ? pattern === tool : fitsGlob(pattern.toLowerCase(), tool.toLowerCase());
}

/** `*` stands for any run of characters. No regular expression, so no name can make it backtrack. */
export function fitsGlob(pattern: string, name: string): boolean {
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
