import { exitCodeOf, GateError } from "../../../base/errors.js";
import { callRoll } from "../../../hosts/live/presence.js";
import { requestRestart } from "../../../hosts/live/restarts.js";
import { runsOf } from "../../../hosts/live/running.js";
import { printableLine } from "../../../redact/printable.js";
import type { Session } from "../../session.js";

export async function restart(session: Session, id: string): Promise<number> {
  const { config, project, directory, approvals } = (await session.open()).fleet.get(id);
  // An entry that is not approved could not start again, so what runs is left running.
  approvals.require(config);
  const { stateRoot } = project.places;
  await callRoll(stateRoot);
  const outcomes = await Promise.all(
    runsOf(stateRoot, directory).map(async ({ gateway, run: { host, pid } }) => ({
      host,
      pid,
      error: await requestRestart(stateRoot, gateway, id),
    })),
  );
  const restarted = outcomes.filter(({ error }) => !error);
  const failed = outcomes.flatMap(({ error, ...under }) => (error ? [{ ...under, error }] : []));
  const lines = restarted.map(({ host }) => `Restarted ${id} under ${printableLine(host)}.`);
  const idle = `${id} is not running under any agent. It starts when it is next called.`;
  session.print(outcomes.length > 0 ? lines.join("\n") : idle, { restarted, failed });
  for (const { host, error } of session.flags.json ? [] : failed)
    session.complain(new GateError(error.code, error.message, error.hint), `${id} under ${printableLine(host)}`);
  return failed[0] ? exitCodeOf(failed[0].error.code) : 0;
}
