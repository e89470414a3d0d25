import { type Group, repeated, YES } from "./define.js";

export const observe: Group = (command) => {
  const state = () => import("../commands/observe/status.js");
  command("status", "show which servers are protected and running", state, "status").option(
    "--check",
    "exit 1 unless every server of every agent is protected",
  );
  command("explain <id>", "show everything that a server may access", state, "explain");
  command(
    "watch",
    "see calls as they happen, and answer prompts",
    () => import("../commands/observe/watch.js"),
    "watch",
  );
  command(
    "logs <id>",
    "show what a server printed and logged",
    () => import("../commands/observe/logs.js"),
    "logs",
  ).option("-f, --follow", "keep printing new lines");
  command(
    "restart <id>",
    "restart a server in every agent that runs it",
    () => import("../commands/observe/restart.js"),
    "restart",
  );

  command(
    "undo <id>",
    "revert a server's latest changes to your files",
    () => import("../commands/observe/undo.js"),
    "undo",
  )
    .option("--call <id>", "revert an earlier call, by its id or a prefix of that")
    .option("--dry-run", "show what would be done")
    .option("-y, --yes", YES);

  const log = () => import("../commands/observe/audit.js");
  const audit = command("audit", "read the audit log", log, "audit")
    .option("--server <id>", "only this server; takes *, and may be repeated", repeated)
    .option("--tool <name>", "only this tool; takes *, and may be repeated", repeated)
    .option("--since <time>", "start at today, yesterday, a date, or an age such as 30m or 7d")
    .option("--until <time>", "end at this time, written as for --since")
    .option("--denied", "only denials")
    .option("--all-projects", "every project, not just this one")
    .option("--summary", "show totals for each server")
    .option("-f, --follow", "keep printing new records; with --json, one on each line");
  command("verify", "check that no record was changed", log, "verify", audit);

  const complete = () => import("../commands/observe/completion.js");
  command(
    "completion <shell>",
    "print completions for bash, zsh or fish",
    complete,
    "completion",
  ).allowExcessArguments();
};
