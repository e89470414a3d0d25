import { join } from "node:path";
import { secretsReport } from "../../../advice/words/reports.js";
import { checkName, LONGEST_SECRET } from "../../../auth/secrets.js";
import { advise, cli } from "../../../base/hint.js";
import { projectAt } from "../../../hosts/gateway.js";
import { type Scope, secretMeant } from "../../../hosts/manage/secret-names.js";
import { Secret } from "../../../redact/secret.js";
import { GATED_FILE } from "../../../setup/destinations.js";
import type { Session } from "../../session.js";

export async function set(session: Session, name: string): Promise<undefined> {
  checkName(name);
  const meant = secretMeant(name, scopesOf(session));
  const variable = meant?.variable ?? name;
  const { secrets, sanitizer, project } = session.gateway({ user: meant?.user ?? false });
  const secret = new Secret(
    session.interactive ? await (await import("../../prompt.js")).askForSecret(name) : await piped(),
  );
  sanitizer.redactor.addFound(secret);
  await secrets.set(variable, secret);
  if (!meant)
    session.note(advise`warning: no server uses ${name}. To see what a server is given, run ${cli("explain <id>")}`);
  if (process.env[variable] !== undefined) session.note(`${variable} is also exported, and the exported value wins.`);
  const whose = project.personal ? "your own servers" : "this project";
  const next = meant ? ` A running ${meant.ids.join(", ")} gets it at its next start.` : "";
  return session.print(`Stored ${variable} in the keychain, for ${whose}.${next}`, { stored: variable });
}

/** The project's first, and the user's too unless a flag says which. */
function scopesOf({ flags: { project: projectRoot, config: configFile, user } }: Session): Scope[] {
  const scopes = user === undefined && configFile === undefined ? [false, true] : [user ?? false];
  return scopes.map((each) => {
    const project = projectAt({ projectRoot, configFile, user: each });
    return {
      user: each,
      configFiles: [project.configFile, ...(each ? [] : [join(project.places.projectRoot, GATED_FILE)])],
    };
  });
}

export async function list(session: Session): Promise<undefined> {
  const secrets = session.gateway({ user: false }).secrets.list();
  return session.print(secretsReport(secrets), { secrets });
}

export async function unset(session: Session, name: string): Promise<undefined> {
  const removed = await session.gateway({ user: false }).secrets.unset(name);
  return session.print(removed ? `Removed ${name}.` : `${name} was not stored.`, { removed });
}

/** Without the byte order mark and line end that editors and `echo` add. */
async function piped(): Promise<string> {
  let text = "";
  for await (const chunk of process.stdin.setEncoding("utf8")) {
    text += chunk;
    if (text.length > 2 * LONGEST_SECRET) return text;
  }
  return text.replace(/^\ufeff|(\r?\n){1,4}$/g, "");
}
