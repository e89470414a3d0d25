import { checkName, LONGEST_SECRET } from "../../../auth/secrets.js";
import { Secret } from "../../../redact/secret.js";
import { secretsReport } from "../../../words/reports.js";
import type { Session } from "../../session.js";

export async function set(session: Session, name: string): Promise<undefined> {
  const { secrets, outlet } = session.core({ user: false });
  checkName(name);
  const secret = new Secret(
    session.interactive ? await (await import("../../prompt.js")).askForSecret(name) : await piped(),
  );
  outlet.redactor.addFound(secret);
  await secrets.set(name, secret);
  if (process.env[name] !== undefined) session.note(`${name} is also exported, and the exported value wins.`);
  return session.print(
    `Stored ${name} in the keychain, for ${session.flags.user ? "your own servers" : "this project"}.`,
    { stored: name },
  );
}

export async function list(session: Session): Promise<undefined> {
  const secrets = session.core({ user: false }).secrets.list();
  return session.print(secretsReport(secrets), { secrets });
}

export async function unset(session: Session, name: string): Promise<undefined> {
  const removed = await session.core({ user: false }).secrets.unset(name);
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
