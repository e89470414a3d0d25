import { exitCodeOf, GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { listOnce } from "../../../hosts/manage/first-listing.js";
import { isUpdatable, newest, type Update } from "../../../hosts/manage/update.js";
import type { Session } from "../../session.js";
import { answering } from "../access/approve.js";

interface Flags {
  readonly all?: boolean;
  readonly check?: boolean;
  readonly yes?: boolean;
}

export async function update(session: Session, id: string | undefined, flags: Flags): Promise<number | undefined> {
  if (id === undefined ? !flags.all && !flags.check : flags.all)
    throw new GateError(
      "usage",
      "Give one server's id, or --all.",
      advise`To see what is out of date, run ${cli("update --check")}`,
    );
  const first = await session.open();
  if (id !== undefined) {
    const outcome = await updateOne(session, first, id, flags);
    session.print(inWords(outcome, flags), outcome);
    return flags.check && outcome.from !== outcome.to ? 1 : 0;
  }

  const updates: (Update & { id: string })[] = [];
  const errors: GateError[] = [];
  const updateAll = async (gateway: FullGateway): Promise<void> => {
    for (const server of gateway.fleet.servers.filter(isUpdatable)) {
      try {
        updates.push({ id: server.id, ...(await updateOne(session, gateway, server.id, flags)) });
      } catch (error) {
        errors.push(session.safe(error));
        session.complain(session.safe(error), server.id);
      }
    }
  };
  await updateAll(first);
  if (!first.project.personal && session.flags.user === undefined && session.flags.config === undefined) {
    const users = await session.replaceGateway({ user: true });
    await users.reload();
    await updateAll(users);
  }
  const [error] = errors;
  const lines = updates.map((each) => `${each.id}: ${inWords(each, flags)}`);
  session.print(lines.join("\n") || (error ? "" : "No approved server runs a package or an image."), {
    updates,
    error,
  });
  if (error) return exitCodeOf(error.code);
  return flags.check && updates.some(({ from, to }) => from !== to) ? 1 : 0;
}

async function updateOne(session: Session, gateway: FullGateway, id: string, { check, yes }: Flags): Promise<Update> {
  if (check) return gateway.withServer(id, newest);
  const outcome = await gateway.update(id);
  if (outcome.from === outcome.to) return outcome;
  // The update stands whatever happens here, and a tool that is not accepted stays withheld.
  try {
    const { changed } = await gateway.withServer(id, listOnce);
    if (changed) await gateway.approve(id, { ...answering(session, yes), onlyPins: true });
  } catch (thrown) {
    const error = session.safe(thrown);
    if (error.code !== "not_approved") session.complain(error, `${id} is updated, but did not start`);
    else session.note(advise`${id}: those tools are withheld. To accept them, run ${cli(`approve ${id}`)}`);
  }
  return outcome;
}

function inWords({ name, from, to }: Update, { check }: Flags): string {
  if (from === to) return `${name} is up to date, at ${to}.`;
  if (check) return `${name} would be ${to}${from ? `; it is ${from}` : ""}.`;
  return `${name} is now ${to}${from ? `; it was ${from}` : ""}. It takes effect at the server's next start.`;
}
