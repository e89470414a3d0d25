import { exitCodeOf, GateError } from "../../../base/errors.js";
import { keyText } from "../../../redact/layout.js";
import { Originals } from "../../../setup/entries/originals.js";
import { Gateways } from "../../../setup/gateways.js";
import type { Found } from "../../../setup/hosts/found.js";
import { HOSTS, hostsNamed } from "../../../setup/hosts/table.js";
import { short } from "../../../setup/screens/columns.js";
import { choose, unprotect } from "../../../setup/unprotect.js";
import { agreed } from "../../prompt.js";
import type { Session } from "../../session.js";

interface Named {
  readonly host: string;
  readonly file: string;
  readonly name: string;
}

export async function unprotectHosts(
  session: Session,
  flags: { host?: string[]; all?: boolean; yes?: boolean },
): Promise<number | undefined> {
  const gateway = session.gateway({ user: false });
  const { places } = gateway.project;
  const originals = new Originals(gateway);
  const hosts = flags.host ? hostsNamed(flags.host) : HOSTS;
  const all = originals.list().filter(({ host }) => hosts.some(({ id }) => id === host));
  const { chosen, unknown } = choose(all, gateway.project, hosts, flags.all ?? false);
  const wanted = chosen.flatMap(({ file, originals: own }) => own.map(({ host, name }) => ({ host, file, name })));

  const byFile = (heading: string, entries: readonly Named[]): string[] => {
    const lines = [...new Set(entries.map(({ file }) => file))].map((file) => {
      const names = new Set(entries.filter((each) => each.file === file).map(({ name }) => keyText(name)));
      return `  ${short(file, places)}: ${[...names].join(", ")}`;
    });
    return lines.length > 0 ? [heading, ...lines] : [];
  };
  const rest = [
    ...byFile(
      "These stay behind soba-gate, because their original entries are not stored on this machine:",
      unknown.map(named),
    ),
    ...(wanted.length < all.length ? ["Other projects have protected entries. For those too, add --all"] : []),
  ];
  if (wanted.length === 0)
    return session.print(["There is nothing to put back here.", ...rest].join("\n"), { restored: [], gone: [] });

  if (!flags.yes) {
    session.note(byFile("These would run without soba-gate again, with any tokens in clear text:", wanted).join("\n"));
    if (!session.interactive)
      throw new GateError(
        "denied",
        "Nothing was changed: there is nobody to ask.",
        "Run this in a terminal, or add --yes.",
      );
    if (!(await agreed("Put the original entries back?")))
      throw new GateError("denied", "Nothing was changed.", "They stay as they are.");
  }

  const gateways = new Gateways(places.projectRoot);
  const outcome = await unprotect(chosen, originals, gateways).finally(() => gateways.close());
  const restored = outcome.restored.map(named);
  for (const { host, file, name } of restored) {
    const id = all.find((each) => each.host === host && each.name === name)?.id ?? name;
    gateway.record(id, { type: "unprotect", host, path: file });
  }
  const gone = outcome.gone.map(({ host, file, name }) => ({ host, file, name }));
  const errors = outcome.failed.map(({ file, failure }) => ({ file, error: session.safe(failure) }));
  const lines = [
    ...byFile("Put back:", restored),
    ...byFile("These entries are no longer in their files. Their originals are kept for a later run:", gone),
    ...rest,
    ...(restored.length > 0
      ? [
          `Restart those agents. soba-gate keeps its own entries and secrets, and each server's data in ${short(places.stateRoot, places)}/servers`,
        ]
      : []),
  ];
  const error = errors[0]?.error;
  session.print(lines.join("\n"), { restored, gone, ...(error && { error, errors }) });
  if (!session.flags.json) for (const each of errors) session.complain(each.error, short(each.file, places));
  return error && exitCodeOf(error.code);
}

function named({ host, file, server }: Found): Named {
  return { host: host.id, file, name: server.name };
}
