/** What changed since an approval or a pinning, as lines for the user. */

import type { Terms } from "./assessment.js";
import { masked } from "./masking.js";
import type { Pinned } from "./pinning.js";
import { keyText, leaves } from "./prompts.js";

/** The terms as `key: value` lines, with credentials masked. These are stored with the approval. */
export function termLines({ entry, read, write, origin }: Terms): string[] {
  return linesOf({ ...masked(entry), resolved: { read, write, origin } });
}

export function termChanges(before: readonly string[], now: readonly string[]): string[] {
  const changes = difference(before, now);
  return changes.length > 0 ? changes : ["~ a masked value in the entry"];
}

export function pinChanges({ withheld, instructionsChanged, pinned, live }: Pinned): string[] {
  const indent = (lines: string[]): string[] => lines.map((line) => `  ${line}`);
  const instructions = ({ instructions: text }: Pinned["live"]): string[] => (text ? linesOf({ text }) : []);
  return [
    ...(instructionsChanged
      ? ["Changed instructions", ...indent(difference(instructions(pinned), instructions(live)))]
      : []),
    ...withheld.flatMap((change) => {
      const { name, ...before } = change.pinned ?? { name: change.live.name };
      const { name: _, ...now } = change.live;
      return [
        `${change.pinned ? "Changed" : "New"} tool ${keyText(name)}`,
        ...indent(difference(linesOf(before), linesOf(now))),
      ];
    }),
  ];
}

function linesOf(value: object): string[] {
  return Object.entries(value)
    .flatMap(([key, inner]) => (inner === undefined ? [] : leaves(keyText(key), inner)))
    .map(([path, text]) => `${path}: ${text}`);
}

function difference(before: readonly string[], now: readonly string[]): string[] {
  const only = (lines: readonly string[], others: ReadonlySet<string>, sign: string): string[] =>
    lines.filter((line) => !others.has(line)).map((line) => `${sign} ${line}`);
  return [...only(before, new Set(now), "-"), ...only(now, new Set(before), "+")];
}
