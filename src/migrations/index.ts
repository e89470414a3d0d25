/** All that reads a stored format of an earlier release. */
import type { Migrations } from "../gate/approval/migrations.js";
import { migrateApproval } from "./approvals.js";
import { migrateListing, migratePins } from "./pins.js";

export const MIGRATIONS: Migrations = { approval: migrateApproval, listing: migrateListing, pins: migratePins };
