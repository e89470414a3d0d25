import { type Group, repeated, trustOption, YES } from "./define.js";

export const setup: Group = (command) => {
  command(
    "protect",
    "move your agents' servers into the sandbox",
    () => import("../commands/setup/protect.js"),
    "protectHosts",
  )
    .option("--host <name>", "only this agent, such as claude-code or cursor", repeated)
    .option("--unsandboxed <id>", "run this server with no sandbox, if it cannot be confined", repeated)
    .option("--dry-run", "only show what is there, and what would change")
    .option("--details", "show every permission that each server would get")
    .option("-y, --yes", YES);
  command(
    "unprotect",
    "restore your agents' original entries",
    () => import("../commands/setup/unprotect.js"),
    "unprotectHosts",
  )
    .option("--host <name>", "only this agent", repeated)
    .option("--all", "in every project, not just this one")
    .option("-y, --yes", YES);
  command("add <id> [command...]", "add a server to the config", () => import("../commands/setup/add.js"), "add")
    .option("--url <url>", "add a remote server at this URL")
    .option(
      "--env <name[=value]>",
      "set a variable; with no value, use yours from the environment or the keychain",
      repeated,
    )
    .option("--header <name:value>", "a header for a remote server", repeated)
    .option("--bearer-env <name>", "send this variable as a bearer token")
    .option("--oauth", "log in through the browser")
    .addOption(trustOption())
    .option("-y, --yes", "store literal tokens in the keychain without asking");
  command(
    "import <file>",
    "copy the servers from an agent's config file",
    () => import("../commands/setup/import.js"),
    "importServers",
  )
    .option("--dry-run", "only show what would be added")
    .option("-y, --yes", "write, and store literal tokens, without asking");
  command(
    "remove <id>",
    "remove a server, and keep a copy of its data",
    () => import("../commands/setup/remove.js"),
    "remove",
  ).option("--purge", "delete the server's data too");
};
