/** A prompt for `/mcp` commands and calls. Its history is in memory only, and never holds a `secret` line. */

import { createInterface } from "node:readline";
import { GateError } from "../../../base/errors.js";
import { asSlashCommand, COMMANDS, runCommand, wordsOf } from "../../../hosts/commands.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { terminalBrowser } from "../../browser.js";
import type { Session } from "../../session.js";
import { callAndPrint } from "./call.js";
import { toolsReport } from "./tools.js";

const OWN_COMMANDS = "tools\ncall <id> <tool> [key=value…]\nexit";

/** Exits with the code of the last failure when it is fed a script, and with 0 in a terminal. */
export async function shell(session: Session): Promise<number> {
  if (session.flags.json)
    throw new GateError("usage", "A shell prints many results, so it has no --json.", "Run each command by itself.");
  const gateway = await session.open(session.interactive ? { browser: terminalBrowser } : {});
  if (session.interactive) session.note("Type help for the commands. Tab completes, and Ctrl-D leaves.");
  let exitCode = 0;
  for await (const typed of session.interactive ? typedLines(gateway) : createInterface({ input: process.stdin })) {
    const line = typed.trim();
    if (/^\/?(exit|quit)$/.test(line)) break;
    try {
      if (line !== "") exitCode = (await runLine(session, gateway, line)) || exitCode;
    } catch (thrown) {
      const { code, message, hint } = gateway.sanitizer.error(thrown, asSlashCommand(gateway));
      exitCode = session.fail(new GateError(code, message, hint));
    }
  }
  return session.interactive ? 0 : exitCode;
}

async function runLine(session: Session, gateway: FullGateway, line: string): Promise<number | undefined> {
  const [verb, server, tool, ...words] = wordsOf(line.replace(/^\/(mcp\s*)?/, ""));
  if (verb === "tools")
    return session.print(toolsReport(gateway) || "No server is ready. Run /mcp start <id>", undefined);
  if (verb === "call") {
    if (!server || !tool)
      throw new GateError("usage", "A call needs a server and a tool.", "Write call <id> <tool> [key=value…]");
    const json = words[0] === "--args" ? words.splice(0, 2)[1] : undefined;
    return session.interruptible((signal) =>
      callAndPrint(session, gateway, { server, tool }, words, { args: json, signal }),
    );
  }
  const wantsValue = verb === "secret" && server === "set" && tool && words.length === 0 && session.interactive;
  const result = await runCommand(
    gateway,
    wantsValue ? `${line} ${await (await import("../../prompt.js")).askForSecret(tool)}` : line,
  );
  if (result.ok) return session.print(verb === "help" ? `${result.text}\n${OWN_COMMANDS}` : result.text, undefined);
  const { code, message, hint } = (result.data as { error: GateError }).error;
  throw new GateError(code, message, hint);
}

/** The reader is closed between lines, so that a prompt has the keyboard to itself. */
async function* typedLines(gateway: FullGateway): AsyncGenerator<string> {
  const history: string[] = [];
  for (;;) {
    const reader = createInterface({
      input: process.stdin,
      output: process.stderr,
      history: [...history],
      completer: (line: string) => complete(gateway, line),
    });
    const line = await new Promise<string | undefined>((resolve) => {
      reader.on("close", () => resolve(undefined)).on("SIGINT", () => resolve(""));
      reader.question("soba-gate> ", resolve);
    });
    reader.close();
    if (line === undefined) return;
    if (line.trim() !== "" && !/\bsecret\b/.test(line)) history.unshift(line);
    yield line;
  }
}

export function complete(gateway: FullGateway, line: string): [string[], string] {
  const ids = gateway.fleet.ids;
  const phrases = [
    ...Object.entries(COMMANDS).flatMap(([name, { operands }]) =>
      operands.startsWith("<id>") ? ids.map((id) => `${name} ${id}`) : name,
    ),
    ...["tools", "exit", ...ids.map((id) => `call ${id}`)],
    ...gateway
      .tools()
      .flatMap(({ server, tool, inputSchema }) =>
        ["", ...Object.keys(inputSchema.properties ?? {})].map((key) => `call ${server} ${tool} ${key && `${key}=`}`),
      ),
  ].filter((phrase) => /^[\w .=-]+$/.test(phrase));
  const typed = line.replace(/^\/mcp\s+/, "").split(/\s+/);
  const partial = typed.pop() ?? "";
  const before = typed.slice(0, 3);
  const next = phrases
    .map((phrase) => phrase.split(" "))
    .flatMap((words) => (before.every((word, index) => words[index] === word) && words[before.length]) || []);
  const candidates = [...new Set(line.startsWith("/") && !line.includes(" ") ? ["/mcp"] : next)].filter((word) =>
    word.startsWith(partial),
  );
  return [candidates.map((word) => (word.endsWith("=") ? word : `${word} `)), partial];
}
