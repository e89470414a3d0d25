/** A rule for a misspelt tool does nothing, and looks as if it did. */

import { closest } from "../../base/closest.js";
import { fits } from "../../policy/calls.js";
import type { Entry } from "../../policy/config/entry.js";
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
