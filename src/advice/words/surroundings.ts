/** What a sandbox shows and hides besides the entry's grants. */

import { join, relative } from "node:path";
import { atOneGo } from "../../base/steps.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { subjectOf } from "../../gate/files/subject.js";
import { browserDriverOf } from "../../install/programs/browser.js";
import { isWithin, type Places } from "../../policy/paths.js";
import type { Withheld } from "../../policy/permissions.js";
import type { Row } from "../../redact/layout.js";
import { repositoryOf, seesRepository, withRepository } from "../../sandbox/inside/repository.js";
import { Examiner } from "../../sandbox/project/examine.js";
import { UNDO_LIMITS } from "../../sandbox/undo/journal.js";

const MOST_LISTED = 200;
const MOST_SEARCHED = 20_000;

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
  const isNamed = [...permissions.read, ...permissions.write].includes(join(top ?? "", ".git"));
  const history = isNamed ? `, with the history of all of ${top}` : "";
  const outside =
    seen === permissions ? [] : [`${seen.write.includes(store) ? "reads and writes" : "reads"} ${store}${history}`];
  const git = [
    ...(personal ? ["reads the current project's repository"] : []),
    ...outside,
    ...(personal || seesRepository(seen)
      ? ["gets your name, e-mail and commit settings, and none of your credentials"]
      : []),
  ];
  return [
    ["Git", withGit ? git : []],
    ["Without", withheld.flatMap((item) => WITHOUT[item] ?? [])],
    ["Browser", browserDriverOf(program) ? ["runs headless, and in this sandbox instead of its own"] : []],
    [
      "Hides",
      [
        "secret files such as .env, and git history that contains one, unless you grant that path by name",
        ...(entry.permissions.hide ?? []),
      ],
    ],
    [
      "Guards",
      permissions.write.length > 0
        ? ["it cannot create or change git hooks, or the settings of agents, editors and CI"]
        : [],
    ],
  ];
}

export function describeUndo(): string {
  const { days, serverMb, fileMb } = UNDO_LIMITS;
  return `Old contents are kept for ${days} days, up to ${serverMb} MB for each server and ${fileMb} MB for each file.`;
}

/** For `explain`: what is hidden among its grants as they are now. */
export function hiddenRows(proposal: Proposal, places: Places): Row[] {
  if (!proposal.sandboxed) return [];
  let folders = 0;
  const examiner = new Examiner(subjectOf(proposal, places), {
    watch: () => ++folders <= MOST_SEARCHED,
    remembers: false,
  });
  const { secrets, censored, histories } = atOneGo(examiner.look());
  const { closed } = examiner;
  const named = (paths: Iterable<string>, why = ""): string[] =>
    [...paths]
      .map((path) => (isWithin(places.projectRoot, path) ? relative(places.projectRoot, path) : path) + why)
      .sort();
  const hidden = [
    ...named(secrets.filter((path) => !closed.has(path))),
    ...named(histories, " (its history holds a secret or more than the project, or is too large to tell)"),
    ...named(
      censored.map(([path]) => path),
      " (its credentials)",
    ),
    ...named(closed, " (cannot be looked into)"),
  ];
  const more = hidden.length - MOST_LISTED;
  return [
    ["Hidden", [...hidden.slice(0, MOST_LISTED), ...(more > 0 ? [`and ${more} more`] : []), "the rest of the disk"]],
    ["Undo", proposal.permissions.write.length > 0 ? [describeUndo()] : []],
  ];
}
