import { GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import type { TrustMode } from "../../../policy/config/entry.js";
import { table } from "../../../redact/layout.js";
import { Additions } from "../../../setup/additions/additions.js";
import { editConfig } from "../../../setup/config/editing.js";
import type { Fields } from "../../../setup/import/foreign.js";
import { offerToKeychain } from "../../additions.js";
import type { Session } from "../../session.js";

interface Flags {
  readonly url?: string;
  readonly env?: string[];
  readonly header?: string[];
  readonly bearerEnv?: string;
  readonly oauth?: boolean;
  readonly trust?: TrustMode;
  readonly yes?: boolean;
}

export async function add(session: Session, id: string, words: string[], flags: Flags): Promise<undefined> {
  const remote = flags.url !== undefined;
  const misplaced = remote
    ? flags.env || (flags.oauth && flags.bearerEnv)
    : flags.header || flags.bearerEnv || flags.oauth;
  if (remote === words.length > 0 || misplaced) {
    const hint = advise`Run ${cli("add <id> [--env …] -- <command>")}, or ${cli("add <id> --url <url> [--header …] [--oauth | --bearer-env …]")}`;
    throw new GateError("usage", "Give either a command or --url, with the flags that go with it.", hint);
  }
  const gateway = session.gateway({ user: false });
  return editConfig(gateway.project, async (draft) => {
    const additions = new Additions(gateway, draft);
    const { entry, grants } = additions.add(id, {
      ...(remote ? remoteEntry(flags) : localEntry(words, flags)),
      ...(flags.trust && { trustMode: flags.trust }),
    });
    draft.addServers(additions.entries);
    draft.save();
    const secrets = await offerToKeychain(session, additions.tokens, flags.yes);
    for (const warning of draft.config.servers.at(-1)?.warnings ?? [])
      session.note(`Warning: ${gateway.sanitizer.diagnostic(warning)}`);
    const lines = [
      `Added ${id} to ${gateway.project.configFile}.`,
      table(grants),
      `Next, run ${gateway.project.spelling({ line: `approve ${id}` })}`,
    ];
    return session.print(lines.filter(Boolean).join("\n"), {
      added: [{ id, entry }],
      ...secrets,
    });
  });
}

function localEntry([command, ...args]: string[], { env }: Flags): Fields {
  const variables = env?.map((word) => word.split(/=(.*)/s)).map(([name, value]) => [name, value ?? `\${ENV:${name}}`]);
  return { command, ...(args.length > 0 && { args }), ...(variables && { env: Object.fromEntries(variables) }) };
}

function remoteEntry({ url, header, bearerEnv, oauth }: Flags): Fields {
  const headers = header?.map((word) => word.split(/[:=]\s*(.*)/s)).map(([name, value]) => [name, value ?? ""]);
  const auth = oauth ? { type: "oauth" } : bearerEnv && { type: "bearerEnv", env: bearerEnv };
  return {
    transport: "streamableHttp",
    url,
    ...(headers && { headers: Object.fromEntries(headers) }),
    ...(auth && { auth }),
  };
}
