/** SOBA's `/mcp` commands. They are for the user to type: no tool leads here. */

import { effectRows } from "../advice/words/flows.js";
import {
  authReport,
  logoutReport,
  reloadReport,
  revokeReport,
  secretsReport,
  statusReport,
} from "../advice/words/reports.js";
import { closest } from "../base/closest.js";
import { GateError } from "../base/errors.js";
import type { Spelling } from "../base/hint.js";
import { counted, table } from "../redact/layout.js";
import { printable } from "../redact/printable.js";
import { Secret } from "../redact/secret.js";
import { contentsText, promptsReport, promptText, resourcesOf, resourcesReport } from "./browsing.js";
import type { FullGateway } from "./gateway.js";
import { effectsOf, findingsOf } from "./manage/tool-review.js";

export interface CommandResult {
  readonly ok: boolean;
  /** Redacted, and safe to print. */
  readonly text: string;
  /** What the CLI prints with `--json`. For a failure, `{ error: { code, message, hint } }`. */
  readonly data: unknown;
}

type Outcome = readonly [text: string, data: unknown];

interface Command {
  readonly operands: string;
  run(gateway: FullGateway, first: string, rest: string): Promise<Outcome> | Outcome;
}

const ALSO_SLASH_COMMANDS = ["approve", "revoke", "explain", "auth", "secret", "status"];

const lifecycle = (action: "start" | "stop" | "restart"): Command => ({
  operands: "<id>",
  async run(gateway, id) {
    await gateway[action](id);
    const server = gateway.status(asSlashCommand(gateway)).servers.find((each) => each.id === id);
    const tools = gateway.tools().filter((tool) => tool.server === id);
    if (action === "stop") return [`${id} is ${server?.state}.`, server];
    const started = gateway.fleet.get(id);
    const review = table([...effectRows(effectsOf(started)), ["Warning", findingsOf(started)]]);
    return [`${id} is ${server?.state}, with ${counted(tools.length, "tool")}.${review && `\n${review}`}`, server];
  },
});

const reported = <T>(data: T, words: (data: T) => string): Outcome => [words(data), data];

export const COMMANDS: Readonly<Record<string, Command>> = {
  status: {
    operands: "",
    run: (gateway) =>
      reported(gateway.status(asSlashCommand(gateway)), (status) => statusReport(status, asSlashCommand(gateway))),
  },
  start: lifecycle("start"),
  stop: lifecycle("stop"),
  restart: lifecycle("restart"),
  reload: { operands: "", run: async (gateway) => reported(await gateway.reload(), reloadReport) },
  explain: { operands: "<id>", run: async (gateway, id) => reported(await gateway.explain(id), ({ text }) => text) },
  approve: {
    operands: "<id> [--unsandboxed]",
    async run(gateway, id, flag) {
      if (flag !== "" && flag !== "--unsandboxed") throw usage("approve");
      await gateway.reload();
      const { entry, pins } = await gateway.approve(id, { unsandboxed: flag !== "" });
      const warnings = gateway
        .mistakesIn(id)
        .map((mistake) => `\nWarning: ${mistake}`)
        .join("");
      return [(entry || pins ? `Approved ${id}.` : `${id} is already approved.`) + warnings, { approved: [id] }];
    },
  },
  revoke: {
    operands: "<id> [--purge]",
    async run(gateway, id, flag) {
      if (flag !== "" && flag !== "--purge") throw usage("revoke");
      return reported(await gateway.revoke(id, flag !== ""), (revoked) =>
        revokeReport(revoked, asSlashCommand(gateway)),
      );
    },
  },
  "auth status": {
    operands: "<id>",
    run: async (gateway, id) =>
      reported(await gateway.authStatus(id, asSlashCommand(gateway)), (auth) => authReport(id, auth)),
  },
  "auth login": {
    operands: "<id>",
    run: async (gateway, id) => reported(await gateway.login(id), () => `Logged in to ${id}.`),
  },
  "auth logout": {
    operands: "<id>",
    run: async (gateway, id) => reported(await gateway.logout(id), (outcome) => logoutReport(id, outcome)),
  },
  "secret list": {
    operands: "",
    run: (gateway) => reported({ secrets: gateway.secrets.list() }, ({ secrets }) => secretsReport(secrets)),
  },
  "secret set": {
    operands: "<name> <value>",
    async run({ sanitizer, secrets }, name, value) {
      sanitizer.redactor.addFound(value);
      await secrets.set(name, new Secret(value));
      return [`Stored ${name} in the keychain.`, { stored: name }];
    },
  },
  "secret unset": {
    operands: "<name>",
    run: async ({ secrets }, name) =>
      reported({ removed: await secrets.unset(name) }, ({ removed }) =>
        removed ? `Removed ${name}.` : `${name} was not stored.`,
      ),
  },
  resources: {
    operands: "<id>",
    run: async (gateway, id) => reported(await resourcesOf(gateway, id), resourcesReport),
  },
  read: {
    operands: "<id> <uri>",
    run: async (gateway, id, uri) => reported(await gateway.read(id, uri), contentsText),
  },
  prompts: {
    operands: "",
    run: (gateway) => reported({ prompts: gateway.prompts() }, ({ prompts }) => promptsReport(prompts)),
  },
  prompt: {
    operands: "<id> <name> [key=value…]",
    async run(gateway, server, rest) {
      const [prompt = "", ...words] = wordsOf(rest);
      const pairs = words.map((word) => /^([^=]+)=(.*)$/s.exec(word)?.slice(1));
      if (pairs.includes(undefined)) throw usage("prompt");
      return reported(await gateway.getPrompt({ server, prompt }, Object.fromEntries(pairs as string[][])), promptText);
    },
  },
  help: {
    operands: "",
    run: () => [Object.keys(COMMANDS).map(synopsis).join("\n"), { commands: Object.keys(COMMANDS) }],
  },
};

