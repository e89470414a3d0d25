import { impliedGrants } from "../../../advice/needs/implied.js";
import { grantOf } from "../../../advice/needs/suggestion.js";
import { describe } from "../../../advice/words/describe.js";
import { revokeReport } from "../../../advice/words/reports.js";
import { suggestionRows } from "../../../advice/words/suggestions.js";
import { exitCodeOf, GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import { notApproved } from "../../../gate/approval/approvals.js";
import { propose } from "../../../gate/approval/proposal.js";
import type { ServerWith } from "../../../gate/servers/server.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import type { ApproveOptions } from "../../../hosts/manage/approve.js";
import { type FirstListing, listOnce } from "../../../hosts/manage/first-listing.js";
import { offerOf } from "../../../hosts/manage/tool-review.js";
import { table } from "../../../redact/layout.js";
import { introduce } from "../../first-contact.js";
import type { Session } from "../../session.js";

export async function approve(
  session: Session,
  named: string[],
  flags: { yes?: boolean; unsandboxed?: boolean; start: boolean },
): Promise<number | undefined> {
  const gateway = await session.open();
  if (flags.unsandboxed && named.length === 0) {
    throw new GateError(
      "usage",
      "--unsandboxed needs the server's id.",
      advise`Run ${cli("approve <id> --unsandboxed")}`,
    );
  }
  const ids = gateway.fleet.namedOrEnabled(named);
  const outcomes = new Map<string, string>();
  const unlisted: string[] = [];
  const failures: [id: string, error: GateError][] = [];
  for (const id of ids) {
    try {
      if (session.interactive && !flags.yes && !flags.unsandboxed) await offerImplied(session, gateway, id);
      const { entry, pins } = await gateway.approve(id, {
        ...answering(session, flags.yes),
        unsandboxed: flags.unsandboxed,
      });
      if (flags.start && (await gateway.guard(() => wantsListing(gateway.fleet.get(id), entry)))) unlisted.push(id);
      else if (named.length > 0) await reintroduce(session, gateway, id);
      outcomes.set(id, entry || pins ? `Approved ${id}.` : `${id} is already approved.`);
    } catch (error) {
      if (ids.length === 1) throw error;
      failures.push([id, session.safe(error)]);
    }
  }
  for (const [id, error] of failures) session.complain(error, id);
  // All are listed first, since one server's words may name another's tools.
  for (const listed of await Promise.all(unlisted.map((id) => listFirst(session, gateway, id)))) {
    if (!listed) continue;
    const { id, changed } = listed;
    if (!(await introduce(session, gateway, listed, session.interactive && !flags.yes))) {
      outcomes.delete(id);
      failures.push([id, session.safe(notApproved(id, `"${id}" was revoked.`))]);
      session.note(`Revoked ${id}.`);
    } else if (changed)
      session.note(advise`${id}: its tools have changed. To review them, run ${cli(`approve ${id}`)}`);
  }
  const approved = [...outcomes.keys()];
  session.warnOfMistakes(gateway, approved);
  const error = failures[0]?.[1];
  session.print(ids.length > 0 ? [...outcomes.values()].join("\n") : "There is nothing to approve.", {
    approved,
    error,
  });
  return error && exitCodeOf(error.code);
}

/** Before the approval, which then shows the entry with them. Only a person's own yes adds a grant. */
async function offerImplied(session: Session, gateway: FullGateway, id: string): Promise<void> {
  const { config, project, approvals } = gateway.fleet.get(id);
  const { proposal, approval } = await gateway.guard(() => approvals.statusOf(config));
  const suggestion = impliedGrants(propose(config, project), project);
  if (approval || approvals.last(config)?.unsandboxed || suggestion.needs.length === 0) return;
  const runs = describe(proposal, project.places).filter(([label]) => label === "Runs");
  session.note(
    `The entry of ${id} mentions paths or hosts that it has not been granted.\n${table([...runs, ...suggestionRows(suggestion)])}`,
  );
  if (!(await (await import("../../prompt.js")).agreed(`Add these grants to ${id}?`))) return;
  await gateway.allow(id, grantOf(suggestion), {});
  await gateway.reload();
}

/** For a server that is named, and has listed its tools before. */
async function reintroduce(session: Session, gateway: FullGateway, id: string): Promise<void> {
  const server = gateway.fleet.get(id);
  const [offer, listing] = [offerOf(server), server.pins.compare()?.live];
  if (offer && listing) await introduce(session, gateway, { id, offer, listing }, false);
}

function wantsListing({ config: { entry }, pins }: ServerWith<"config" | "pins">, newlyApproved: boolean): boolean {
  return entry?.enabled === true && (newlyApproved || (entry.pinTools && !pins.compare()));
}

/** The approval stands whatever happens here. */
async function listFirst(session: Session, gateway: FullGateway, id: string): Promise<FirstListing | undefined> {
  try {
    return await gateway.withServer(id, listOnce);
  } catch (error) {
    session.complain(session.safe(error), `${id} is approved, but did not start`);
    return undefined;
  }
}

export async function revoke(session: Session, id: string, flags: { purge?: boolean }): Promise<undefined> {
  const gateway = await session.open();
  const outcome = await gateway.revoke(id, flags.purge);
  return session.print(revokeReport(outcome, gateway.project.spelling), outcome);
}

/** With `--yes`, or with nobody to ask, the terms are still shown. */
export function answering(session: Session, yes: boolean | undefined): ApproveOptions {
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
