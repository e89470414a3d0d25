/** What a sandbox shows and hides besides the entry's grants. */

import { relative } from "node:path";
import type { Proposal } from "../../gate/approval/proposal.js";
import { browserDriverOf } from "../../install/programs/browser.js";
import { isWithin, type Places } from "../../policy/paths.js";
import type { Withheld } from "../../policy/permissions.js";
import type { Row } from "../../redact/layout.js";
import { repositoryOf, seesRepository, withRepository } from "../../sandbox/inside/repository.js";
import { Examiner } from "../../sandbox/project/examine.js";

const MOST_LISTED = 200;

/** The other rows show what else is withheld. */
const WITHOUT: Partial<Record<Withheld[number], string>> = {
  repository: "the parts of its git repository outside the project, and your name and e-mail",
  outsidePackages: "packages above the project, or installed for the whole machine",
  install: "an install by soba-gate: its command runs as an ordinary program",
};

/** For `approve` and `explain`. */
export function surroundingRows(
  { withheld, sandboxed, permissions, program, personal, entry }: Proposal,
  places: Places,
): Row[] {
  if (!sandboxed) return [];
  const withGit = !withheld.includes("repository");
  const seen = withGit ? withRepository(permissions, places) : permissions;
  const { top, store = "" } = repositoryOf(places) ?? {};
  const outside =
    seen === permissions
      ? []
      : [
          `${seen.write.includes(store) ? "reads and writes" : "reads"} ${store}${top === places.projectRoot ? "" : `, with the history of all of ${top}`}`,
        ];
  const git = [
    ...(personal ? ["reads the repository of whichever project it runs in"] : []),
    ...outside,
    ...(personal || seesRepository(seen) ? ["gets your name and e-mail, and none of your credentials"] : []),
  ];
  return [
    ["Git", withGit ? git : []],
    ["Without", withheld.flatMap((item) => WITHOUT[item] ?? [])],
    ["Browser", browserDriverOf(program) ? ["runs headless, and in this sandbox instead of its own"] : []],
    [
      "Hides",
      ["the project's secret files, at any depth, unless a read grant names one", ...(entry.permissions.hide ?? [])],
    ],
    [
      "Guards",
      permissions.write.length > 0 ? ["hooks and agent, editor and CI config stay read-only, at any depth"] : [],
    ],
  ];
}

/** For `explain`: what is hidden in the project as it is now. */
export function hiddenRows({ sandboxed, permissions, entry }: Proposal, places: Places): Row[] {
  if (!sandboxed) return [];
  const subject = { places, permissions: withRepository(permissions, places), patterns: entry.permissions.hide ?? [] };
  const { secrets, censored, closed } = new Examiner(subject, false).look();
  const named = (paths: Iterable<string>, why = ""): string[] =>
    [...paths]
      .map((path) => (isWithin(places.projectRoot, path) ? relative(places.projectRoot, path) : path) + why)
      .sort();
  const hidden = [
    ...named(secrets),
    ...named(censored.keys(), " (its credentials)"),
    ...named(closed, " (cannot be looked into)"),
  ];
  const more = hidden.length - MOST_LISTED;
  return [
    ["Hidden", [...hidden.slice(0, MOST_LISTED), ...(more > 0 ? [`and ${more} more`] : []), "the rest of the disk"]],
  ];
}
