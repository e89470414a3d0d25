/** The last step of `add` and `import`: the tokens that they took out are offered to the keychain. */
import { advise, cli } from "../base/hint.js";
import type { Secret } from "../redact/secret.js";
import type { Session } from "./session.js";

/** Returns the names that were stored, and those that the user must still supply. */
export async function offerToKeychain(
  session: Session,
  tokens: ReadonlyMap<string, Secret>,
  yes: boolean | undefined,
): Promise<{ stored: string[]; missing: string[] }> {
  const { project, secrets } = session.gateway();
  const needed = [...tokens].filter(([name]) => project.exported[name] === undefined);
  const names = needed.map(([name]) => name);
  const question = `Store ${names.join(", ")} in the keychain?`;
  const wanted =
    names.length > 0 && (yes || (session.interactive && (await (await import("./prompt.js")).agreed(question))));
  const stored: string[] = [];
  try {
    for (const [name, secret] of wanted ? needed : []) {
      await secrets.set(name, secret);
      stored.push(name);
    }
  } catch (error) {
    session.complain(session.safe(error), "warning");
  }
  const missing = names.filter((name) => !stored.includes(name));
  for (const name of missing)
    session.note(advise`A literal token became \${ENV:${name}}. Export it, or run ${cli(`secret set ${name}`)}`);
  return { stored, missing };
}
