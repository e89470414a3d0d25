/** The command line. Each command's code is loaded only when it runs. */
import { Command, CommanderError } from "commander";
import { closest } from "../base/closest.js";
import { GateError } from "../base/errors.js";
import { VERSION } from "../base/version.js";
import { access } from "./groups/access.js";
import type { Define } from "./groups/define.js";
import { observe } from "./groups/observe.js";
import { setup } from "./groups/setup.js";
import { upkeep } from "./groups/upkeep.js";
import { use } from "./groups/use.js";
import { addHelp } from "./help.js";
import { Session } from "./session.js";

const GROUPS = { "Set up": setup, "Give access": access, "See what happens": observe, Use: use, Maintain: upkeep };

export async function run(argv: readonly string[]): Promise<number> {
  const program = new Command("soba-gate")
    .description(
      "Run MCP servers in a sandbox, with only the access that you grant, and keep an audit log of what they do.",
    )
    .version(VERSION)
    .option("--project <dir>", "use this project (default: the nearest folder with .soba/mcp.json)")
    .option("--config <file>", "use this config file (default: .soba/mcp.json)")
    .option("--user", "work on your user-level servers, which run in every project")
    .option("--no-user", "work only on the project's servers")
    .option("--json", "print exactly one JSON document")
    .exitOverride()
    .configureOutput({ outputError: () => {} });
  const session = new Session(() => program.opts());
  let exitCode = 0;
  const define: Define = (usage, description, load, name, parent = program) =>
    parent
      .command(usage)
      .description(description)
      .action(async (...operands) => {
        if (name !== "add" && /^\S+ [<[]id\b/.test(usage)) session.ids = [operands[0] ?? []].flat();
        exitCode = (await (await load())[name](session, ...(operands as never[]))) ?? 0;
      });
  for (const [heading, commands] of Object.entries(GROUPS)) commands(define, program.commandsGroup(`${heading}:`));
  addHelp(program);
  program.helpCommand(true).action(async () => {
    exitCode = await (await import("./commands/observe/status.js")).status(session);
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
