import { type Group, repeated, trustOption, YES } from "./define.js";

export const setup: Group = (command) => {
  command(
    "protect",
    "put every host's servers behind the gate",
    () => import("../commands/setup/protect.js"),
    "protectHosts",
  )
    .option("--host <name>", "only this host, such as claude-code or cursor", repeated)
    .option("--unsandboxed <id>", "run this one with no sandbox, if it can have none", repeated)
    .option("--dry-run", "only show what is there, and what would change")
    .option("--details", "show all that each server would be allowed")
    .option("-y, --yes", YES);
  command(
    "unprotect",
    "put the hosts' own entries back",
    () => import("../commands/setup/unprotect.js"),
    "unprotectHosts",
  )
    .option("--host <name>", "only this host", repeated)
    .option("--all", "in every project, not just this one")
    .option("-y, --yes", YES);
  command(
    "add <id> [command...]",
    "add a server: put -- before its command",
    () => import("../commands/setup/add.js"),
    "add",
  )
    .option("--url <url>", "a remote server")
    .option("--env <name[=value]>", "a variable; the name alone passes yours on", repeated)
    .option("--header <name:value>", "a header for a remote server", repeated)
    .option("--bearer-env <name>", "send this variable as a bearer token")
    .option("--oauth", "log in through the browser")
    .addOption(trustOption())
    .option("-y, --yes", "store literal tokens in the keychain without asking");
  command(
    "import <file>",
    "add the servers of another host",
    () => import("../commands/setup/import.js"),
    "importServers",
  )
    .option("--dry-run", "only show what would be added")
    .option("-y, --yes", "write, and store literal tokens, without asking");
  command(
    "remove <id>",
    "take a server out, and set its data aside",
    () => import("../commands/setup/remove.js"),
    "remove",
  ).option("--purge", "delete its data instead");
};
