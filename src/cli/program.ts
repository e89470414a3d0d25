/** The command line. Each command's code is loaded only when it runs. */
import { Command, CommanderError, Option } from "commander";
import { TRUST_MODES } from "../config/entry.js";
import { closest } from "../config/suggest.js";
import { GateError } from "../errors.js";
import { VERSION } from "../version.js";
import { Session } from "./session.js";

/** Returns the exit code, or nothing for 0. */
type Handler = (session: Session, ...operands: never[]) => Promise<number | undefined>;

const LOAD = {
  add: () => import("./commands/add.js"),
  allow: () => import("./commands/allow.js"),
  approve: () => import("./commands/approve.js"),
  audit: () => import("./commands/audit.js"),
  auth: () => import("./commands/auth.js"),
  call: () => import("./commands/call.js"),
  doctor: () => import("./commands/doctor.js"),
  import: () => import("./commands/import.js"),
  redact: () => import("./commands/redact.js"),
  secret: () => import("./commands/secret.js"),
  serve: () => import("./commands/serve.js"),
  shell: () => import("./commands/shell.js"),
  status: () => import("./commands/status.js"),
  tools: () => import("./commands/tools.js"),
  update: () => import("./commands/update.js"),
};

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export async function run(argv: readonly string[]): Promise<number> {
  const program = new Command("soba-gate")
    .description("Run MCP servers under local policy, in a sandbox, with an audit log.")
    .version(VERSION)
    .option("--project <dir>", "the project (default: the nearest with .soba/mcp.json)")
    .option("--config <file>", "the config file (default: .soba/mcp.json)")
    .option("--json", "print exactly one JSON document")
    .exitOverride()
    .configureOutput({ outputError: () => {} });
  const session = new Session(() => program.opts());
  let exitCode = 0;
  defineCommands(program, (load) => async (...operands) => {
    exitCode = (await (await load())(session, ...(operands as never[]))) ?? 0;
  });
  try {
    await program.parseAsync(argv, { from: "user" });
  } catch (error) {
    const shownHelp = error instanceof CommanderError && error.exitCode === 0;
    if (!shownHelp) exitCode = session.fail(error instanceof CommanderError ? usageError(error, program) : error);
  }
  await session.close();
  return exitCode;
}

