import { exitCodeOf } from "../../errors.js";
import { statusReport } from "../../words/reports.js";
import type { Session } from "../session.js";

export async function status(session: Session): Promise<number> {
  const report = (await session.open()).status();
  session.print(statusReport(report), report);
  const broken = report.servers.find(({ error }) => error?.code === "state_unavailable")?.error;
  return broken ? exitCodeOf(broken.code) : 0;
}

export async function explain(session: Session, id: string): Promise<undefined> {
  const explanation = await (await session.open()).explain(id);
  return session.print(explanation.text, explanation);
}
