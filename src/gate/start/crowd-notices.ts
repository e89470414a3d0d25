import type { Places } from "../../policy/paths.js";
import type { Plan } from "../../sandbox/plan.js";

const MOST_IN_A_NOTICE = 3;

/** What the user is told when whole folders had to be masked. */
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
