import { type Group, repeated, trustOption } from "./define.js";

export const setup: Group = (command) => {
  command("add <id> [command...]", "add a server: put -- before its command", () => import("../commands/add.js"), "add")
    .option("--url <url>", "a remote server")
    .option("--env <name[=value]>", "a variable; the name alone passes yours on", repeated)
    .option("--header <name:value>", "a header for a remote server", repeated)
    .option("--bearer-env <name>", "send this variable as a bearer token")
    .option("--oauth", "log in through the browser")
    .addOption(trustOption())
    .option("-y, --yes", "store literal tokens in the keychain without asking");
  command("import <file>", "add the servers of another host", () => import("../commands/import.js"), "importServers")
    .option("--dry-run", "only show what would be added")
    .option("-y, --yes", "write, and store literal tokens, without asking");
};
