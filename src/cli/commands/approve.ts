import { exitCodeOf, GateError } from "../../errors.js";
import type { GatedApproveOptions } from "../../manage/approve.js";
import { revokeReport } from "../../words/reports.js";
import type { Session } from "../session.js";

export async function approve(
  session: Session,
  named: string[],
  flags: { yes?: boolean; unsandboxed?: boolean },
): Promise<number | undefined> {
  const core = await session.open();
  if (flags.unsandboxed && named.length === 0) {
    throw new GateError("usage", "--unsandboxed needs the server's id.", "Run soba-gate approve <id> --unsandboxed");
  }
  const ids = core.fleet.namedOrEnabled(named);
  const lines: string[] = [];
  const approved: string[] = [];
  const failures: [id: string, error: GateError][] = [];
  for (const id of ids) {
    try {
      const { entry, pins } = await core.approve(id, {
        ...answering(session, flags.yes),
        unsandboxed: flags.unsandboxed,
      });
      approved.push(id);
      lines.push(entry || pins ? `Approved ${id}.` : `${id} is already approved.`);
    } catch (error) {
      if (ids.length === 1) throw error;
      failures.push([id, session.safe(error)]);
    }
  }
  for (const [id, error] of failures) session.complain(error, id);
  session.warnOfMistakes(core, approved);
  const error = failures[0]?.[1];
  session.print(ids.length > 0 ? lines.join("\n") : "There is nothing to approve.", { approved, error });
  return error && exitCodeOf(error.code);
}

export async function revoke(session: Session, id: string, flags: { purge?: boolean }): Promise<undefined> {
  const outcome = await (await session.open()).revoke(id, flags.purge);
  return session.print(revokeReport(outcome), outcome);
}

/** With `--yes`, or with nobody to ask, the terms are still shown. */
export function answering(session: Session, yes: boolean | undefined): GatedApproveOptions {
  if (session.interactive && !yes) return {};
  return {
    answeredBy: "flag",
    prompt: ({ title, text }) => {
      session.note(`${title}\n${text}`);
      if (yes) return "always";
      throw new Error("There is nobody to ask.");
    },
  };
}