export async function runCommand(gateway: FullGateway, line: string): Promise<CommandResult> {
  try {
    const [text, data] = await gateway.guard(() => dispatch(gateway, line));
    return { ok: true, text, data };
  } catch (thrown) {
    const error = gateway.sanitizer.error(thrown, asSlashCommand(gateway)).toJSON();
    return { ok: false, text: `${error.message}\n${error.hint}`, data: { error } };
  }
}

/** Where a `/mcp` command does the same as the CLI's, the user need not leave the session. */
export function asSlashCommand({ project }: Pick<FullGateway, "project">): Spelling {
  return (command) => {
    const [name = ""] = command.line.split(" ");
    return ALSO_SLASH_COMMANDS.includes(name) && !command.needsTerminal
      ? `/mcp ${command.line}`
      : project.spelling(command);
  };
}

async function dispatch(gateway: FullGateway, line: string): Promise<Outcome> {
  const [, group, verb, first = "", rest = ""] =
    /^\s*(?:\/mcp\b\s*)?(?:(auth|secret)\s+)?(\S*)\s*(\S*)\s*(.*)$/s.exec(line.trimEnd()) ?? [];
  const name = group ? `${group} ${verb}` : verb || "status";
  const command = Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined;
  if (!command) {
    const guess = closest(name, Object.keys(COMMANDS));
    // The line is not quoted: it may hold a secret.
    throw new GateError(
      "usage",
      "Unknown /mcp command.",
      guess ? `Did you mean ${synopsis(guess)}?` : "For the list, run /mcp help",
    );
  }
  const given = [first, rest].filter(Boolean).length;
  const [least, most] = [/</g, /[<[]/g].map((mark) => command.operands.match(mark)?.length ?? 0) as [number, number];
  if (given < least || given > most) throw usage(name);
  const [text, data] = await command.run(gateway, first, rest);
  return [printable(text), data];
}

function synopsis(name: string): string {
  return `/mcp ${name} ${COMMANDS[name]?.operands}`.trimEnd();
}

function usage(name: string): GateError {
  return new GateError("usage", `That is not how /mcp ${name} is used.`, `Write ${synopsis(name)}`);
}

export function wordsOf(line: string): string[] {
  const words = line.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return words.map((word) => word.replace(/^([^="']*=)?(["'])(.*)\2$/s, "$1$3"));
}
