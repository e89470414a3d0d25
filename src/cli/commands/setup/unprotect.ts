import { type Original, Originals } from "../../../adopt/entries/originals.js";
import { short } from "../../../adopt/report.js";
import { unprotect } from "../../../adopt/unprotect.js";
import { hostsNamed } from "../../../config/hosts.js";
import { exitCodeOf, GateError } from "../../../errors.js";
import { keyText } from "../../../words/layout.js";
import { agreed } from "../../prompt.js";
import type { Session } from "../../session.js";

export async function unprotectHosts(
  session: Session,
  flags: { host?: string[]; yes?: boolean },
): Promise<number | undefined> {
  const core = session.core({ user: false });
  const originals = new Originals(core);
  const named = hostsNamed(flags.host ?? []).map(({ id }) => id);
  const chosen = originals.list().filter(({ host }) => named.length === 0 || named.includes(host));
  if (chosen.length === 0) return session.print("Nothing is protected.", { restored: [], gone: [] });

  const byFile = (heading: string, entries: readonly Original[]): string[] => {
    const lines = [...new Set(entries.map(({ file }) => file))].map((file) => {
      const names = new Set(entries.filter((each) => each.file === file).map(({ name }) => keyText(name)));
      return `  ${short(file, core.project.places)}: ${[...names].join(", ")}`;
    });
    return lines.length > 0 ? [heading, ...lines] : [];
  };
  if (!flags.yes) {
    session.note(byFile("These would run with no sandbox again, with their tokens in clear text:", chosen).join("\n"));
    if (!session.interactive)
      throw new GateError(
        "denied",
        "Nothing was changed: there is nobody to ask.",
        "Run this in a terminal, or add --yes.",
      );
    if (!(await agreed("Put the original entries back?")))
      throw new GateError("denied", "Nothing was changed.", "They stay protected.");
  }

  const { restored, gone, failed } = await unprotect(chosen, originals);
  const errors = failed.map(({ file, failure }) => ({ file, error: session.safe(failure) }));
  const lines = [
    ...byFile("Put back:", restored),
    ...byFile("Changed or deleted since, and left so:", gone),
    ...(restored.length > 0
      ? ["Restart those hosts. soba-gate keeps its own entries and secrets until you remove them."]
      : []),
  ];
  const data = (entries: Original[]): object[] => entries.map(({ host, file, name }) => ({ host, file, name }));
  const error = errors[0]?.error;
  session.print(lines.join("\n"), { restored: data(restored), gone: data(gone), ...(error && { error, errors }) });
  if (!session.flags.json)
    for (const each of errors) session.complain(each.error, short(each.file, core.project.places));
  return error && exitCodeOf(error.code);
}
