/** What the user sees of a server's tools once they are first listed. */

import { effectRows } from "../advice/words/flows.js";
import { advise, cli, type Hint } from "../base/hint.js";
import type { FullGateway } from "../hosts/gateway.js";
import { effectsOf, findingsOf, type Listed, labelWarnings } from "../hosts/manage/tool-review.js";
import { entriesOf, keyOf, type Listing } from "../policy/pins.js";
import { counted, keyText, linesOf, table } from "../redact/layout.js";
import { printable } from "../redact/printable.js";
import type { Session } from "./session.js";

/** Returns false if the user, having seen what is suspect, has revoked the server. */
export async function introduce(
  session: Session,
  gateway: FullGateway,
  listed: Listed,
  mayAsk: boolean,
): Promise<boolean> {
  const { id, offer, listing } = listed;
  const server = gateway.fleet.get(id);
  const spelled = (hint: Hint): string => hint.spelled(gateway.project.spelling);
  const effects = effectsOf(server, offer);
  const findings = findingsOf(server, listing);
  const next = [
    spelled(advise`To read their descriptions: ${cli(`tools ${id} --full`)}`),
    ...(effects.size > 0
      ? [spelled(advise`To correct which ones send or change something: ${cli(`label ${id}`)}`)]
      : []),
  ];
  const lines = [table(effectRows(effects)), ...next].filter(Boolean).join("\n");
  session.note(`${id}: ${counted(offer.tools.length, "tool")}\n${lines.replace(/^/gm, "  ")}`);
  warnOfFindings(session, id, [...labelWarnings(server, offer), ...findings]);
  if (findings.length === 0 || !mayAsk) return true;

  const { picked } = await import("./prompt.js");
  const choices = { revoke: "No, revoke it", read: "Show all that it says", keep: "Yes, keep it" };
  for (;;) {
    const answer = await picked(
      `The model will follow instructions in those descriptions. Keep ${id} approved?`,
      choices,
    );
    if (answer === "read") session.note(fullListing(id, listing));
    else if (answer === "keep") return true;
    else return gateway.revoke(id).then(() => false);
  }
}

export function warnOfFindings(session: Session, id: string, findings: readonly string[]): void {
  for (const finding of findings) session.note(`${id}: warning: ${finding}`);
}

/** Nothing is shortened, and each line of the server's is quoted, so that none can pose as a heading. */
export function fullListing(id: string, listing: Listing): string {
  const quoted = (text: string | undefined): string[] => (text ? [printable(text).replace(/^/gm, "  > ")] : []);
  const definitions = entriesOf(listing).map(({ kind, definition }) => {
    const { name: _name, icons: _icons, description, ...rest } = definition;
    const heading = `${id}: ${kind} ${keyText(keyOf(definition))}`;
    return [heading, ...quoted(description), ...linesOf(rest).map((line) => `  ${line}`)];
  });
  const instructions = listing.instructions ? [[`${id}: instructions`, ...quoted(listing.instructions)]] : [];
  return [...instructions, ...definitions].map((lines) => lines.join("\n")).join("\n\n");
}
