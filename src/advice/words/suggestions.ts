/** Suggested grants, as rows to read and as one command to run. */

import type { Spelling } from "../../base/hint.js";
import { cli, type Hint } from "../../base/hint.js";
import type { Row } from "../../redact/layout.js";
import type { Need, Suggestion } from "../needs/suggestion.js";

const WORDING: Readonly<Record<Need["key"], { readonly label: string; readonly flag: string }>> = {
  read: { label: "Read", flag: "--read" },
  write: { label: "Write", flag: "--write" },
  network: { label: "Network", flag: "--network" },
  installNetwork: { label: "Install", flag: "--install-network" },
  listen: { label: "Listen", flag: "--listen" },
  unixSockets: { label: "Sockets", flag: "--unix-sockets" },
};

export function suggestionRows({ needs, trust, notes }: Suggestion): Row[] {
  return [
    ...Object.entries(WORDING).map(
      ([key, { label }]): Row => [label, needs.filter((need) => need.key === key).map(line)],
    ),
    ["Trust", trust ? [`${trust}, which these need`] : []],
    ["Left out", notes],
  ];
}

/** For a question that does not add them. */
export function notGivenRows(id: string, { needs, notes }: Suggestion, spelling: Spelling): Row[] {
  const lines = needs.map((need) => `${WORDING[need.key].label.toLowerCase()}: ${line(need)}`);
  const command = needs.length > 0 ? [`To add these: ${spelling({ line: `allow ${id} --suggested` })}`] : [];
  return [["Not given", [...lines, ...command, ...notes]]];
}

/** It names each grant, so that it gives what was read and nothing that a server adds later. It never has `--yes`. */
export function allowCommand(id: string, { needs, trust }: Pick<Suggestion, "needs" | "trust">): Hint {
  const flags = needs.flatMap(({ key, value }) => [
    WORDING[key].flag,
    ...(value === true ? [] : [word(String(value))]),
  ]);
  return cli(["allow", id, ...(trust ? ["--trust", trust] : []), ...flags].join(" "));
}

function line({ value, why }: Need): string {
  return `${value === true ? "unix sockets" : value} (${why})`;
}

function word(value: string): string {
  return /^[\w./~][\w./:@+-]*$/.test(value) ? value : `'${value}'`;
}
