import { config as configureZod } from "zod/mini";
import { asGateError, exitCodeOf } from "../../../base/errors.js";
import { stringifyExact } from "../../../base/json.js";
import { textOf } from "../../../client/content.js";
import type { Progress } from "../../../client/messages.js";
import type { GatedCallOptions } from "../../../gate/call/call.js";
import type { Session as Live } from "../../../gate/servers/session.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { coerce, parseJsonArguments, splitPairs } from "../../arguments.js";
import type { Session } from "../../session.js";

export interface Flags {
  readonly args?: string;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
  readonly signal?: AbortSignal;
}

export async function call(
  session: Session,
  server: string,
  tool: string,
  words: string[],
  flags: Flags,
): Promise<number> {
  // Compiling a validator pays off only over many messages.
  configureZod({ jitless: true });
  return callAndPrint(session, await session.open(), { server, tool }, words, flags);
}

export async function callAndPrint(
  session: Session,
  gateway: FullGateway,
  wanted: { server: string; tool: string },
  words: string[],
  flags: Flags,
): Promise<number> {
  const base = parseJsonArguments(flags.args);
  const pairs = splitPairs(words);
  const live = await liveSession(gateway, wanted.server, flags);
  const offered = live?.offer.find(wanted) ?? live?.offer.find(wanted.tool);
  const args = { ...base, ...coerce(pairs, offered?.definition.inputSchema ?? {}) };
  if (flags.dryRun && live) {
    if (!offered) throw live.offer.unknown({ kind: "tool", by: "own", key: wanted.tool });
    const request = { method: "tools/call", subject: offered.definition.name, arguments: args } as const;
    const ruling = gateway.fleet.get(wanted.server).judge.rule({ proposal: live.proposal, request, item: offered });
    const { verdict, rule } = offered.withheld ? { verdict: "deny", rule: "pins" } : ruling;
    session.print(`${verdict}, by ${rule}. Nothing was sent.`, { decision: verdict, rule });
    return verdict === "deny" ? exitCodeOf("denied") : 0;
  }
  const reference = { server: wanted.server, tool: offered?.definition.name ?? wanted.tool };
  const result = await gateway.call(reference, args, askingOptions(session, wanted.server, flags));
  const text =
    result.content.length > 0
      ? result.content.map(textOf).join("\n")
      : (stringifyExact(result.structuredContent, 2) ?? "");
  session.print(text, result, "verbatim");
  return result.isError ? 1 : 0;
}

/** An unapproved request goes on without it, to be refused and recorded like any other. */
export function liveSession(gateway: FullGateway, server: string, { dryRun }: Flags): Promise<Live | undefined> {
  return gateway.fleet
    .get(server)
    .acquire()
    .catch((error) => {
      if (asGateError(error).code !== "not_approved" || dryRun) throw error;
      return undefined;
    });
}

export function askingOptions(session: Session, server: string, { yes, signal }: Flags): GatedCallOptions {
  const given = { answeredBy: yes ? ("flag" as const) : undefined, signal };
  if (!session.interactive) return given;
  session.gateway().abilities.elicitUrl = async (request) => (await import("../../form.js")).offerLink(request);
  const onProgress = ({ progress, total, message }: Progress): void =>
    session.note(`[${server}] ${progress}${total ? `/${total}` : ""} ${message?.replaceAll("\n", " ") ?? ""}`);
  return { ...given, onProgress };
}
