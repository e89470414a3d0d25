import type { Places } from "../../policy/paths.js";
import { withRepository } from "../../sandbox/inside/repository.js";
import type { Subject } from "../../sandbox/project/rules.js";
import type { Proposal } from "../approval/proposal.js";

/** What the rules for files need of a proposal. Its `read` has only what was granted: to name a repository is to open its history. */
export function subjectOf({ entry, permissions, withheld }: Proposal, places: Places): Subject {
  const { write } = withheld.includes("repository") ? permissions : withRepository(permissions, places);
  return {
    places,
    read: permissions.read,
    write,
    patterns: entry.permissions.hide ?? [],
    isDangerous: permissions.trustMode === "dangerous",
  };
}
