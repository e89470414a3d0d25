/** The only place where a server's process is made. A confined one gets its network gate and its file monitor here. */

import type { Dialer } from "../../net/dial.js";
import { Broker } from "../../net/sandbox/broker.js";
import type { InboundGate } from "../../net/sandbox/port-forwarder.js";
import { hostForImage } from "../../policy/container/host-names.js";
import type { Child } from "../../sandbox/child.js";
import { unconfinedEnvironment } from "../../sandbox/environment.js";
import { apartFromProject } from "../../sandbox/inside/apart-from-project.js";
import type { Confined } from "../../sandbox/spawn.js";
import { spawnConfined } from "../../sandbox/spawn.js";
import { spawnUnconfined } from "../../sandbox/unconfined.js";
import { notApproved } from "../approval/approvals.js";
import type { Approved } from "../approval/approved.js";
import type { Located } from "../approval/program.js";
import { FileMonitor, type MonitorParts } from "../files/file-monitor.js";
import { LoginPages, withOpener } from "../network/login-pages.js";
import type { NetworkParts } from "../network/network-gate.js";
import { ServerNetwork } from "../network/server-network.js";
import type { StandIns } from "../network/stand-ins.js";
import type { Ports } from "../ports.js";
import type { Project } from "../project.js";
import type { Connector, Files } from "./connector.js";
import type { Planned } from "./plan.js";

const LONGEST_ADVISED = 8_000;

export interface Running extends Required<Pick<Connector, "advise">> {
  readonly files: Files;
  readonly child: Confined;
}

interface SpawnParts extends NetworkParts, MonitorParts, Pick<Ports, "advisorFor"> {
  readonly project: Project;
  readonly dial: Dialer;
}

export async function runConfined(
  { project, router, dial, advisorFor, ...parts }: SpawnParts,
  approved: Approved,
  planned: Planned,
  standIns: StandIns | undefined,
): Promise<Running> {
  const { proposal } = approved;
  const { reporter } = parts;
  const { sanitizer } = reporter;
  const plan = withOpener(planned.plan, proposal);
  const network = new ServerNetwork(approved, { router, reporter }, dial);
  const loginPages = new LoginPages(proposal, reporter);
  const inboundGate: InboundGate = {
    ports: proposal.permissions.listen,
    admit: (port) => network.admitInbound(port),
    wantsOpened: (text) => loginPages.wantsOpened(text),
  };
  const services = { inboundGate, lookUp: network.lookUp, ...(proposal.image && { hostMeantBy: hostForImage }) };
  const broker = new Broker(network, standIns?.interceptor, services);

  const monitor = new FileMonitor(parts, planned);
  const advisor = await advisorFor({
    proposal,
    plan: sanitizer.data({ mounts: plan.mounts, cwd: plan.cwd }),
    refused: (item) => reporter.refused(proposal, item),
    claimed: () => monitor.unsettle(),
  });

  approved.check();
  const child = await spawnConfined(plan, broker, project, monitor);
  monitor.follow(child);
  loginPages.follow(child.stderr);
  void child.exited.then(() => {
    network.close();
    monitor.close();
  });
  return {
    child,
    files: monitor,
    advise: (text, since, call) =>
      advisor.advise(
        sanitizer.data(text).slice(0, LONGEST_ADVISED),
        sanitizer.data({
          connections: network.blocked,
          files: monitor.refused,
          memory: monitor.refusedMemory,
          madeUp: broker.names.madeUpIn(text),
        }),
        since,
        sanitizer.data(call),
      ),
  };
}

export function runUnconfined(approved: Approved, program: Located, { env, places }: Project): Promise<Child> {
  const { path, args, chain, search, entry } = program;
  const asWritten = {
    args,
    env: { ...unconfinedEnvironment(env), PATH: search.searchPath, ...entry.env },
    cwd: program.cwd ?? search.cwd,
  };
  const command =
    approved.proposal.personal && !program.cwd ? apartFromProject(asWritten, [path, ...chain], places.home) : asWritten;
  approved.check();
  if (approved.proposal.sandboxed) throw notApproved(entry.id);
  return spawnUnconfined({ ...command, argv: [path, ...command.args] });
}
