import { Option } from "commander";
import { type Group, repeated, trustOption, YES } from "./define.js";

export const access: Group = (command, program) => {
  const approval = () => import("../commands/access/approve.js");
  command("approve [id...]", "review servers and record your consent", approval, "approve")
    .option("--unsandboxed", "run it with no sandbox, on this machine only")
    .option("--no-start", "do not install, list and pin it now")
    .option("-y, --yes", YES);
  command("allow <id>", "add a grant and approve that change", () => import("../commands/access/allow.js"), "allow")
    .option("--remove", "take these grants back instead")
    .option("--suggested", "all that its entry implies, and all that it was refused lately")
    .option("--network <host>", "a host, *.host or host:port", repeated)
    .option("--read <path>", "a path that it may read", repeated)
    .option("--write <path>", "a path that it may change", repeated)
    .option("--install-network <host>", "a host that its install may reach", repeated)
    .option("--listen <port>", "a port on which this machine may reach it", repeated)
    .option("--unix-sockets", "let it create unix sockets, as browsers must")
    .addOption(new Option("--sampling <verdict>", "its use of your host's model").choices(["deny", "ask", "allow"]))
    .addOption(trustOption())
    .option("-y, --yes", YES);
  command(
    "label <id>",
    "show or change which tools read, and which act",
    () => import("../commands/access/label.js"),
    "label",
  )
    .option("--reads <tool>", "it only reads, so it never asks", repeated)
    .option("--fetches <tool>", "it reads from an address that the call chooses", repeated)
    .option("--acts <tool>", "it sends, publishes, pays or changes something", repeated)
    .option("-y, --yes", YES);
  command("revoke <id>", "withdraw consent, and set its data aside", approval, "revoke").option(
    "--purge",
    "delete its data instead",
  );

  const auth = program.command("auth").description("log in to remote servers");
  const logins = () => import("../commands/access/auth.js");
  command("status [id]", "show the state and the next action", logins, "status", auth);
  command("login <id>", "log in through the browser", logins, "login", auth);
  command("logout <id>", "revoke and delete the tokens", logins, "logout", auth);

  const secret = program.command("secret").description("keep this project's secrets in the keychain");
  const secrets = () => import("../commands/access/secret.js");
  command("set <name>", "store a value from a prompt or stdin", secrets, "set", secret);
  command("list", "list the names", secrets, "list", secret);
  command("unset <name>", "remove one", secrets, "unset", secret);
};
