/** What `protect` offers once its own work is done. */

import { effectsOf, findingsOf } from "../../../hosts/manage/tool-review.js";
import { counted } from "../../../redact/layout.js";
import type { Secret } from "../../../redact/secret.js";
import { STORED } from "../../../setup/entries/bindings.js";
import { clean, lingeringIn } from "../../../setup/entries/copies.js";
import type { Gateways } from "../../../setup/gateways.js";
import { fileOf } from "../../../setup/hosts/found.js";
import { foldersOf } from "../../../setup/hosts/table.js";
import type { Move, ProtectPlan } from "../../../setup/plan.js";
import { short } from "../../../setup/screens/columns.js";
import { warnOfFindings } from "../../first-contact.js";
import { agreed } from "../../prompt.js";
import type { Session } from "../../session.js";

interface Leftover {
  readonly file: string;
  readonly token: string;
  readonly cleaned?: true;
}

/** A host can make a new backup from an old one, so every run looks, for the tokens of earlier runs too. */
export async function offerCleaning(
  session: Session,
  { already }: ProtectPlan,
  moved: readonly Move[],
  gateways: Gateways,
  yes: boolean | undefined,
): Promise<Leftover[]> {
  const { places, env } = session.gateway().project;
  const files = new Map([
    ...already.map(({ file, host }) => [file, host] as const),
    ...moved.map((move) => [fileOf(move), move.host] as const),
  ]);
  const tokens = new Map<string, readonly [string, Secret]>();
  for (const { secrets } of files.size > 0 ? gateways.opened : []) {
    for (const name of secrets.list().filter((each) => each.startsWith(STORED))) {
      const secret = await secrets.get(name).catch(() => undefined);
      if (secret) tokens.set(secret.reveal(), [name.slice(STORED.length), secret]);
    }
  }
  const found = lingeringIn(files, [...tokens.values()], foldersOf(places.home, env));
  const copies = found.filter(({ isCopy }) => isCopy);
  const namesIn = ({ tokens: held }: (typeof found)[number]): string[] => held.map(([name]) => name);
  for (const each of found)
    session.note(
      `${namesIn(each).join(", ")} is still in ${short(each.file, places)}${each.isCopy ? ", a copy" : ": take it out"}.`,
    );

  const question = `Take the tokens out of ${counted(copies.length, "old file")}?`;
  const isWanted = copies.length > 0 && (yes || (session.interactive && (await agreed(question))));
  const cleaned = (isWanted ? copies : []).filter((copy) => {
    try {
      clean(copy);
      return true;
    } catch (error) {
      session.complain(session.safe(error), "warning");
      return false;
    }
  });
  if (cleaned.length > 0) session.note(`Took the tokens out of ${counted(cleaned.length, "old file")}.`);
  return found.flatMap((each) =>
    namesIn(each).map((token) => ({
      file: each.file,
      token,
      ...(cleaned.includes(each) && { cleaned: true as const }),
    })),
  );
}

/** For each server that is new behind the gate: how many of its tools act, and what in their words is suspect. */
export function reviewTools(session: Session, moved: readonly Move[]): void {
  const targets = new Set(moved.flatMap(({ target }) => (target && !target.isApproved ? target : [])));
  for (const { id, destination } of targets) {
    const server = destination.gateway.fleet.get(id);
    const { spelling } = server.project;
    const effects = [...effectsOf(server).values()];
    const asking = effects.filter((effect) => effect === "acts" || effect === "fetches").length;
    const findings = findingsOf(server);
    if (effects.length > 0)
      session.note(
        `${id}: ${asking} of ${counted(effects.length, "tool")} may ask first, once the agent has read untrusted text. To see which ones: ${spelling({ line: `label ${id}` })}`,
      );
    warnOfFindings(session, id, findings);
    if (findings.length > 0)
      session.note(
        `The model will follow instructions in those descriptions. To read them: ${spelling({ line: `tools ${id} --full` })}`,
      );
  }
}
