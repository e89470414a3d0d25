import type { Group } from "./define.js";

export const observe: Group = (command) => {
  const state = () => import("../commands/status.js");
  command("status", "show each server's state and next action", state, "status");
  command("explain <id>", "show what a server can touch, and why", state, "explain");

  const log = () => import("../commands/audit.js");
  const audit = command("audit", "read the audit log", log, "audit")
    .option("--server <id>", "only this server")
    .option("--tool <name>", "only this tool")
    .option("--since <time>", "a date, or an age such as 30m, 2h or 7d")
    .option("--until <time>", "likewise")
    .option("--denied", "only denials")
    .option("--all-projects", "every project, not just this one")
    .option("--summary", "calls, denials and hosts for each server")
    .option("-f, --follow", "keep printing new records");
  command("verify", "check that no record was changed", log, "verify", audit);
};
