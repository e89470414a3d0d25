import { impliedGrants } from "../../../advice/needs/implied.js";
import { grantOf } from "../../../advice/needs/suggestion.js";
import { describe } from "../../../advice/words/describe.js";
import { revokeReport } from "../../../advice/words/reports.js";
import { suggestionRows } from "../../../advice/words/suggestions.js";
import { exitCodeOf, GateError } from "../../../base/errors.js";
import type { Server } from "../../../gate/servers/server.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import type { GatedApproveOptions } from "../../../hosts/manage/approve.js";
import { listOnce } from "../../../hosts/manage/first-listing.js";
import { counted, table } from "../../../redact/layout.js";
import type { Session } from "../../session.js";

export async function approve(
  session: Session,
  named: string[],
  flags: { yes?: boolean; unsandboxed?: boolean; start: boolean },
): Promise<number | undefined> {
  const gateway = await session.open();
  if (flags.unsandboxed && named.length === 0) {
    throw new GateError("usage", "--unsandboxed needs the server's id.", "Run soba-gate approve <id> --unsandboxed");
  }
  const ids = gateway.fleet.namedOrEnabled(named);
  const lines: string[] = [];
  const approved: string[] = [];
  const unlisted: string[] = [];
  const failures: [id: string, error: GateError][] = [];
  for (const id of ids) {
    try {
      if (session.interactive && !flags.yes && !flags.unsandboxed) await offerImplied(session, gateway, id);
      const { entry, pins } = await gateway.approve(id, {
        ...answering(session, flags.yes),
        unsandboxed: flags.unsandboxed,
      });
      approved.push(id);
      if (flags.start && (await gateway.guard(() => wantsListing(gateway.fleet.get(id), entry)))) unlisted.push(id);
      lines.push(entry || pins ? `Approved ${id}.` : `${id} is already approved.`);
    } catch (error) {
      if (ids.length === 1) throw error;
      failures.push([id, session.safe(error)]);
    }
  }
  for (const [id, error] of failures) session.complain(error, id);
  await Promise.all(unlisted.map((id) => listFirst(session, gateway, id)));
  session.warnOfMistakes(gateway, approved);
  const error = failures[0]?.[1];
  session.print(ids.length > 0 ? lines.join("\n") : "There is nothing to approve.", { approved, error });
  return error && exitCodeOf(error.code);
}

/** Before the approval, which then shows the entry with them. Only a person's own yes adds a grant. */
async function offerImplied(session: Session, gateway: FullGateway, id: string): Promise<void> {
  const { config, project, store } = gateway.fleet.get(id);
  const { proposal, approval } = await gateway.guard(() => store.consent.standing(config));
  const suggestion = impliedGrants(config, project);
  if (approval || store.consent.last()?.unsandboxed || suggestion.needs.length === 0) return;
  const runs = describe(proposal, project.places).filter(([label]) => label === "Runs");
  session.note(`The entry of ${id} names more than it is granted.\n${table([...runs, ...suggestionRows(suggestion)])}`);
  if (!(await (await import("../../prompt.js")).agreed(`Add these grants to ${id}?`))) return;
  await gateway.allow(id, grantOf(suggestion), {});
  await gateway.reload();
}

function wantsListing({ config: { entry }, store }: Server, newlyApproved: boolean): boolean {
  return entry?.enabled === true && (newlyApproved || (entry.pinTools && !store.pins.compare()));
}

/** The approval stands whatever happens here. */
async function listFirst(session: Session, gateway: FullGateway, id: string): Promise<void> {
  const server = gateway.fleet.get(id);
  try {
    const { tools, changed } = await gateway.guard(() => listOnce(server), server.sanitizer);
    session.note(`${id}: ${counted(tools, "tool")}`);
    if (changed) session.note(`${id}: its tools have changed. To review them, run soba-gate approve ${id}`);
  } catch (error) {
    session.complain(session.safe(error), `${id} is approved, but did not start`);
  }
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
