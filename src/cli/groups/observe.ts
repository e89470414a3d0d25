import { type Group, repeated, YES } from "./define.js";

export const observe: Group = (command) => {
  const state = () => import("../commands/observe/status.js");
  command("status", "show what is protected and running, and each next action", state, "status").option(
    "--check",
    "exit 1 unless every server of every host is protected",
  );
  command("explain <id>", "show what a server can touch, and why", state, "explain");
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
    "restart a server under each host that runs it",
    () => import("../commands/observe/restart.js"),
    "restart",
  );

  command(
    "undo <id>",
    "take back what its last writing call did to your files",
    () => import("../commands/observe/undo.js"),
    "undo",
  )
    .option("--call <id>", "an earlier call, by its id or the start of it")
    .option("--dry-run", "show what would be done")
    .option("-y, --yes", YES);

  const log = () => import("../commands/observe/audit.js");
  const audit = command("audit", "read the audit log", log, "audit")
    .option("--server <id>", "only this server; takes *, and may be repeated", repeated)
    .option("--tool <name>", "only this tool; likewise", repeated)
    .option("--since <time>", "today, yesterday, a date, or an age such as 30m, 2h or 7d")
    .option("--until <time>", "likewise")
    .option("--denied", "only denials")
    .option("--all-projects", "every project, not just this one")
    .option("--summary", "calls, denials, files, bytes and hosts for each server")
    .option("-f, --follow", "keep printing new records; with --json, one on each line");
  command("verify", "check that no record was changed", log, "verify", audit);

  const complete = () => import("../commands/observe/completion.js");
  command(
    "completion <shell>",
    "print the completion script for bash, zsh or fish",
    complete,
    "completion",
  ).allowExcessArguments();
};
