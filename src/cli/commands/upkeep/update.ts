import type { Session } from "../../session.js";

export async function update(session: Session, id: string): Promise<undefined> {
  const outcome = await (await session.open()).update(id);
  const { name, from, to } = outcome;
  const change = from === to ? `${name} stays at ${to}.` : `${name} is now ${to}${from ? `; it was ${from}` : ""}.`;
  return session.print(`${change} It takes effect at the server's next start.`, outcome);
}
