/** `resources`, `read`, `prompts` and `prompt`. */
import { contentsText, promptsReport, promptText, resourcesOf, resourcesReport } from "../../../hosts/browsing.js";
import { parseJsonArguments, splitPairs } from "../../arguments.js";
import { listEach } from "../../listing.js";
import type { Session } from "../../session.js";
import { askingOptions, type Flags, liveSession } from "./call.js";

export async function resources(session: Session, named: string[]): Promise<number | undefined> {
  const gateway = await session.open();
  return listEach(
    session,
    gateway.fleet.namedOrEnabled(named),
    (id) => resourcesOf(gateway, id),
    (lists) => {
      const all = {
        resources: lists.flatMap((list) => list.resources),
        templates: lists.flatMap((list) => list.templates),
      };
      return [resourcesReport(all), all];
    },
  );
}

export async function prompts(session: Session, named: string[]): Promise<number | undefined> {
  const gateway = await session.open();
  return listEach(
    session,
    gateway.fleet.namedOrEnabled(named),
    (id) => gateway.start(id),
    () => [promptsReport(gateway.prompts()), { prompts: gateway.prompts() }],
  );
}

export async function read(session: Session, server: string, uri: string, flags: Flags): Promise<undefined> {
  const result = await (await session.open()).read(server, uri, askingOptions(session, server, flags));
  const [only, second] = result.contents;
  // Bytes are of use in a file or a pipe, and of none on a terminal.
  if (only?.blob !== undefined && !second && !session.flags.json && !process.stdout.isTTY)
    return void process.stdout.write(Buffer.from(only.blob, "base64"));
  session.print(contentsText(result), result, "verbatim");
}

export async function prompt(
  session: Session,
  server: string,
  name: string,
  words: string[],
  flags: Flags,
): Promise<undefined> {
  const base = parseJsonArguments(flags.args);
  const pairs = splitPairs(words);
  const gateway = await session.open();
  const offered = (await liveSession(gateway, server, flags))?.offer.prompts.find(
    (each) => each.prompt === name || each.name === name,
  );
  const reference = { server, prompt: offered?.prompt ?? name };
  const result = await gateway.getPrompt(
    reference,
    { ...base, ...Object.fromEntries(pairs) },
    askingOptions(session, server, flags),
  );
  session.print(promptText(result), result, "verbatim");
}
