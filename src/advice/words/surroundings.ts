/** What a sandbox shows and hides besides the entry's grants. */
import { relative } from "node:path";
import type { Proposal } from "../../gate/approval/proposal.js";
import { browserDriverOf } from "../../install/programs/browser.js";
import { isWithin, type Places } from "../../policy/paths.js";
import type { Row } from "../../redact/layout.js";
import { repositoryOf, seesRepository, withRepository } from "../../sandbox/inside/repository.js";
import type { Plan } from "../../sandbox/plan.js";
import { Examiner } from "../../sandbox/project/examine.js";

const MOST_IN_A_NOTICE = 3;
const MOST_LISTED = 200;

/** For `approve` and `explain`. */
export function surroundingRows(
  { version, sandboxed, permissions, program, personal, entry }: Proposal,
  places: Places,
): Row[] {
  if (version === 1 || !sandboxed) return [];
  const seen = withRepository(permissions, places);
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
    ["Git", git],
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
export function hiddenRows({ version, sandboxed, permissions, entry }: Proposal, places: Places): Row[] {
  if (!sandboxed) return [];
  if (version === 1) {
    return [
      [
        "Hidden",
        [
          `.soba, root .env files not named above, the rest of the disk. For secrets at any depth: soba-gate approve ${entry.id}`,
        ],
      ],
      [
        "Guarded",
        permissions.write.length > 0
          ? [".git and the root's agent, editor and CI config are read-only unless named"]
          : [],
      ],
    ];
  }
  const subject = { places, permissions: withRepository(permissions, places), patterns: entry.permissions.hide ?? [] };
  const { secrets, censored, closed } = new Examiner(subject, false).look("search");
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

export function crowdNotices(
  { mounts }: Plan,
  { projectRoot }: Places,
  closed: readonly string[],
  crowded: readonly string[],
): string[] {
  const some = (paths: readonly string[]): string =>
    paths.slice(0, MOST_IN_A_NOTICE).join(", ") +
    (paths.length > MOST_IN_A_NOTICE ? ` and ${paths.length - MOST_IN_A_NOTICE} more` : "");
  const rootRemade = mounts.some(({ kind, path }) => kind === "hidden-directory" && path === projectRoot);
  const full = [...new Set([...(rootRemade ? [projectRoot] : []), ...crowded])];
  return [
    closed.length > 0 && `Hidden, since it cannot be searched for secrets: ${some(closed)}.`,
    full.length > 0 &&
      `No file can be added to ${some(full)}, and some are left out: there are too many .env and other protected files to mask, or a name is not UTF-8. Remove some.`,
  ].filter((notice) => notice !== false);
}
