import { variablesIn } from "../../../policy/config/placeholders.js";
import { keyText } from "../../../redact/layout.js";
import { editConfig } from "../../../setup/config/editing.js";
import { Originals } from "../../../setup/entries/originals.js";
import type { Session } from "../../session.js";

export async function remove(session: Session, id: string, flags: { purge?: boolean }): Promise<undefined> {
  const gateway = await session.open();
  const { configFile } = gateway.project;
  const { entry } = gateway.fleet.get(id).config;
  await gateway.logout(id);
  // Consent goes first: left behind, it would approve the same entry if a pull brought that back.
  const { setAside } = await gateway.revoke(id, flags.purge);
  const others = await editConfig(gateway.project, async (draft) => {
    const find = () => draft.config.servers.find((server) => server.id === id);
    for (let server = find(); server; server = find()) draft.removeServer(server);
    draft.save();
    return draft.config.servers.flatMap((server) => (server.entry ? variablesIn(server.entry) : []));
  });
  const unusedSecrets = (entry ? variablesIn(entry) : []).filter(
    (name) => gateway.secrets.list().includes(name) && !others.includes(name),
  );
  const startedBy = new Originals(gateway).list().filter((each) => each.id === id && each.configFile === configFile);
  const lines = [
    `Removed ${id} from ${configFile}.`,
    ...setAside.map((path) => `Its data is set aside in ${path}`),
    ...unusedSecrets.map(
      (name) =>
        `No entry uses the secret ${name} now. To delete it: ${gateway.project.spelling({ line: `secret unset ${name}` })}`,
    ),
    ...startedBy.map(
      ({ name, file }) =>
        `${keyText(name)} in ${file} still starts it. Delete that entry too, or restore the original with soba-gate unprotect`,
    ),
  ];
  return session.print(lines.join("\n"), { removed: id, setAside, unusedSecrets });
}
