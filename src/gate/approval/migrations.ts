/** How what an earlier release stored is brought up to date. `migrations/` has the only code that knows those formats. */

import type { Listing } from "../../policy/pins.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import type { Approval } from "./consent-file.js";
import type { Basis, Proposal } from "./proposal.js";

export interface Migrations {
  /** For an approval whose terms are not today's. What it returns is checked like any stored one. */
  approval(stored: Approval, current: CurrentEntry): Approval;
  listing(stored: Listing): Listing;
  /** For pins that can be brought up to date only beside what the server has just sent. */
  pins(pinned: Listing, sent: Listing, sanitizer: Pick<Sanitizer, "everyKnown" | "canShow">): Listing;
}

export interface CurrentEntry {
  readonly searchPath: string | undefined;
  propose(basis: Basis): Proposal;
}