function defineCommands(
  program: Command,
  action: (load: () => Promise<Handler>) => (...operands: unknown[]) => Promise<void>,
): void {
  const command = (usage: string, description: string, load: () => Promise<Handler>, parent = program): Command =>
    parent.command(usage).description(description).action(action(load));
  const trust = (): Option => new Option("--trust <mode>", "set trustMode").choices(TRUST_MODES);
  const YES = "answer yes; for CI";

  program.action(action(handler(LOAD.status, "status"))).helpCommand(true);
  command("status", "show each server's state and next action", handler(LOAD.status, "status"));
  command("explain <id>", "show what a server can touch, and why", handler(LOAD.status, "explain"));
  command("approve [id...]", "review servers and record your consent", handler(LOAD.approve, "approve"))
    .option("--unsandboxed", "run it with no sandbox, on this machine only")
    .option("-y, --yes", YES);
  command("revoke <id>", "withdraw consent, and set its data aside", handler(LOAD.approve, "revoke")).option(
    "--purge",
    "delete its data instead",
  );
  command("tools [id...]", "start servers and list their tools", handler(LOAD.tools, "tools"));
  command("call <id> <tool> [key=value...]", "call one tool", handler(LOAD.call, "call"))
    .option("--args <json>", "arguments as a JSON object")
    .option("-y, --yes", "answer this call's prompt, and no other");
  command("allow <id>", "add a grant and approve that change", handler(LOAD.allow, "allow"))
    .option("--network <host>", "a host, *.host or host:port", repeated)
    .option("--read <path>", "a path that it may read", repeated)
    .option("--write <path>", "a path that it may change", repeated)
    .addOption(trust())
    .option("-y, --yes", YES);
  command("update <id>", "install the newest version that its entry allows", handler(LOAD.update, "update"));
  command("add <id> [command...]", "add a server: put -- before its command", handler(LOAD.add, "add"))
    .option("--url <url>", "a remote server")
    .option("--env <name[=value]>", "a variable; the name alone passes yours on", repeated)
    .option("--header <name:value>", "a header for a remote server", repeated)
    .option("--bearer-env <name>", "send this variable as a bearer token")
    .option("--oauth", "log in through the browser")
    .addOption(trust())
    .option("-y, --yes", "store literal tokens in the keychain without asking");
  command("import <file>", "add the servers of another host", handler(LOAD.import, "importServers"))
    .option("--dry-run", "only show what would be added")
    .option("-y, --yes", "write, and store literal tokens, without asking");

  const auth = program.command("auth").description("log in to remote servers");
  command("status [id]", "show the state and the next action", handler(LOAD.auth, "status"), auth);
  command("login <id>", "log in through the browser", handler(LOAD.auth, "login"), auth);
  command("logout <id>", "revoke and delete the tokens", handler(LOAD.auth, "logout"), auth);
  const secret = program.command("secret").description("keep this project's secrets in the keychain");
  command("set <name>", "store a value from a prompt or stdin", handler(LOAD.secret, "set"), secret);
  command("list", "list the names", handler(LOAD.secret, "list"), secret);
  command("unset <name>", "remove one", handler(LOAD.secret, "unset"), secret);

  const audit = command("audit", "read the audit log", handler(LOAD.audit, "audit"))
    .option("--server <id>", "only this server")
    .option("--tool <name>", "only this tool")
    .option("--since <time>", "a date, or an age such as 30m, 2h or 7d")
    .option("--until <time>", "likewise")
    .option("--denied", "only denials")
    .option("--all-projects", "every project, not just this one")
    .option("--summary", "calls, denials and hosts for each server")
    .option("-f, --follow", "keep printing new records");
  command("verify", "check that no record was changed", handler(LOAD.audit, "verify"), audit);
  command("serve [id...]", "offer the tools to an MCP host over stdio", handler(LOAD.serve, "serveHost"))
    .option("--host-asks", "leave call prompts to the host")
    .option("--bare-names", "for one server: leave prefixing to the host");
  command("shell", "a prompt for /mcp commands and calls", handler(LOAD.shell, "shell"));
  command("doctor", "prove the sandbox and keychain on this machine", handler(LOAD.doctor, "doctor"))
    .option("--suite", "also run the security regression scenarios")
    .option("--junit [file]", "with --suite: a JUnit report, to a file or stdout");
  command("redact", "filter stdin to stdout", handler(LOAD.redact, "redact")).option(
    "--pii",
    "also mask personal data",
  );
}

function handler<Name extends string>(
  load: () => Promise<NoInfer<Record<Name, Handler>>>,
  name: Name,
): () => Promise<Handler> {
  return async () => (await load())[name];
}

/** A stray word is never quoted back: it may be a secret that was meant for stdin. */
function usageError({ code, message }: CommanderError, program: Command): GateError {
  const names = program.commands.map((command) => command.name());
  const [word = ""] = program.args;
  const help = `Run soba-gate ${names.includes(word) ? `${word} ` : ""}--help`;
  if (code === "commander.excessArguments" && !names.includes(word)) {
    const guess = closest(word, names);
    return new GateError("usage", `Unknown command "${word}".`, guess ? `Did you mean "${guess}"?` : help);
  }
  if (code === "commander.excessArguments") {
    return new GateError(
      "usage",
      "Too many arguments.",
      word === "secret" ? "Give the value at the prompt, or on stdin." : help,
    );
  }
  const [cause = "", guess] = message.replace(/^error: (.)/, (_, first: string) => first.toUpperCase()).split("\n");
  const dashes =
    word === "add" && code === "commander.unknownOption" ? "Put -- before the server's command." : undefined;
  return new GateError(
    "usage",
    code === "commander.help" ? "A subcommand is missing." : cause,
    dashes ?? guess?.slice(1, -1) ?? help,
  );
}
