/** What changed since an approval or a pinning, as lines for the user. */

import type { Pinned } from "../../gate/approval/pins.js";
import { keyText, linesOf, type Row } from "../../redact/layout.js";

export function rowChanges(before: readonly Row[], now: readonly Row[]): string[] {
  const lines = (rows: readonly Row[]): string[] =>
    rows.flatMap(([label, values]) => values.map((value) => `${label}: ${value}`));
  return difference(lines(before), lines(now));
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
        `${change.pinned ? "Changed" : "New"} ${change.kind} ${keyText(name)}`,
        ...indent(difference(linesOf(before), linesOf(now))),
      ];
    }),
  ];
}

export function difference(before: readonly string[], now: readonly string[]): string[] {
  const only = (lines: readonly string[], others: ReadonlySet<string>, sign: string): string[] =>
    lines.filter((line) => !others.has(line)).map((line) => `${sign} ${line}`);
  return [...only(before, new Set(now), "-"), ...only(now, new Set(before), "+")];
}
