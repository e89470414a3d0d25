/** What `protect` offers once its own work is done. */

import { loadConfig } from "../../../policy/config/load.js";
import { counted } from "../../../redact/layout.js";
import type { Secret } from "../../../redact/secret.js";
import { hasSandbox } from "../../../sandbox/machine.js";
import { editConfig } from "../../../setup/config/editing.js";
import { STORED } from "../../../setup/entries/bindings.js";
import { clean, lingeringIn } from "../../../setup/entries/copies.js";
import type { Gateways } from "../../../setup/gateways.js";
import { fileOf } from "../../../setup/hosts/found.js";
import { foldersOf } from "../../../setup/hosts/table.js";
import type { Move, ProtectPlan } from "../../../setup/plan.js";
import { short } from "../../../setup/screens/columns.js";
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

/** Its own question, which `--yes` does not answer: it adds prompts, and a host that cannot ask would get refusals. */
export async function offerFlows(session: Session, moved: readonly Move[], yes: boolean | undefined): Promise<void> {
  const projects = [
    ...new Set(moved.flatMap(({ target, mends }) => (target && !mends ? target.destination.gateway.project : []))),
  ];
  const without = projects.filter(({ configFile }) => !loadConfig(configFile).flows);
  if (without.length === 0) return;
  const what = "a call that reaches outsiders, once a host has had both your data and an outsider's text";
  const files = without.map(({ configFile }) => short(configFile, session.gateway().project.places));
  if (!session.interactive || yes || !hasSandbox())
    return session.note(`To be asked before ${what}, put "flows": "ask" at the top of ${files.join(" and ")}.`);
  if (!(await agreed(`Also ask before ${what}?`))) return;
  for (const project of without) {
    await editConfig(project, async (draft) => {
      draft.set(["flows"], "ask");
      draft.save();
    });
  }
}
