import { Option } from "commander";
import { type Group, repeated, trustOption, YES } from "./define.js";

export const access: Group = (command, program) => {
  const approval = () => import("../commands/access/approve.js");
  command("approve [id...]", "review what servers may access, and let them run", approval, "approve")
    .option("--unsandboxed", "run it with no sandbox, on this machine only")
    .option("--no-start", "do not install and start it now")
    .option("-y, --yes", YES);
  command(
    "allow <id>",
    "give a server more access, or take access back",
    () => import("../commands/access/allow.js"),
    "allow",
  )
    .option("--remove", "remove these grants instead of adding them")
    .option("--suggested", "grant what its entry mentions and what it was recently refused")
    .option("--network <host>", "a host that it may reach: name, *.name or name:port", repeated)
    .option("--read <path>", "a path that it may read", repeated)
    .option("--write <path>", "a path that it may change", repeated)
    .option("--install-network <host>", "a host that its install may reach", repeated)
    .option("--listen <port>", "a port on which this machine may reach it", repeated)
    .option("--unix-sockets", "let it use unix sockets, as browsers need to")
    .addOption(
      new Option("--sampling <verdict>", "whether it may use your agent's model").choices(["deny", "ask", "allow"]),
    )
    .addOption(trustOption())
    .option("-y, --yes", YES);
  command("label <id>", "show or correct which tools only read", () => import("../commands/access/label.js"), "label")
    .option("--reads <tool>", "this tool only reads, so it never asks", repeated)
    .option("--fetches <tool>", "this tool reads from a URL that the model chooses", repeated)
    .option("--acts <tool>", "this tool sends, publishes, pays or changes something", repeated)
    .option("-y, --yes", YES);
  command("revoke <id>", "stop a server and withdraw its approval", approval, "revoke").option(
    "--purge",
    "delete the server's data too",
  );

  const auth = program.command("auth").description("log in to remote servers");
  const logins = () => import("../commands/access/auth.js");
  command("status [id]", "show whether you are logged in", logins, "status", auth);
  command("login <id>", "log in through the browser", logins, "login", auth);
  command("logout <id>", "revoke and delete the tokens", logins, "logout", auth);

  const secret = program.command("secret").description("manage tokens in the keychain");
  const secrets = () => import("../commands/access/secret.js");
  command("set <name>", "store or replace a token, read from a prompt or stdin", secrets, "set", secret);
  command("list", "list the names of the stored tokens", secrets, "list", secret);
  command("unset <name>", "delete a stored token", secrets, "unset", secret);
};
