import type { ServerState, ServerStatus } from "../../../api.js";
import { exitCodeOf } from "../../../errors.js";
import { type LastFailure, lastFailureOf, type Run, runsOf } from "../../../live/running.js";
import type { Server } from "../../../run/server.js";
import type { Row } from "../../../words/layout.js";
import { statusReport } from "../../../words/reports.js";
import type { Session } from "../../session.js";

interface Observed extends ServerStatus {
  readonly running: readonly Run[];
  readonly lastFailure?: LastFailure;
}

/** Where hosts differ, the state that most needs the user is the server's. */
const BY_URGENCY: readonly ServerState[] = ["crashed", "degraded", "ready", "starting", "stopping", "idle"];
const LAST_LINES = 3;

export async function status(session: Session): Promise<number> {
  const core = await session.open();
  const own = core.status();
  const servers = own.servers.map((server) => observed(server, core.fleet.get(server.id)));
  const report = { ...own, servers };
  session.print(
    statusReport(report, (id) => servers.filter((server) => server.id === id).flatMap(rowsOf)),
    report,
  );
  const broken = own.servers.find(({ error }) => error?.code === "state_unavailable")?.error;
  return broken ? exitCodeOf(broken.code) : 0;
}

export async function explain(session: Session, id: string): Promise<undefined> {
  const explanation = await (await session.open()).explain(id);
  return session.print(explanation.text, explanation);
}

/** This process runs nothing, so the state comes from the gateways that do. */
function observed(own: ServerStatus, { project: { places }, store }: Server): Observed {
  const running = runsOf(places.stateRoot, store.directory)
    .map(({ run }) => run)
    .sort((a, b) => BY_URGENCY.indexOf(a.state) - BY_URGENCY.indexOf(b.state));
  const { state = own.state, restarts = own.restarts, lifecycle, protocolVersion, error } = running[0] ?? {};
  return {
    ...{ ...own, state, restarts, lifecycle, protocolVersion, running },
    error: own.error ?? error,
    nextAction: own.nextAction ?? error?.hint,
    lastFailure: lastFailureOf(places.stateRoot, store.directory),
  };
}

function rowsOf({ running, lastFailure, error }: Observed): Row[] {
  const hosts = running.map(({ host, pid, state, since }) => `${host} (pid ${pid}): ${state} since ${shown(since)}`);
  if (!lastFailure || lastFailure.error.message === error?.message) return [["Host", hosts]];
  const [cause = "", ...output] = lastFailure.error.message.split("\n");
  return [
    ["Host", hosts],
    ["Failed", [`${shown(lastFailure.time)}, under ${lastFailure.host}`, cause, ...output.slice(-LAST_LINES)]],
  ];
}

/** As the audit log shows times, with no date for today's. */
function shown(time: string): string {
  const isToday = time.slice(0, 10) === new Date().toISOString().slice(0, 10);
  return `${time.slice(isToday ? 11 : 0, 19).replace("T", " ")} UTC`;
}
