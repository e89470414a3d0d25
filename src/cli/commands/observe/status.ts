import { statusReport } from "../../../advice/words/reports.js";
import { exitCodeOf } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import { shortTime } from "../../../base/local-time.js";
import type { ServerState, ServerStatus } from "../../../gate/api.js";
import type { ServerWith } from "../../../gate/servers/server.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { callRoll } from "../../../hosts/live/presence.js";
import { type LastFailure, lastFailureOf, type Run, runsOf } from "../../../hosts/live/running.js";
import type { Row } from "../../../redact/layout.js";
import { Destinations } from "../../../setup/destinations.js";
import { thisProgram } from "../../../setup/entries/gate-line.js";
import { Originals } from "../../../setup/entries/originals.js";
import { Gateways } from "../../../setup/gateways.js";
import { idFor } from "../../../setup/import/convert.js";
import { awaitsProtect, type HostEntry, overview } from "../../../setup/overview.js";
import { short } from "../../../setup/screens/columns.js";
import { overviewScreen } from "../../../setup/screens/overview.js";
import type { Session } from "../../session.js";

interface Observed extends ServerStatus {
  readonly running: readonly Run[];
  readonly lastFailure?: LastFailure;
}

/** Where hosts differ, the state that most needs the user is the server's. */
const BY_URGENCY: readonly ServerState[] = ["crashed", "degraded", "ready", "starting", "stopping", "idle"];
const LAST_LINES = 3;
const FIRST_STEPS = advise`No agent's config lists an MCP server here, and soba-gate has no config of its own.
Once an agent has servers, run soba-gate protect
To start with one of your own, run ${cli("add <id> -- <command>")}`;

export async function status(session: Session, { check }: { check?: boolean } = {}): Promise<number> {
  const gateway = session.gateway();
  const { configFile, places } = gateway.project;
  const [, entries] = await Promise.all([callRoll(places.stateRoot), hostEntriesOf(gateway)]);
  if (entries.length > 0 && !session.flags.json) session.show(overviewScreen(entries, places), process.stdout);
  await gateway.reload();
  const { error, ...own } = gateway.status();
  // A file that the user has named must be there.
  if (error && session.flags.config !== undefined) throw gateway.fleet.configError;
  const servers = own.servers.map((server) => observed(server, gateway.fleet.get(server.id)));

  const shown = servers.filter((server) => !isBypassed(server, entries));
  const ours = statusReport({ ...own, servers: shown }, gateway.project.spelling, (id) =>
    shown.filter((server) => server.id === id).flatMap(rowsOf),
  );
  const alone = error ? FIRST_STEPS : ours;
  const besideHosts = shown.length + own.warnings.length > 0 ? `\nIn ${short(configFile, places)}, ${ours}` : "";
  const hostEntries = entries.map((entry) => ({ ...entry, host: entry.host.id }));
  session.print(entries.length > 0 ? besideHosts : alone, { ...own, servers, hostEntries });

  const broken = own.servers.find((server) => server.error?.code === "state_unavailable")?.error;
  if (broken) return exitCodeOf(broken.code);
  return check && entries.some(({ state }) => state !== "protected") ? 1 : 0;
}

/** Our entry is idle, and what runs under its name is a host's own, so what we would say of ours would mislead. */
function isBypassed({ id, running }: Observed, entries: readonly HostEntry[]): boolean {
  const named = entries.filter(({ name }) => idFor(name) === id);
  return running.length === 0 && named.length > 0 && named.every(awaitsProtect);
}

async function hostEntriesOf(gateway: FullGateway): Promise<HostEntry[]> {
  const { project } = gateway;
  const gateways = new Gateways(project.places.projectRoot);
  try {
    const examining = { project, gateways, program: thisProgram(), originals: new Originals(gateway).list() };
    return await overview(examining, new Destinations(gateway, gateways, []));
  } finally {
    await gateways.close();
  }
}

export async function explain(session: Session, id: string): Promise<undefined> {
  const explanation = await (await session.open()).explain(id);
  return session.print(explanation.text, explanation);
}

/** This process runs nothing, so the state comes from the gateways that do. */
function observed(
  own: ServerStatus,
  { project: { places }, directory }: ServerWith<"project" | "directory">,
): Observed {
  const running = runsOf(places.stateRoot, directory)
    .map(({ run }) => run)
    .sort((a, b) => BY_URGENCY.indexOf(a.state) - BY_URGENCY.indexOf(b.state));
  const { state = own.state, restarts = own.restarts, lifecycle, protocolVersion, error } = running[0] ?? {};
  return {
    ...own,
    state,
    restarts,
    lifecycle,
    protocolVersion,
    running,
    error: own.error ?? error,
    nextAction: own.nextAction ?? error?.hint,
    lastFailure: lastFailureOf(places.stateRoot, directory),
  };
}

function rowsOf({ running, lastFailure, error }: Observed): Row[] {
  const hosts = running.map(
    ({ host, pid, state, since }) => `${host} (pid ${pid}): ${state} since ${shortTime(since)}`,
  );
  if (!lastFailure || lastFailure.error.message === error?.message) return [["Agent", hosts]];
  const [cause = "", ...output] = lastFailure.error.message.split("\n");
  return [
    ["Agent", hosts],
    ["Failed", [`${shortTime(lastFailure.time)}, under ${lastFailure.host}`, cause, ...output.slice(-LAST_LINES)]],
  ];
}
