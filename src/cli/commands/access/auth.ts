import { authReport, logoutReport } from "../../../advice/words/reports.js";
import { terminalBrowser } from "../../browser.js";
import type { Session } from "../../session.js";

export async function status(session: Session, id: string | undefined): Promise<undefined> {
  const gateway = await session.open();
  if (id !== undefined) {
    const auth = await gateway.authStatus(id);
    return session.print(authReport(id, auth), { id, ...auth });
  }
  const servers = gateway
    .status()
    .servers.flatMap((server) => (server.auth ? [{ id: server.id, ...server.auth }] : []));
  return session.print(
    servers.map((server) => authReport(server.id, server)).join("\n") || "There are no remote servers.",
    { servers },
  );
}

export async function login(session: Session, id: string): Promise<undefined> {
  const auth = await (await session.open({ browser: terminalBrowser })).login(id);
  return session.print(`Logged in to ${id}.`, { id, ...auth });
}

export async function logout(session: Session, id: string): Promise<undefined> {
  const outcome = await (await session.open()).logout(id);
  return session.print(logoutReport(id, outcome), { id, ...outcome });
}
